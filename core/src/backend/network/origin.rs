//! This PE as the origin of operations: its endpoints, and the totals over them.

use std::ops::Range;
use std::time::Instant;

use super::burst::{BroadcastRun, Burst};
use super::endpoint::{Endpoint, Packet};
use super::outbox::Outbox;
use super::pe_set::PeSet;
use super::wire::{LONGEST_HEADER, WORD};
use super::{FlowLimits, NodeMemory};
use crate::memory::SegmentId;

/// The cost of the packets that may wait for their windows before an issuer has to wait too.
pub(super) const BACKLOG: usize = 4 << 20;

pub(super) struct Origin {
    limits: FlowLimits,
    /// By world PE, from first use on.
    endpoints: Box<[Option<Box<Endpoint>>]>,
    /// The PEs whose endpoints may have packets.
    busy: PeSet,
    /// The PEs whose endpoints need polling.
    polled: PeSet,
    backlog: usize,
    /// Endpoints whose oldest packet has bulk data.
    with_bulk: usize,
    pub(super) burst: Burst,
    pub(super) broadcasts: BroadcastRun,
    /// When the envelopes of direct messages must leave, if open packets may have any.
    pub(super) envelopes_due: Option<Instant>,
    /// The fences that operations have followed so far.
    pub(super) fences: u64,
    /// The threads that wait for responses.
    pub(super) askers: usize,
}

impl Origin {
    pub(super) fn new(limits: FlowLimits, pes: usize) -> Self {
        let endpoints = std::iter::repeat_with(|| None).take(pes).collect();
        let (busy, polled, burst) = (PeSet::new(pes), PeSet::new(pes), Burst::new());
        Self {
            limits,
            endpoints,
            busy,
            polled,
            backlog: 0,
            with_bulk: 0,
            burst,
            broadcasts: BroadcastRun::default(),
            envelopes_due: None,
            fences: 0,
            askers: 0,
        }
    }

    #[inline(always)]
    pub(super) fn endpoint(&mut self, pe: usize) -> &mut Endpoint {
        self.busy.insert(pe);
        self.endpoints[pe].get_or_insert_with(|| Endpoint::new(pe, self.limits.window))
    }

    /// Runs a step that may seal, send or retire packets, and keeps the totals.
    pub(super) fn with_endpoint<T>(&mut self, pe: usize, f: impl FnOnce(&mut Endpoint) -> T) -> T {
        let endpoint = self.endpoint(pe);
        let measure =
            |endpoint: &Endpoint| (endpoint.backlog(), usize::from(endpoint.has_bulk_in_flight()));
        let (before, result, after) = (measure(endpoint), f(endpoint), measure(endpoint));
        if endpoint.needs_polling() {
            self.polled.insert(pe);
        }
        self.backlog = self.backlog + after.0 - before.0;
        self.with_bulk = self.with_bulk + after.1 - before.1;
        result
    }

    /// Whether a record with `packed_len` bytes of data fits in the open packet to `pe`.
    #[inline]
    pub(super) fn has_room(&mut self, pe: usize, packed_len: usize) -> bool {
        let room = self.limits.packet - LONGEST_HEADER * WORD - packed_len.next_multiple_of(WORD);
        self.endpoint(pe).has_room(room)
    }

    /// The open packet to `pe`, for a record of these completion groups.
    #[inline]
    pub(super) fn packet(&mut self, outbox: &mut Outbox, pe: usize, groups: u64) -> &mut Packet {
        let packet = self.endpoint(pe).open(outbox);
        packet.groups |= groups;
        packet
    }

    /// Sends every open packet, because a thread waits.
    #[inline]
    pub(super) fn end_burst(&mut self, outbox: &mut Outbox) {
        if self.burst.end() {
            self.flush(outbox);
        }
    }

    /// Sends every open packet, and gives the number of PEs that are busy.
    pub(super) fn flush(&mut self, outbox: &mut Outbox) -> usize {
        for index in 0..self.busy_pes().len() {
            self.with_endpoint(self.busy[index], |endpoint| endpoint.flush(outbox));
        }
        self.busy.len()
    }

    /// Sends the open packets if they have been held long enough, or gives the time for that.
    pub(super) fn flush_if_due(&mut self, outbox: &mut Outbox, now: Instant) -> Option<Instant> {
        if self.burst.deadline? <= now {
            let pes = self.flush(outbox);
            self.burst.note_timeout(pes);
        }
        self.burst.deadline
    }

    #[inline]
    pub(super) fn flush_envelopes_if_due(&mut self, outbox: &mut Outbox) {
        if self.envelopes_due.take_if(|due| *due <= Instant::now()).is_some() {
            self.flush(outbox);
        }
    }

    /// The PEs to which something is on its way.
    pub(super) fn busy_pes(&mut self) -> &[usize] {
        self.busy
            .retain(|pe| self.endpoints[pe].as_ref().is_some_and(|endpoint| !endpoint.is_idle()));
        &self.busy
    }

    /// Whether an issuer must wait before it adds to the endpoint to `pe`.
    #[inline]
    pub(super) fn is_congested(&mut self, pe: usize) -> bool {
        self.backlog > BACKLOG && self.endpoint(pe).backlog() > 0
    }

    pub(super) fn has_bulk_in_flight(&self) -> bool {
        self.with_bulk > 0
    }

    /// Whether something is queued or in flight that only a poll moves on.
    pub(super) fn is_waiting(&self) -> bool {
        self.backlog > 0 || !self.polled.is_empty()
    }

    pub(super) fn forget_keys(&mut self, segment: SegmentId, range: &Range<usize>) {
        self.endpoints
            .iter_mut()
            .flatten()
            .for_each(|endpoint| endpoint.keys.forget(segment, range));
    }

    /// See [`Endpoint::take_ack`].
    pub(super) fn take_ack(
        &mut self,
        (node, outbox): (&impl NodeMemory, &mut Outbox),
        from: usize,
        applied: u64,
        response: &[usize],
    ) -> Option<()> {
        if applied > 0 {
            self.endpoint(from).take_ack(node, applied, response)?;
            self.with_endpoint(from, |endpoint| endpoint.advance(outbox));
        }
        Some(())
    }

    /// Retires what has completed with no packet to tell of it.
    #[inline]
    pub(super) fn advance(&mut self, outbox: &mut Outbox) {
        if !self.polled.is_empty() {
            for index in 0..self.polled.len() {
                self.with_endpoint(self.polled[index], |endpoint| endpoint.advance(outbox));
            }
            self.polled
                .retain(|pe| self.endpoints[pe].as_ref().is_some_and(|it| it.needs_polling()));
        }
    }
}
