//! A PE's record, until it is sent.
//!
//! The first accesses after any synchronisation are recorded one by one, each with its own ticket. In a
//! longer run they are gathered by call site into sets of bytes, which makes a loop cheap. Such a batch
//! draws its ticket before the first access that releases, or else after the last that acquires.

use std::ops::Range;
use std::sync::MutexGuard;

use rustc_hash::FxHashMap;

use super::ring::{RingWriter, Rings};
use crate::analysis::{AccessInfo, ByteSet, CallSite, CheckStep, Effect, Observation};
use crate::runtime::Job;

/// Accesses in a run that are recorded one by one.
const SINGLE_ACCESSES: usize = 32;

/// A batch ends at so many runs and masks.
const BATCH_SIZE: usize = 1 << 17;

/// The sender ends the batch of a long run when it comes by for so many times.
const LONGEST_BATCH: u32 = 10;

/// A call sends the record itself at so many bytes.
const SEND_AT: usize = 256 << 10;

/// Tells call sites apart: the address of the call's name, and that of its location or its instruction.
pub(super) type SiteAddress = [usize; 2];

#[derive(Default)]
pub(super) struct Recorder {
    sites: FxHashMap<SiteAddress, u32>,
    batch: Batch,
    /// Accesses since the last other step.
    run: usize,
    /// The newest access, if it only reads. A polling loop repeats it.
    last_read: Option<(AccessInfo, Range<usize>)>,
    /// Encoded observations, behind room for their length.
    unsent: Vec<u8>,
    writer: RingWriter,
}

#[derive(Default)]
struct Batch {
    accesses: Vec<(AccessInfo, ByteSet)>,
    indices: FxHashMap<AccessInfo, usize>,
    size: usize,
    acquires: bool,
    /// How often the sender has come by.
    age: u32,
    ticket: Option<u64>,
}

/// A [`Recorder`] with the way to PE 0.
pub(super) struct Recording<'a> {
    pub(super) recorder: MutexGuard<'a, Recorder>,
    pub(super) job: &'a Job,
    pub(super) rings: Rings,
}

impl Recording<'_> {
    /// This PE's number for the site at `address`.
    #[inline]
    pub(super) fn site(
        &mut self,
        address: SiteAddress,
        describe: impl FnOnce() -> CallSite,
    ) -> u32 {
        if let Some(&number) = self.recorder.sites.get(&address) {
            return number;
        }
        let number = self.recorder.sites.len() as u32;
        self.recorder.sites.insert(address, number);
        self.push(&Observation::Site(describe()));
        number
    }

    /// Records an access to `blocks` of bytes. A repeat of it has the same `span`. One that releases must be
    /// recorded before it is made, and one that acquires after.
    #[inline]
    pub(super) fn access(
        &mut self,
        info: AccessInfo,
        span: Range<usize>,
        blocks: impl FnOnce(&mut ByteSet),
    ) {
        let read = (!info.writes()).then_some((info, span));
        let is_repeat = read.is_some() && self.recorder.last_read == read;
        let Recorder { batch, run, last_read, .. } = &mut *self.recorder;
        *last_read = read;
        *run += usize::from(!is_repeat);
        let is_single = *run <= SINGLE_ACCESSES && !is_repeat;
        // A batch's acquires are replayed first, so none may follow what it could have seen.
        let follows_release = || {
            batch.ticket.is_some() || batch.accesses.iter().any(|(it, _)| it.thread != info.thread)
        };
        if is_single || batch.size >= BATCH_SIZE || info.acquires() && follows_release() {
            self.end_batch();
        }
        if info.releases(self.job.placement().my_pe() as u32)
            && self.recorder.batch.ticket.is_none()
        {
            self.recorder.batch.ticket = Some(self.rings.draw_ticket(self.job));
        }
        let batch = &mut self.recorder.batch;
        batch.acquires |= info.acquires();
        let index = *batch.indices.entry(info).or_insert_with(|| {
            batch.accesses.push((info, ByteSet::default()));
            batch.accesses.len() - 1
        });
        let bytes = &mut batch.accesses[index].1;
        batch.size -= bytes.size();
        blocks(bytes);
        batch.size += bytes.size();
    }

    /// Records a step, with a ticket if it passes knowledge `between_pes`.
    pub(super) fn step(&mut self, step: CheckStep, between_pes: bool) {
        self.end_run();
        let ticket = between_pes.then(|| self.rings.draw_ticket(self.job));
        self.push(&Observation::Check(ticket, step));
    }

    /// Has the next accesses recorded one by one.
    pub(super) fn end_run(&mut self) {
        self.end_batch();
        (self.recorder.run, self.recorder.last_read) = (0, None);
    }

    /// Ends the batch from another thread. A volatile load is recorded just before it is made, so if that
    /// is the newest access, it has to acquire once more.
    pub(super) fn interrupt(&mut self, is_last: bool) {
        let Recorder { batch, run, .. } = &mut *self.recorder;
        batch.age += 1;
        if *run > SINGLE_ACCESSES && batch.age < LONGEST_BATCH && !is_last {
            return;
        }
        self.end_batch();
        let last = self.recorder.last_read.clone();
        if let Some((info, bytes)) = last.filter(|(info, _)| info.effect == Effect::AcquiringRead) {
            self.access(info, bytes.clone(), |set| set.insert(bytes));
        }
    }

    fn end_batch(&mut self) {
        let Batch { accesses, indices, size, acquires, age, ticket } = &mut self.recorder.batch;
        if accesses.is_empty() {
            return;
        }
        let acquires = std::mem::take(acquires);
        let ticket = ticket.take().or_else(|| acquires.then(|| self.rings.draw_ticket(self.job)));
        let step = CheckStep::Accesses(std::mem::take(accesses));
        (*size, *age) = (0, 0);
        indices.clear();
        indices.shrink_to(64);
        self.push(&Observation::Check(ticket, step));
    }

    #[inline]
    pub(super) fn push(&mut self, observation: &Observation) {
        let mut unsent = std::mem::take(&mut self.recorder.unsent);
        unsent.resize(unsent.len().max(LENGTH), 0);
        self.recorder.unsent = postcard::to_extend(observation, unsent).expect("it can be encoded");
        if self.recorder.unsent.len() >= SEND_AT {
            self.send();
        }
    }

    pub(super) fn send(&mut self) {
        let Recorder { unsent, writer, .. } = &mut *self.recorder;
        let len = unsent.len();
        if let Some(length) = unsent.first_chunk_mut() {
            *length = len.to_le_bytes();
            self.rings.write(self.job, writer, unsent);
            unsent.clear();
        }
    }

    /// Whether PE 0 has read all that was sent.
    pub(super) fn has_arrived(&self) -> bool {
        self.rings.is_drained(self.job, &self.recorder.writer)
    }
}

/// Bytes in the length that each sending begins with.
const LENGTH: usize = size_of::<usize>();

/// Takes the sendings that are whole from the front of `received`, and hands on their observations.
pub(super) fn decode(received: &mut Vec<u8>, mut take: impl FnMut(Observation)) {
    let mut rest = &received[..];
    while let Some(sending) =
        rest.first_chunk().and_then(|len| rest.split_off(..usize::from_le_bytes(*len)))
    {
        let mut bytes = &sending[LENGTH..];
        while !bytes.is_empty() {
            let observation;
            (observation, bytes) =
                postcard::take_from_bytes(bytes).expect("all PEs have one build");
            take(observation);
        }
    }
    received.drain(..received.len() - rest.len());
}
