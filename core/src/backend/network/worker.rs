//! The worker: all of one PE's network state, as in UCX. It is no thread. One thread at a time holds
//! it, and never blocks meanwhile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::doorbell::Doorbell;
use super::endpoint::{BulkBuffer, Milestone, Packet};
use super::link::{Direction, LinkRequest, Tag, bytes};
use super::origin::Origin;
use super::outbox::Outbox;
use super::progress::Progress;
use super::reply::ReplyPredictor;
use super::target::Target;
use super::wire::{self, Bulk, PacketHeader, PacketKind};
use super::{FlowLimits, NodeMemory};
use crate::base::Error;
use crate::memory::Place;

/// How long a launcher may take to end the job over a dead PE, with a better message than a link's.
const LAUNCHERS_DELAY: Duration = Duration::from_secs(3);

/// Empty polls in a row after which acknowledgements that are in no hurry go too.
const POLLS_BEFORE_ACKS: u32 = 256;

pub(super) struct Worker<M> {
    node: Arc<M>,
    pub(super) outbox: Outbox,
    pub(super) origin: Origin,
    pub(super) target: Target,
    pub(super) progress: Progress,
    pub(super) reply: ReplyPredictor,
    /// The steps of the barrier before the link closes: the PE to tell, and the receive from another.
    pub(super) closing: Vec<(usize, LinkRequest)>,
    empty_polls: u32,
}

impl<M: NodeMemory> Worker<M> {
    pub(super) fn new(
        node: Arc<M>,
        mut outbox: Outbox,
        progress: Progress,
        limits: FlowLimits,
    ) -> Self {
        let (me, pes) = (node.placement.my_pe(), node.placement.n_pes());
        let (origin, target, reply) =
            (Origin::new(limits, pes), Target::default(), ReplyPredictor::new());
        // A provider may drop a message that has no receive when its sender closes, so these come first.
        let step = |distance| {
            let (from, way) = ((me + pes - distance) % pes, Direction::Receive(Tag::Close));
            // SAFETY: the message is empty.
            ((me + distance) % pes, unsafe { outbox.link.begin(from, way, bytes(&(), 0)) })
        };
        let closing = (0..pes.next_power_of_two().ilog2()).map(|bit| 1 << bit).map(step).collect();
        Self { node, outbox, origin, target, progress, reply, closing, empty_polls: 0 }
    }

    /// Handles at most one packet, so that a waiting thread can check its condition at once. Says
    /// whether anything arrived.
    pub(super) fn poll(&mut self) -> bool {
        self.outbox.send_urgent_acks();
        self.poll_without_acks()
    }

    /// [`Self::poll`] for a caller that takes several packets, and then acknowledges them together.
    pub(super) fn poll_without_acks(&mut self) -> bool {
        let Self { node, outbox, origin, target, progress, reply, empty_polls, .. } = self;
        let node = &**node;
        outbox.with_doorbell(Doorbell::ring_postponed);
        let has_completed = outbox.link.progress().unwrap_or_else(|cause| lose_link(node, cause));
        origin.advance(outbox);
        if target.has_bulk_in_flight() && target.advance(node, outbox) {
            return true;
        }
        let Some((from, packet)) = outbox.link.next_packet() else {
            outbox.reap();
            *empty_polls = empty_polls.saturating_add(1);
            if *empty_polls == POLLS_BEFORE_ACKS {
                outbox.send_all_acks();
            }
            return has_completed;
        };
        *empty_polls = 0;
        outbox.is_away = progress.note_packet() || outbox.is_away && !progress.has_waiter();
        // SAFETY: nothing below asks the link for progress, or for another packet.
        let packet = unsafe { &*packet };
        let PacketHeader { kind, applied, is_away } = PacketHeader::decode(packet[0]);
        outbox.with_doorbell(|doorbell| doorbell.note_packet(from, is_away));
        let response = if kind == PacketKind::Response {
            &packet[1..]
        } else {
            target.serve(node, outbox, from, packet);
            if std::mem::take(&mut target.has_set_flag) {
                reply.note_flag();
            }
            &[]
        };
        if origin.take_ack((node, outbox), from, applied, response).is_none() {
            node.fail(format_args!("refused what PE {from} sent: it answers no request"));
        }
        true
    }

    /// Whether bulk data is on its way, which moves only while the link is called.
    pub(super) fn has_bulk_in_flight(&self) -> bool {
        self.origin.has_bulk_in_flight() || self.target.has_bulk_in_flight()
    }

    /// [`Self::poll`] for a thread that waits. Says whether polling again soon is worth while.
    pub(super) fn poll_while_waiting(&mut self) -> bool {
        self.origin.end_burst(&mut self.outbox);
        self.origin.flush_envelopes_if_due(&mut self.outbox);
        // One call to the link may move bulk data for longer than the timer has left.
        if self.has_bulk_in_flight() && self.progress.has_waiter()
            || self.progress.alarm.is_due(Instant::now)
        {
            self.progress.alarm.stop();
        }
        self.poll() || self.has_bulk_in_flight()
    }

    /// The open packet to `pe`, for a record of these completion groups.
    #[inline]
    pub(super) fn packet(&mut self, pe: usize, groups: u64) -> &mut Packet {
        self.origin.packet(&mut self.outbox, pe, groups)
    }

    /// Seals the open packet to `pe`, which more records follow.
    pub(super) fn seal(&mut self, pe: usize) {
        self.origin.with_endpoint(pe, |endpoint| endpoint.seal(&mut self.outbox, false));
    }

    /// Sends the open packet to `pe`, and gives the end of all that goes there.
    pub(super) fn flush(&mut self, pe: usize) -> Milestone {
        self.origin.with_endpoint(pe, |endpoint| {
            endpoint.flush(&mut self.outbox);
            endpoint.end()
        })
    }

    /// Sends the record just written to `pe` at once, unless it is part of a burst.
    #[inline]
    pub(super) fn send_or_hold(&mut self, pe: usize) {
        match self.origin.burst.admits(pe) {
            Some(began) => self.send_now(pe, began),
            None => {
                if let Some(deadline) = self.origin.burst.note_held() {
                    self.progress.alarm.wake_by(deadline);
                }
            }
        }
    }

    /// Sends what the burst has admitted at `began`.
    pub(super) fn send_now(&mut self, pe: usize, began: Instant) {
        if self.origin.burst.deadline.is_some() {
            self.origin.flush(&mut self.outbox);
        }
        self.flush(pe);
        self.outbox.send_urgent_acks();
        let ended = self.origin.burst.note_sent(pe, began);
        self.reply.note_send(began, ended);
        self.note_call(pe, began, ended);
    }

    /// Sends bulk data, in a packet of its own.
    pub(super) fn send_bulk(&mut self, groups: u64, place: Place, buffer: BulkBuffer) {
        let pe = place.pe;
        let (bulk, data) = match buffer {
            BulkBuffer::Put(data) => (Bulk::Put(place), data),
            BulkBuffer::Get(data) => (Bulk::Get(place), data),
        };
        self.seal(pe);
        wire::write_bulk(&mut self.packet(pe, groups).words, bulk, data.len());
        self.origin.with_endpoint(pe, |endpoint| endpoint.seal_with(&mut self.outbox, buffer));
    }

    /// Asks for acknowledgements of the operations of `groups`, or of everything, from `only` or
    /// from all. Gives each PE to which something is in flight, and what to wait for.
    pub(super) fn request_ack(
        &mut self,
        groups: Option<u64>,
        only: Option<usize>,
    ) -> Vec<(usize, Milestone)> {
        let pes = only.map_or_else(|| self.origin.busy_pes().to_vec(), |pe| vec![pe]);
        let request_ack = |pe| {
            self.origin.with_endpoint(pe, |endpoint| {
                let end = groups.map_or(endpoint.end(), |groups| endpoint.end_of(groups));
                endpoint.request_ack(&mut self.outbox, end.packet);
                // The request may be a packet of its own, which is part of everything.
                (pe, if groups.is_some() { end } else { endpoint.end() })
            })
        };
        pes.into_iter().map(request_ack).filter(|(_, end)| *end != Milestone::default()).collect()
    }
}

#[cold]
fn lose_link(node: &impl NodeMemory, cause: Error) -> ! {
    let deadline = Instant::now() + LAUNCHERS_DELAY;
    while Instant::now() < deadline {
        node.leave_if_ended();
        std::thread::sleep(Duration::from_millis(1));
    }
    node.fail(cause)
}
