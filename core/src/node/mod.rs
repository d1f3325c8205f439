//! The PEs of one machine: what they know of each other, how they wait, and how they synchronise.
//!
//! The PEs of a node are numbered by their local rank. They share a status table (`status.rs`), through
//! which any of them can end the job (`exit.rs`). This layer knows nothing of other nodes or of GPUs.

mod backoff;
mod barrier;
mod exit;
mod report;
mod status;

/// The atomics of the barrier, which the model checker swaps for its own.
use std::sync::atomic;
use std::sync::{Arc, OnceLock};

pub(crate) use backoff::{Backoff, SpinPolicy};
pub(crate) use barrier::{BarrierGroup, Mailbox, NodeBarrier, ROOTS_LEAD};
pub(crate) use exit::{Abort, is_terminating};
pub(crate) use report::{JobReport, split_history};
pub(crate) use status::{Stage, Status, StatusTable};

use crate::base::{Result, error};
use crate::memory::{
    AccumulateGuard, Local, Mapping, Place, Placement, Region, Segment, SegmentId, fork,
};

/// Bytes that fit in one mailbox slot. The first 48 share a cache line with its header.
pub(crate) const SLOT_BYTES: usize = 496;

/// The data of a mailbox slot, aligned for any element.
#[repr(C, align(16))]
pub(crate) struct SlotData([u8; SLOT_BYTES]);

/// What one PE knows of its node.
pub(crate) struct Node {
    pub(crate) placement: Arc<Placement>,
    pub(crate) status_table: StatusTable,
    pub(crate) spin: SpinPolicy,
    regions: [OnceLock<Arc<Region>>; SegmentId::ALL.len()],
    abort: Option<Abort>,
    generation: u32,
}

impl Node {
    pub(crate) fn new(
        placement: Placement,
        status_table: StatusTable,
        spin: SpinPolicy,
        abort: Option<Abort>,
    ) -> Self {
        let (placement, generation) = (Arc::new(placement), fork::generation());
        let node =
            Self { placement, status_table, spin, regions: Default::default(), abort, generation };
        node.add(node.status_table.segment());
        node
    }

    /// Makes a segment addressable, also for requests from other nodes.
    pub(crate) fn add(&self, segment: Segment) -> &Arc<Region> {
        self.regions[segment.id as usize]
            .get_or_init(|| Arc::new(Region::new(&self.placement, Arc::new(segment), None)))
    }

    #[inline]
    pub(crate) fn region(&self, id: SegmentId) -> Option<&Arc<Region>> {
        self.regions[id as usize].get()
    }

    /// The address of `len` bytes at `place`, and whether it is device memory. It trusts nothing,
    /// since requests from other nodes come here.
    #[inline(always)]
    pub(crate) fn resolve(&self, place: Place, len: usize) -> Result<Local<'_>> {
        let Place { pe, segment: id, offset } = place;
        let found = self.region(id).and_then(|region| {
            let base = region.segment.bases[self.placement.local_rank_of(pe)?];
            (offset.checked_add(len)? <= region.segment.size).then(|| Local {
                ptr: base.wrapping_add(offset),
                on_device: region.segment.device.is_some(),
                addr: None,
            })
        });
        found.ok_or_else(|| {
            error!(
                Invalid,
                "a request for {len} bytes at {offset} lies outside the {id} of PE {pe}"
            )
        })
    }

    /// Whether `address` lies in another PE's part of a segment whose pages may go back to the system.
    pub(crate) fn is_memory_of_peer(&self, address: *const u8) -> bool {
        SegmentId::ALL.into_iter().filter_map(|id| self.region(id)).any(|region| {
            let holds =
                |it: &Arc<Mapping>| address.addr().wrapping_sub(it.base().addr()) < it.len();
            region.segment.sparse.as_ref().is_some_and(holds) && region.find(address).is_none()
        })
    }

    /// [`Self::resolve`] for the word of an atomic, which must be aligned.
    #[inline(always)]
    pub(crate) fn resolve_word(&self, place: Place, width: usize) -> Result<Local<'_>> {
        let word = self.resolve(place, width)?;
        // Widths are powers of two, and a division would cost more than the atomic.
        if word.ptr.addr() & (width - 1) != 0 {
            return Err(error!(
                Invalid,
                "a request for an atomic of {width} bytes at {} is misaligned", place.offset
            ));
        }
        Ok(word)
    }

    /// Takes the accumulate lock of the PE at `place`, which is on this node, for `len` bytes from there.
    #[inline]
    pub(crate) fn lock_accumulates(&self, place: Place, len: usize) -> AccumulateGuard<'_> {
        let local_rank = self.placement.local_rank_of(place.pe).expect("the PE is on this node");
        let (lock, span) = (
            &self.status_table.entry(local_rank).accumulates,
            place.offset..place.offset.saturating_add(len),
        );
        let mut backoff = Backoff::new(self.spin);
        loop {
            match lock.try_lock(self.placement.my_local_rank()) {
                Ok(guard) => {
                    while let Some(holder) = guard.span_holder(&span) {
                        self.pause_for(holder, &mut backoff, &|| guard.span_holder(&span));
                    }
                    return guard;
                }
                Err(holder) => self.pause_for(holder, &mut backoff, &|| lock.holder()),
            }
        }
    }

    /// One turn of a wait for the accumulate of the PE with local rank `holder`.
    #[inline(never)]
    fn pause_for(
        &self,
        holder: usize,
        backoff: &mut Backoff,
        holder_now: &dyn Fn() -> Option<usize>,
    ) {
        backoff.pause();
        self.leave_if_ended();
        // The holder may have released the lock just before it exited.
        if self.status_table.entry(holder).status.stage() == Stage::Exited
            && holder_now() == Some(holder)
        {
            let holder = self.placement.local_pes()[holder];
            self.fail(format_args!("PE {holder} has exited in the middle of an accumulate"));
        }
    }

    pub(crate) fn status(&self) -> &Status {
        &self.status_table.entry(self.placement.my_local_rank()).status
    }

    /// Whether this process is a forked child of the PE.
    #[inline]
    pub(crate) fn is_forked(&self) -> bool {
        self.generation != fork::generation()
    }
}
