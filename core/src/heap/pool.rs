//! A segment that each PE carves by itself: the arena, and the engine's scratch memory.
//!
//! A range that other PEs know of can be reused only when they are all done with it, and none may
//! wait for that. So its last word counts their departures, and a later sweep frees it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::sync::{Arc, Mutex, MutexGuard};

use super::{GRANULE, Holes, carve};
use crate::Result;
use crate::job::{Job, Stage};
use crate::memory::{Atomic, AtomicOp, Local, Place, Region};
use crate::scalar::{Operator, Scalar};
use crate::sync::lock;
use crate::transport::{Lane, Reply};

const COUNTER: usize = size_of::<u64>();

pub(crate) struct Pool {
    pub(crate) region: Arc<Region>,
    state: Mutex<State>,
}

struct State {
    holes: Holes,
    /// Ranges that this PE has left, and the departures that each needs.
    left: Vec<(Range<usize>, u64)>,
}

impl Pool {
    pub(crate) fn new(region: Arc<Region>) -> Self {
        let state = State { holes: Holes::new(region.segment.size), left: Vec::new() };
        Self { region, state: state.into() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// `len` bytes of unspecified content, until the lease is dropped.
    pub(crate) fn lease(&self, len: usize) -> Result<Lease<'_>> {
        Ok(Lease { pool: self, range: carve(&mut self.state().holes, &self.region, len, GRANULE)? })
    }

    /// The offset of `len` zeroes that others may be told of. They are given up by
    /// [`Self::leave`], or by [`Self::free`] if no other PE can use them any more.
    pub(crate) fn take_shared(&self, job: &Job, len: usize, align: usize) -> Result<usize> {
        self.sweep(job);
        let range =
            carve(&mut self.state().holes, &self.region, len.saturating_add(COUNTER), align)?;
        self.region.zero(range.clone())?;
        Ok(range.start)
    }

    pub(crate) fn free(&self, shared: Range<usize>) {
        self.give_back(with_counter(shared));
    }

    /// Gives up this PE's range, and its use of the others'. `all` has each sharer's world PE and
    /// range, this PE's included.
    pub(crate) fn leave(&self, job: &Job, all: impl Iterator<Item = (usize, Range<usize>)>) {
        if job.is_finished() || job.node.is_forked() || job.node.status().stage() == Stage::Exited {
            return;
        }
        job.fence();
        let (mut own, mut sharers, lane) = (0..0, 0, Lane::default());
        for (pe, shared) in all {
            let range = with_counter(shared);
            let place = Place { pe, segment: self.region.id(), offset: range.end - COUNTER };
            let depart = Atomic::new(AtomicOp::Combine(Operator::Sum), Scalar::unsigned(8), 1);
            // SAFETY: there is no local buffer. It arrives after this PE's earlier operations.
            unsafe { job.atomic(&lane, place, depart, Reply::Discard) };
            sharers += 1;
            if pe == job.placement().my_pe() {
                own = range;
            }
        }
        self.state().left.push((own, sharers));
    }

    fn sweep(&self, job: &Job) {
        let is_deserted = |(range, sharers): &mut (Range<usize>, u64)| {
            // SAFETY: the counter is an aligned word of this PE's part, used only atomically.
            let counter =
                unsafe { AtomicU64::from_ptr(self.region.own().0.add(range.end - COUNTER).cast()) };
            // Pairs with each sharer's update in `leave`.
            counter.load(Acquire) == *sharers
        };
        let deserted: Vec<_> = self.state().left.extract_if(.., is_deserted).collect();
        if !deserted.is_empty() {
            // One of them may still be the local side of a non-blocking get.
            job.drain_all();
            deserted.into_iter().for_each(|(range, _)| self.give_back(range));
        }
    }

    fn give_back(&self, range: Range<usize>) {
        self.region.vacate(range.clone());
        self.state().holes.give_back(range);
    }
}

fn with_counter(shared: Range<usize>) -> Range<usize> {
    shared.start..(shared.end + COUNTER).next_multiple_of(GRANULE)
}

/// A range of a [`Pool`] for the length of one call.
pub(crate) struct Lease<'a> {
    pool: &'a Pool,
    range: Range<usize>,
}

impl<'a> Lease<'a> {
    pub(crate) fn local(&self) -> Local<'a> {
        self.pool.region.at(self.range.start).expect_local(self.range.len())
    }

    /// Keeps the range for as long as the job lasts, and gives its offset.
    pub(crate) fn keep(self) -> usize {
        std::mem::ManuallyDrop::new(self).range.start
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.give_back(self.range.clone());
    }
}
