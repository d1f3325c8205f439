//! The messages of collectives: sends and receives between host buffers.
//!
//! A short message is sent in packets, and the [`matcher`](super::matcher) finds its receive. A long one waits
//! for its receive, in a [`rendezvous`](super::rendezvous). A link that can match messages by itself takes most as
//! [`direct`] ones. Both ends know a message's length, and so choose and split alike.

use std::time::Instant;

use super::guard::WorkerGuard;
use super::link::{LinkRequest, Tag, parts};
use super::matcher::{PostedReceive, Route};
use super::rendezvous::SEGMENT;
use super::worker::Worker;
use super::{Network, NodeMemory, direct, wire};

const POLLS_IN_A_ROUND: usize = 16;

/// One end of a message.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    /// The world PE at the other end.
    pub(crate) pe: usize,
    pub(crate) envelope: Envelope,
    /// The receiver's number for the team. It has no other team with that number at the same time.
    pub(crate) port: u16,
    /// A digest of the team's calls so far that a member may have left without hearing from the others.
    pub(crate) unchecked: u64,
    pub(crate) data: *mut [u8],
    /// Whether the sender may leave its call without waiting for anything.
    pub(crate) is_one_way: bool,
}

/// How a message travels.
enum Protocol {
    /// In a packet that the next broadcasts may share.
    SharedPacket,
    Packets,
    Direct(Tag),
    Rendezvous,
}

/// A send that still uses its buffer.
pub(crate) struct PendingSend {
    pub(crate) pe: usize,
    channel: u64,
    /// Unless it takes a rendezvous.
    pub(super) request: Option<LinkRequest>,
}

impl PendingSend {
    pub(super) fn new(message: &Message, request: Option<LinkRequest>) -> Self {
        Self { pe: message.pe, channel: message.envelope.channel, request }
    }
}

/// What a message belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    /// The team.
    pub(crate) channel: u64,
    /// The count of the team's collectives.
    pub(crate) number: u64,
    /// A digest of the call.
    pub(crate) tag: u64,
}

/// A message that no receive will match, since its sender was in another collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StrayMessage {
    pub(crate) from: usize,
    pub(crate) envelope: Envelope,
}

impl<M: NodeMemory> WorkerGuard<'_, M> {
    /// Moves the long receives from `pe` on, and gives what [`Network::pending_receives`] does.
    fn advance_receives(&mut self, pe: usize, channel: u64) -> Result<usize, StrayMessage> {
        let Worker { target, outbox, .. } = &mut **self;
        let (notices, obstacle, pending) = target.matcher.with_queues(pe, channel, |queues| {
            let notices = target.rendezvous.advance_receives(&mut *outbox.link, pe, queues);
            (notices, queues.obstacle(), queues.posted.len())
        });
        if !notices.is_empty() {
            self.reserve(pe, notices.len() * wire::READY_LEN);
            notices.into_iter().for_each(|it| wire::write_ready(&mut self.packet(pe, 0).words, it));
            self.flush(pe);
        }
        obstacle.map_or(Ok(pending), |envelope| Err(StrayMessage { from: pe, envelope }))
    }

    /// Posts a receive for each part of so many bytes at `most`.
    fn post_parts(&mut self, message: &Message, most: usize, route: fn() -> Route) {
        let Message { pe, envelope, data, .. } = *message;
        for buffer in parts(data, most) {
            self.target.matcher.post(pe, PostedReceive { envelope, buffer, route: route() });
        }
    }

    /// # Safety
    /// As for [`Network::send`].
    unsafe fn send_long(&mut self, pe: usize, envelope: Envelope, data: *mut [u8]) {
        // SAFETY: the caller vouches for the data.
        parts(data, SEGMENT)
            .for_each(|it| unsafe { self.target.rendezvous.push(pe, envelope, it) });
        // One call to the link may move a segment for longer than the timer has left.
        self.progress.alarm.stop();
        // It begins with the next wait, so that this PE's own notices are ahead of the data.
        self.target.sends_to_try.push((pe, envelope.channel));
    }

    /// Sends a message that fits in a packet.
    ///
    /// # Safety
    /// `data` must be host memory.
    unsafe fn send_short(&mut self, pe: usize, envelope: Envelope, data: *mut [u8]) {
        let began = Instant::now();
        self.reserve(pe, data.len());
        // SAFETY: the caller vouches for the data.
        unsafe { wire::write_message(&mut self.packet(pe, 0).words, envelope, data) };
        let number = self.flush(pe).packet;
        // A root that sends one broadcast after the other never waits, so it takes acknowledgements here.
        let is_due = !self.progress.has_waiter() && self.progress.alarm.is_due(|| began);
        if is_due {
            self.progress.alarm.stop();
        }
        if is_due || self.origin.endpoint(pe).is_window_full() {
            _ = (0..POLLS_IN_A_ROUND).all(|_| self.poll_while_waiting());
        }
        self.note_message(pe, began, Instant::now());
        // What stayed behind a full window would leave only when the progress thread next looks.
        self.wait(Some(pe), |worker| worker.origin.endpoint(pe).has_sent(number));
    }

    /// [`Self::send_short`] for a broadcast, whose message may wait for others to share its packet.
    unsafe fn send_or_hold_message(&mut self, pe: usize, envelope: Envelope, data: *mut [u8]) {
        let now = Instant::now();
        // SAFETY: the caller vouches for the data.
        unsafe {
            if self.origin.broadcasts.holds(envelope, now)
                && self.origin.has_room(pe, 2 * data.len())
            {
                wire::write_message(&mut self.packet(pe, 0).words, envelope, data);
                let deadline = self.origin.burst.note_held_message(now);
                self.progress.alarm.wake_by(deadline);
            } else {
                self.send_short(pe, envelope, data);
            }
        }
        self.origin.broadcasts.note(envelope, Instant::now());
    }
}

impl<M: NodeMemory> Network<M> {
    #[inline]
    fn protocol(&self, message: &Message) -> Protocol {
        let len = message.data.len();
        if message.is_one_way && len <= self.limits.fragment() / 4 {
            Protocol::SharedPacket
        } else if let Some(tag) = direct::tag(message, self.direct_tags).filter(|_| len <= SEGMENT)
        {
            Protocol::Direct(tag)
        } else if len < self.limits.bulk_from() {
            Protocol::Packets
        } else {
            Protocol::Rendezvous
        }
    }

    /// If so, its sender and its receiver must each hold a [`Waiter`](super::Waiter) until it is complete.
    #[inline]
    pub(crate) fn takes_rendezvous(&self, message: &Message) -> bool {
        message.data.len() >= self.limits.bulk_from()
            && matches!(self.protocol(message), Protocol::Rendezvous)
    }

    /// Adds what is not complete at once to `pending`. A complete send arrives even if the sender calls no more.
    ///
    /// # Safety
    /// The data must be host memory, which stays as it is until all of that [is complete](Self::is_sent).
    #[inline]
    pub(crate) unsafe fn send(&self, message: &Message, pending: &mut Vec<PendingSend>) {
        let (mut worker, Message { pe, envelope, data, .. }) = (self.worker(), *message);
        // SAFETY: the caller vouches for the data.
        unsafe {
            match self.protocol(message) {
                Protocol::SharedPacket => worker.send_or_hold_message(pe, envelope, data),
                Protocol::Packets => parts(data, self.limits.fragment())
                    .for_each(|part| worker.send_short(pe, envelope, part)),
                Protocol::Direct(tag) => worker.send_direct(message, tag, pending),
                Protocol::Rendezvous => {
                    worker.send_long(pe, envelope, data);
                    pending.push(PendingSend::new(message, None));
                }
            }
        }
    }

    /// Whether `send` is complete, or the notice that is in its way.
    pub(crate) fn is_sent(&self, send: &mut PendingSend) -> Result<bool, StrayMessage> {
        let Worker { target, outbox, .. } = &mut *self.worker();
        target.begin_sends(outbox);
        Ok(match &mut send.request {
            Some(request) => outbox.link.is_done(request),
            None => target.rendezvous.pending_sends(&mut *outbox.link, send.pe, send.channel)? == 0,
        })
    }

    /// Has the next message from that PE stored in the buffer.
    ///
    /// # Safety
    /// The buffer must be host memory, valid as long as the receive is [pending](Self::pending_receives).
    #[inline]
    pub(crate) unsafe fn post_receive(&self, message: &Message) {
        let mut worker = self.worker();
        match self.protocol(message) {
            Protocol::SharedPacket | Protocol::Packets => {
                worker.post_parts(message, self.limits.fragment(), || Route::Packet);
                worker.progress.note_presence();
            }
            // SAFETY: the caller vouches for the buffer.
            Protocol::Direct(tag) => unsafe { worker.post_direct(message, tag) },
            Protocol::Rendezvous => {
                worker.post_parts(message, SEGMENT, || Route::Rendezvous);
                worker.progress.alarm.stop();
                _ = worker.advance_receives(message.pe, message.envelope.channel);
            }
        }
    }

    /// How many parts of messages from `pe` are not complete, or the message that is in their way.
    pub(crate) fn pending_receives(&self, pe: usize, channel: u64) -> Result<usize, StrayMessage> {
        let mut worker = self.worker();
        let Worker { target, outbox, .. } = &mut *worker;
        target.begin_sends(outbox);
        worker.advance_receives(pe, channel)
    }

    /// See [`Matcher::untaken`](super::matcher::Matcher::untaken).
    pub(crate) fn untaken_message(&self) -> Option<String> {
        self.open_worker()?.target.matcher.untaken(self.node.placement.my_pe())
    }

    /// A message or notice from any PE that belongs to neither this call nor a later one.
    pub(crate) fn stray_message(&self, call: Envelope) -> Option<StrayMessage> {
        let target = &self.worker().target;
        let mut early = target.matcher.early().chain(target.rendezvous.early());
        early.find(|&StrayMessage { envelope, .. }| {
            envelope.channel == call.channel && envelope.number <= call.number && envelope != call
        })
    }
}
