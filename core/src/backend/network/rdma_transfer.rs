//! Decides whether a contiguous put or get goes by RDMA, and issues it if so.

use std::ops::Range;
use std::time::Instant;

use super::endpoint::Milestone;
use super::fragments::head_len;
use super::guard::WorkerGuard;
use super::link::{Rdma, bytes};
use super::origin::BACKLOG;
use super::rdma_queue::RdmaOperation;
use super::registration::{KeyResponse, by_chunk};
use super::worker::Worker;
use super::{Network, NodeMemory, wire};
use crate::memory::{self, Action, Atomic, Completion, Pattern, Place, SegmentId, Transfer};

/// Below this length, a transfer in a burst is faster as a record that shares a packet than as RDMA.
const SHARES_PACKETS: usize = 2 << 10;

impl<M: NodeMemory> WorkerGuard<'_, M> {
    /// Carries out a contiguous transfer by RDMA. Says whether it has, or records must serve.
    ///
    /// # Safety
    /// As for [`Network::transfer`].
    pub(super) unsafe fn try_rdma(
        &mut self,
        groups: u64,
        place: Place,
        transfer: Transfer,
        signal: Option<(Place, Atomic)>,
    ) -> bool {
        let (Transfer { action, local, completion, .. }, pe) = (transfer, place.pe);
        let (len, is_blocking) = (transfer.pattern.bytes(), completion == Completion::Blocking);
        let is_short = len <= self.network.limits.fragment();
        let may_share = len < SHARES_PACKETS && !(is_blocking && action == Action::Get);
        let began = if may_share { self.origin.burst.admits(pe) } else { Some(Instant::now()) };
        let Some(began) = began else { return false };
        let pins_pages = self.network.pins_pages;
        if !self.has_keys(place, len) {
            self.ask_for_keys(groups, place, len);
            // As records, so long a transfer would make its issuer wait too.
            if pins_pages && len > BACKLOG {
                let end = self.flush(pe);
                self.wait(Some(pe), |worker| worker.origin.endpoint(pe).has_completed(end));
            }
            if !self.has_keys(place, len) {
                return false;
            }
        }
        // An adapter's cache of registrations asks for write access, which a constant does not give.
        let can_pin = |rdma: &mut dyn Rdma| {
            // SAFETY: the caller vouches for the local side.
            unsafe { rdma.can_pin(bytes(local.ptr, len)) }
        };
        let needs_records = match is_short {
            true => self.origin.endpoint(pe).prefers_record(action),
            false => pins_pages && !self.outbox.link.rdma().is_some_and(can_pin),
        };
        if needs_records {
            return false;
        }

        let is_copied = is_short && action == Action::Put && (is_blocking || pins_pages);
        // An adapter, which pins pages, makes no copy in the kernel.
        let head_from = if pins_pages { usize::MAX } else { self.network.limits.bulk_from() };
        let Worker { origin, outbox, .. } = &mut **self;
        let fences = origin.fences;
        let local_of = |part: Place| local.ptr.wrapping_add(part.offset - place.offset);
        let parts = by_chunk(place, len).flat_map(|(part, len)| {
            let head = if len < head_from { 0 } else { head_len(action, local_of(part)) };
            // The head goes last, since it would move the rest up in the kernel's page.
            [(part.skip(head), len - head), (part, head)]
        });
        for (part, len) in parts.filter(|&(_, len)| len > 0) {
            let data = bytes(local_of(part), len);
            let mut copy = Vec::with_capacity(if is_copied { len } else { 0 });
            if is_copied {
                // SAFETY: the caller vouches for the local side, and the copy fills the capacity.
                unsafe {
                    memory::copy::load(copy.as_mut_ptr(), data.cast(), len);
                    copy.set_len(len);
                }
            }
            let data = if is_copied { bytes(copy.as_ptr(), len) } else { data };
            origin.with_endpoint(pe, |endpoint| {
                let remote = endpoint.keys.find(part).expect("it has just been found");
                endpoint.push_rdma(outbox, |after_packet| RdmaOperation {
                    action,
                    place: part,
                    remote,
                    data,
                    copy,
                    groups,
                    fences,
                    after_packet,
                });
            });
        }
        let end = Milestone { packet: 0, ..origin.endpoint(pe).end() };
        if let Some((flag, signal)) = signal {
            self.pack_atomic(groups, flag, signal, None);
            self.flush(pe);
        }
        match may_share {
            true => self.send_now(pe, began),
            false => self.note_call(pe, began, Instant::now()),
        }
        self.wait(Some(pe), |worker| match is_blocking && !is_copied {
            true => worker.origin.endpoint(pe).has_completed(end),
            false => !worker.origin.is_congested(pe),
        });
        true
    }

    fn has_keys(&mut self, place: Place, len: usize) -> bool {
        let keys = &self.origin.endpoint(place.pe).keys;
        by_chunk(place, len).all(|(part, _)| keys.find(part).is_some())
    }

    /// Writes a request for each key that the `len` bytes at `place` need, unless it has been made.
    #[cold]
    fn ask_for_keys(&mut self, groups: u64, place: Place, len: usize) {
        for (part, _) in by_chunk(place, len) {
            self.reserve(place.pe, size_of::<KeyResponse>());
            if let Some(key) = self.origin.endpoint(place.pe).keys.ask(part) {
                let packet = self.packet(place.pe, groups);
                wire::write_register(&mut packet.words, part);
                packet.expect(key);
            }
        }
    }
}

impl<M: NodeMemory> Network<M> {
    #[inline]
    pub(super) fn suits_rdma(&self, place: Place, transfer: Transfer) -> bool {
        matches!(transfer.pattern, Pattern::Run(len) if len >= self.rdma_from)
            && self.needs_no_packing(place, transfer)
            && place.segment != SegmentId::Status
    }

    /// Ends the RDMA to and from a block that all PEs free together, so that its pages can go.
    pub(crate) fn deregister(&self, segment: SegmentId, block: Range<usize>) {
        let Some(mut worker) = self.open_worker() else { return };
        let Worker { origin, outbox, target, .. } = &mut *worker;
        if let Some(rdma) = outbox.link.rdma() {
            origin.forget_keys(segment, &block);
            target.registrations.revoke(&self.node, rdma, segment, &block);
        }
    }
}
