//! A team that its members form by themselves, with no parent: OpenSHMEM's active sets and ARMCI's
//! groups.
//!
//! Each PE's scratch memory begins with two message slots for each other PE, one for a request and
//! one for a reply. Members send the offset of their sync area to the first member. That replies with
//! the offset of a table of them all. A receiver clears a slot before it does anything that lets the
//! sender write the next message.

use std::sync::Arc;

use super::TeamState;
use crate::base::scalar::Scalar;
use crate::base::{lock, mix};
use crate::memory::{Atomic, AtomicOp, Place, SegmentId};
use crate::runtime::{Awaited, Job, Wait};

/// A word that is nonzero once the message has arrived, and then its content.
const SLOT: usize = 2 * size_of::<u64>();

/// The bytes that the slots take up, from offset 0 of the scratch memory.
pub(super) fn slots_size(n_pes: usize) -> usize {
    n_pes * 2 * SLOT
}

struct Messages<'a> {
    job: &'a Job,
    /// A digest of the members.
    tag: u64,
    describe: &'a dyn Fn() -> String,
}

impl TeamState {
    /// Collective over `members` alone: distinct world PEs, among which is this one. `barrier` is
    /// run on the new team. One thread at a time gets through.
    pub(crate) fn from_members(
        job: &Arc<Job>,
        members: &[usize],
        describe: &dyn Fn() -> String,
        barrier: impl FnOnce(&Self),
    ) -> Arc<Self> {
        let _alone = lock(&job.forming_team);
        let tag = members.iter().fold(0, |tag, &pe| mix(tag, pe as u64)) | 1;
        let messages = Messages { job, tag, describe };

        // The sync area of each member, and then the team's id.
        let mut table = vec![job.node.expect(Self::new_sync_area(job)); members.len() + 1];
        let (len, mut published) = (size_of_val(&table[..]), None);
        if job.placement().my_pe() == members[0] {
            for (area, &pe) in table.iter_mut().zip(members).skip(1) {
                *area = messages.receive(pe, false);
            }
            table[members.len()] = Self::new_id(job) as usize;
            let copy = published.insert(job.node.expect(job.scratch.temporary(len)));
            // SAFETY: both have `len` bytes.
            unsafe { copy.local().ptr.copy_from(table.as_ptr().cast(), len) };
            members[1..].iter().for_each(|&pe| messages.send(pe, true, copy.offset()));
        } else {
            messages.send(members[0], false, table[0]);
            let offset = messages.receive(members[0], true);
            let place = Place { pe: members[0], segment: SegmentId::Scratch, offset };
            // SAFETY: any bytes are a table.
            unsafe { job.own_get(place, &mut table[..]) };
        }

        let areas: Vec<_> = members.iter().copied().zip(table.iter().copied()).collect();
        let team = Self::assemble(job, table[members.len()] as u64, false, &areas);
        // After this all have the table, and the first member may free its copy.
        barrier(&team);
        team
    }
}

impl Messages<'_> {
    fn slot(to: usize, from: usize, is_reply: bool) -> Place {
        let offset = (from * 2 + usize::from(is_reply)) * SLOT;
        Place { pe: to, segment: SegmentId::Scratch, offset }
    }

    fn apply(&self, word: Place, op: AtomicOp, value: u64) -> u64 {
        let atomic = Atomic::new(op, Scalar::unsigned(8), value.into());
        self.job.own_atomic(word, atomic, op == AtomicOp::Fetch) as u64
    }

    fn send(&self, to: usize, is_reply: bool, content: usize) {
        let slot = Self::slot(to, self.job.placement().my_pe(), is_reply);
        self.apply(slot.skip(8), AtomicOp::Set, content as u64);
        self.job.fence();
        self.apply(slot, AtomicOp::Set, self.tag);
    }

    fn receive(&self, from: usize, is_reply: bool) -> usize {
        let slot = Self::slot(self.job.placement().my_pe(), from, is_reply);
        let read = |word| self.apply(word, AtomicOp::Fetch, 0);
        let wait = Wait { awaited: Awaited::Member(from, &|| false), describe: self.describe };
        self.job.wait(wait, || read(slot) != 0);
        if read(slot) != self.tag {
            self.job.end_in_mismatch(self.describe, (self.describe)(), from, &Some);
        }
        let content = read(slot.skip(8));
        self.apply(slot, AtomicOp::Set, 0);
        content as usize
    }
}
