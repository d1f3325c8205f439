//! The barrier among the PEs of a node, which also carries a little data.
//!
//! Each member has a mailbox of four slots, which only it writes. For barrier number `n` it fills
//! slot `n % 4`, and then sets that slot's counter to `n`. It may do so once all have arrived at `n - 3`, and
//! so have finished reading the slots of `n - 4`. A slot's tag says which collective its writer is in.
//!
//! A member may leave early, having heard from one other only, if it waits for the rest before it comes to the
//! next. The root of a run of such barriers waits only for those of three barriers before. It begins that
//! once all have arrived at the run's first, since they may read older slots until then.
//!
//! This file is also compiled against loom's atomics, so it uses nothing else of the crate.

use super::atomic::AtomicU64;
use super::atomic::Ordering::{Acquire, Relaxed, Release};

const SLOTS: usize = 4;

/// The barriers that the root of a run may have left without having waited for the others, as it comes to the next.
pub(crate) const ROOTS_LEAD: u64 = SLOTS as u64 - 2;

/// Two cache lines apart from its neighbours, since processors fetch lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
struct MailboxSlot<D> {
    count: AtomicU64,
    tag: AtomicU64,
    data: D,
}

/// All zeroes before the first barrier, which is 1.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Mailbox<D>([MailboxSlot<D>; SLOTS]);

impl<D> Mailbox<D> {
    /// The tag with which the owner came to barrier `count`, if that is one of its last four.
    pub(crate) fn tag_at(&self, count: u64) -> Option<u64> {
        let slot = &self.0[count as usize % SLOTS];
        // Pairs with the release in `arrive`.
        (slot.count.load(Acquire) == count).then(|| slot.tag.load(Relaxed))
    }

    /// The last barrier that the owner came to. Only the owner may ask.
    pub(crate) fn last_count(&self) -> u64 {
        self.0.iter().fold(0, |last, slot| last.max(slot.count.load(Relaxed)))
    }
}

/// The members of a barrier, and how to wait for them.
pub(crate) trait BarrierGroup {
    type Data;
    fn members(&self) -> usize;
    fn me(&self) -> usize;
    fn mailbox(&self, member: usize) -> &Mailbox<Self::Data>;
    fn wait_for(&self, member: usize, arrived: impl Fn() -> bool);
    /// `member` came with another `tag`.
    fn mismatch(&self, member: usize, tag: u64) -> !;
}

/// One barrier. What it gives out may be read until this member comes to the next.
pub(crate) struct NodeBarrier<'a, C> {
    pub(crate) group: &'a C,
    pub(crate) count: u64,
    pub(crate) tag: u64,
}

impl<C> Clone for NodeBarrier<'_, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for NodeBarrier<'_, C> {}

impl<'a, C: BarrierGroup> NodeBarrier<'a, C> {
    /// Each member waits for every other. That takes one transfer of a cache line, but quadratic work.
    #[inline(always)]
    pub(crate) fn all_to_all(self, fill: impl FnOnce(&C::Data)) {
        self.arrive(fill);
        self.await_all();
    }

    /// Arrives, and waits for `root` alone. [`Self::await_all`] must follow.
    #[inline(always)]
    pub(crate) fn hear_from(self, root: usize, fill: impl FnOnce(&C::Data)) {
        self.arrive(fill);
        if root != self.group.me() {
            self.await_arrival(root);
        }
    }

    #[inline(always)]
    pub(crate) fn await_all(self) {
        for member in (0..self.group.members()).filter(|&member| member != self.group.me()) {
            self.await_arrival(member);
        }
    }

    /// Member 0 waits for the others, and they wait for it. That takes two transfers, and linear
    /// work. Its `fill` runs when all others have arrived.
    #[inline]
    pub(crate) fn through_leader(self, fill: impl FnOnce(&C::Data)) {
        if self.group.me() == 0 {
            (1..self.group.members()).for_each(|member| self.await_arrival(member));
            self.arrive(fill);
        } else {
            self.arrive(fill);
            self.await_arrival(0);
        }
    }

    /// What `member` wrote.
    #[inline(always)]
    pub(crate) fn data(self, member: usize) -> &'a C::Data {
        &self.slot_of(member).data
    }

    #[inline(always)]
    fn slot_of(self, member: usize) -> &'a MailboxSlot<C::Data> {
        &self.group.mailbox(member).0[self.count as usize % SLOTS]
    }

    #[inline(always)]
    fn arrive(self, fill: impl FnOnce(&C::Data)) {
        let slot = self.slot_of(self.group.me());
        fill(&slot.data);
        slot.tag.store(self.tag, Relaxed);
        // Pairs with the acquire in `await_arrival`. It publishes the slot, and every earlier store.
        slot.count.store(self.count, Release);
    }

    #[inline(always)]
    fn await_arrival(self, member: usize) {
        let slot = self.slot_of(member);
        self.group.wait_for(member, || slot.count.load(Acquire) == self.count);
        let tag = slot.tag.load(Relaxed);
        if tag != self.tag {
            self.group.mismatch(member, tag);
        }
    }
}
