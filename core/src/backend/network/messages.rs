//! The messages of collectives: sends and receives between host buffers.
//!
//! A short message is sent in packets, and the [`matcher`](super::matcher) finds its receive. A long one waits
//! for its receive, in a [`rendezvous`](super::rendezvous). Both ends know a message's length, and so split it alike.

use std::time::Instant;

use super::guard::WorkerGuard;
use super::link::parts;
use super::matcher::{PostedReceive, Route};
use super::rendezvous::SEGMENT;
use super::worker::Worker;
use super::{Network, NodeMemory, wire};

const POLLS_IN_A_ROUND: usize = 16;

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
        let is_due = !self.progress.has_waiter() && self.progress.alarm.stop_if_due();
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
    /// Whether a message of `len` bytes takes a rendezvous. Its sender and its receiver must then each hold a
    /// [`Waiter`](super::Waiter) until it is complete.
    pub(crate) fn is_long(&self, len: usize) -> bool {
        len >= self.limits.bulk_from()
    }

    /// Sends to any other world PE. A short message arrives even if the sender calls no more.
    ///
    /// # Safety
    /// `data` must be host memory. If it is long, it must stay as it is while the send is [pending](Self::pending_sends).
    pub(crate) unsafe fn send(&self, pe: usize, envelope: Envelope, data: *mut [u8]) {
        if !self.is_long(data.len()) {
            // SAFETY: the caller vouches for the data.
            let send = |part| unsafe { self.worker().send_short(pe, envelope, part) };
            return parts(data, self.limits.fragment()).for_each(send);
        }
        let Worker { target, progress, .. } = &mut *self.worker();
        // SAFETY: as above.
        parts(data, SEGMENT).for_each(|it| unsafe { target.rendezvous.push(pe, envelope, it) });
        // One call to the link may move a segment for longer than the timer has left.
        progress.alarm.stop();
        // It begins with the next wait, so that this PE's own notices are ahead of the data.
        target.sends_to_try.push((pe, envelope.channel));
    }

    /// [`Self::send`] for a PE that may leave its call without waiting for anything.
    pub(crate) unsafe fn send_one_way(&self, pe: usize, envelope: Envelope, data: *mut [u8]) {
        // SAFETY: the caller vouches for the data.
        unsafe {
            match data.len() <= self.limits.fragment() / 4 {
                true => self.worker().send_or_hold_message(pe, envelope, data),
                false => self.send(pe, envelope, data),
            }
        }
    }

    /// How many segments of long messages to `pe` are not complete, or the notice that is in their way.
    pub(crate) fn pending_sends(&self, pe: usize, channel: u64) -> Result<usize, StrayMessage> {
        let Worker { target, outbox, .. } = &mut *self.worker();
        target.begin_sends(outbox);
        target.rendezvous.pending_sends(&mut *outbox.link, pe, channel)
    }

    /// Has the next message from `pe` stored in `buffer`.
    ///
    /// # Safety
    /// `buffer` must be host memory, valid as long as the receive is [pending](Self::pending_receives).
    pub(crate) unsafe fn post_receive(&self, pe: usize, envelope: Envelope, buffer: *mut [u8]) {
        let (mut worker, is_long) = (self.worker(), self.is_long(buffer.len()));
        for buffer in parts(buffer, if is_long { SEGMENT } else { self.limits.fragment() }) {
            let route = if is_long { Route::Rendezvous } else { Route::Packet };
            worker.target.matcher.post(pe, PostedReceive { envelope, buffer, route });
        }
        if is_long {
            worker.progress.alarm.stop();
            _ = worker.advance_receives(pe, envelope.channel);
        } else {
            worker.progress.note_presence();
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
