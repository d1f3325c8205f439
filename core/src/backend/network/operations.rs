//! Turns each of the engine's operations into records, and waits as long as it must.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::endpoint::{BulkBuffer, Milestone};
use super::fragments::{self, LocalSide};
use super::guard::WorkerGuard;
use super::link::bytes;
use super::wire;
use super::worker::Worker;
use super::{CompletionGroup, LONGEST_FLAG, Network, NodeMemory, reply};
use crate::memory::{
    Action, Atomic, Completion, Local, Pattern, Place, Reply, SegmentId, Transfer,
};

/// Polls after each full packet, so that a long burst still takes acknowledgements and serves others.
const POLLS_IN_A_BURST: usize = 4;

impl<M: NodeMemory> WorkerGuard<'_, M> {
    /// Makes room to `pe` for a record with `packed_len` bytes of data.
    #[inline(always)]
    pub(super) fn reserve(&mut self, pe: usize, packed_len: usize) {
        // Another thread may fill the next packet while this one waits.
        while !self.origin.has_room(pe, packed_len) {
            self.seal(pe);
            self.throttle(pe);
        }
    }

    /// Holds an issuer back while too much waits to be sent.
    #[cold]
    fn throttle(&mut self, pe: usize) {
        _ = (0..POLLS_IN_A_BURST).all(|_| self.poll());
        self.wait(Some(pe), |worker| !worker.origin.is_congested(pe));
    }

    /// Ends the issue of an operation to `pe` that nobody waits for. Its packet may stay open.
    #[inline(always)]
    fn post(&mut self, pe: usize) {
        self.send_or_hold(pe);
        if self.origin.is_congested(pe) {
            self.throttle(pe);
        } else if self.reply.expects_flag() {
            self.await_flag();
        }
    }

    /// Polls for the flag that the program would poll for next: see [`reply`].
    fn await_flag(&mut self) {
        let deadline = Instant::now() + reply::PATIENCE;
        self.progress.expect_to_be_needed();
        self.wait(None, |worker| !worker.reply.expects_flag() || Instant::now() > deadline);
        if self.reply.expects_flag() {
            self.reply.note_miss();
        }
    }

    /// Sends what has been issued to `pe`, and waits for its responses.
    ///
    /// A send takes far longer than writing a record. So other threads that ask for answers first get a turn, in which
    /// to add their requests to the packet.
    fn await_responses(&mut self, pe: usize) {
        self.begin_wait();
        let end = self.origin.endpoint(pe).end();
        self.origin.askers += 1;
        if self.origin.askers > 1 {
            self.unlocked(std::thread::yield_now);
        }
        if !self.origin.endpoint(pe).has_sent(end.packet) {
            self.flush(pe);
        }
        self.wait(Some(pe), |worker| worker.origin.endpoint(pe).has_completed(end));
        self.origin.askers -= 1;
        self.end_wait();
    }

    /// Sends what has been issued to `pe`, and waits until the link is done with its buffers.
    fn await_release(&mut self, pe: usize) {
        let end = self.flush(pe);
        self.wait(Some(pe), |Worker { origin, outbox, .. }| {
            origin.with_endpoint(pe, |endpoint| endpoint.has_released(&mut *outbox.link, end))
        });
    }

    /// Writes the record of a transfer that fits in a packet.
    ///
    /// # Safety
    /// As for [`Network::transfer`].
    #[inline(always)]
    unsafe fn pack(&mut self, groups: u64, place: Place, transfer: Transfer) {
        let (Transfer { action, pattern, local, .. }, node) = (transfer, &*self.network.node);
        self.reserve(place.pe, fragments::packed_len(pattern));
        let (packet, side) = (self.packet(place.pe, groups), LocalSide::of(local, pattern));
        let before = packet.words.len();
        wire::write_transfer(&mut packet.words, place, action, pattern);
        match action {
            Action::Get => packet.expect(side),
            // SAFETY: the caller vouches for the local side, whose bytes fill the room.
            _ => unsafe {
                wire::grow(&mut packet.words, side.len, |room| {
                    side.exchange(node, Action::Put, room)
                })
            },
        }
        if action != Action::Get && pattern.bytes() > LONGEST_FLAG {
            packet.data_words += packet.words.len() - before;
        }
    }

    /// Writes an atomic's record. Its old bits go to `old`, if anywhere.
    #[inline(always)]
    pub(super) fn pack_atomic(
        &mut self,
        groups: u64,
        at: Place,
        atomic: Atomic,
        old: Option<Local>,
    ) {
        self.reserve(at.pe, atomic.scalar.size());
        let packet = self.packet(at.pe, groups);
        wire::write_atomic(&mut packet.words, at, atomic, old.is_some());
        if let Some(old) = old {
            packet.expect(LocalSide::of(old, Pattern::Run(atomic.scalar.size())));
        }
    }
}

/// What a quiet that does not block has yet to see, by world PE.
pub struct PendingQuiet(Vec<(usize, Milestone)>);

/// What the layers above call. They assume no order between operations but what these promise.
impl<M: NodeMemory> Network<M> {
    /// Carries out a transfer, and then perhaps an atomic on the same PE that takes effect after it.
    ///
    /// # Safety
    /// The local side must be valid for every block, until the transfer's completion.
    #[inline(never)]
    pub(crate) unsafe fn transfer(
        &self,
        group: &CompletionGroup,
        place: Place,
        transfer: Transfer,
        signal: Option<(Place, Atomic)>,
    ) {
        let (groups, pe) = (group.bit(), place.pe);
        let fits = fragments::packed_len(transfer.pattern) <= self.limits.fragment();
        let mut worker = self.issuer();
        // A signal is a record anyway, and its data may as well share that packet.
        let suits_rdma = self.suits_rdma(place, transfer) && !(fits && signal.is_some());
        // SAFETY: the caller vouches for the local side.
        let is_lent = unsafe {
            if suits_rdma && worker.try_rdma(groups, place, transfer, signal) {
                return;
            } else if fits {
                worker.pack(groups, place, transfer);
                false
            } else {
                worker.unlocked(|| self.send_fragments(groups, place, transfer))
            }
        };
        if let Some((flag, signal)) = signal {
            worker.pack_atomic(groups, flag, signal, None);
        }
        match (transfer.completion, transfer.action) {
            (Completion::Blocking, Action::Get) => worker.await_responses(pe),
            (Completion::Blocking, _) if is_lent => worker.await_release(pe),
            _ => worker.post(pe),
        }
    }

    /// Whether the link can move the bytes as they lie: they are copied, and from host to host.
    ///
    /// Another PE's memory must not be the local side. A registration of it could outlast its pages, as
    /// only their owner's cache of registrations learns that they are freed.
    pub(super) fn needs_no_packing(&self, place: Place, transfer: Transfer) -> bool {
        let Transfer { action, local, .. } = transfer;
        matches!(action, Action::Put | Action::Get)
            && !local.on_device
            && place.segment != SegmentId::Device
            && (local.addr.is_some() || !self.node.is_memory_of_peer(local.ptr))
    }

    /// Writes the records of a long transfer. Says whether the link now uses its buffer.
    unsafe fn send_fragments(&self, groups: u64, place: Place, transfer: Transfer) -> bool {
        // Such a link would pin the buffers of bulk data too, which may be beyond the limit.
        let may_be_bulk = !self.pins_pages && self.needs_no_packing(place, transfer);
        let whole_from = if may_be_bulk { self.limits.bulk_from() } else { usize::MAX };
        let (most, mut is_lent) = (self.limits.fragment(), false);
        fragments::split(place, transfer, (most, whole_from), &mut |place, fragment| {
            let (mut worker, len) = (self.worker(), fragment.pattern.bytes());
            let data = bytes(fragment.local.ptr, len);
            let buffer = match fragment.action {
                // SAFETY: the caller vouches for the local side.
                _ if len <= most => return unsafe { worker.pack(groups, place, fragment) },
                Action::Get => BulkBuffer::Get(data),
                _ => BulkBuffer::Put(data),
            };
            worker.send_bulk(groups, place, buffer);
            worker.throttle(place.pe);
            is_lent = true;
        });
        is_lent
    }

    /// # Safety
    /// A [`Reply::Store`] must be valid for the atomic's width until the next quiet.
    #[inline(never)]
    pub(crate) unsafe fn atomic(
        &self,
        group: &CompletionGroup,
        place: Place,
        atomic: Atomic,
        reply: Reply,
    ) -> u128 {
        let mut old = 0_u128;
        let destination = match reply {
            Reply::Discard => None,
            Reply::Store(to) => Some(to),
            Reply::Return => Some(Local::private(&raw mut old)),
        };
        let mut worker = self.issuer();
        worker.pack_atomic(group.bit(), place, atomic, destination);
        match reply {
            Reply::Return => worker.await_responses(place.pe),
            _ => worker.post(place.pe),
        }
        old
    }

    /// Has later operations take effect after earlier ones, at each target. It waits for nothing.
    #[inline]
    pub(crate) fn fence(&self) {
        self.is_fenced.store(true, Relaxed);
    }

    /// The worker, for a new operation.
    #[inline(always)]
    fn issuer(&self) -> WorkerGuard<'_, M> {
        let mut worker = self.worker();
        if self.is_fenced.load(Relaxed) && self.is_fenced.swap(false, Relaxed) {
            worker.origin.fences += 1;
            worker.origin.burst.is_fenced = true;
        }
        worker
    }

    /// Completes the operations of `group`, or of all groups, to world PE `pe`, or to all PEs.
    #[inline(never)]
    pub(crate) fn quiet(&self, group: Option<&CompletionGroup>, pe: Option<usize>) {
        self.complete(Some(group.map_or(u64::MAX, CompletionGroup::bit)), pe);
    }

    /// Begins [`Self::quiet`] for `group`. The caller polls until [`Self::is_complete`].
    pub(crate) fn begin_quiet(&self, group: &CompletionGroup, pe: Option<usize>) -> PendingQuiet {
        PendingQuiet(self.worker().request_ack(Some(group.bit()), pe))
    }

    pub(crate) fn is_complete(&self, quiet: &mut PendingQuiet) -> bool {
        let mut worker = self.worker();
        while quiet.0.pop_if(|(pe, end)| worker.origin.endpoint(*pe).has_completed(*end)).is_some()
        {
        }
        quiet.0.is_empty()
    }

    /// Serves what has arrived and sends what is due. Says whether there was anything.
    #[inline(never)]
    pub(crate) fn progress(&self) -> bool {
        self.try_worker().is_some_and(|mut worker| {
            if worker.progress.has_waiter() {
                return worker.poll_while_waiting();
            }
            worker.begin_wait();
            let was_busy = worker.poll_while_waiting();
            worker.end_wait();
            was_busy
        })
    }

    /// Whether nothing that this PE issued or sent is still in flight.
    pub(crate) fn is_idle(&self) -> bool {
        self.open_worker().is_none_or(|mut worker| worker.origin.busy_pes().is_empty())
    }

    /// Whether the caller is a signal handler that has interrupted this thread's own call. No other
    /// call can then be made.
    pub(crate) fn is_interrupted(&self) -> bool {
        super::guard::IS_INSIDE.get()
    }
}
