//! The messages of collectives that the link matches by itself, and so moves with no copy and no notice before them.
//!
//! The link's tag holds the receiver's port for the team, which keeps teams apart, and some bits of a digest of the call.
//! Those bits keep a receive from taking the message of another call, but cannot report one. So the whole envelope
//! follows as an empty message in the next packet to that PE. The [`matcher`](super::matcher) compares it with the
//! receives that are past.

use std::time::{Duration, Instant};

use super::guard::WorkerGuard;
use super::link::{Direction, LinkRequest, Tag, bytes, parts};
use super::matcher::{PostedReceive, Route};
use super::outbox::Outbox;
use super::worker::Worker;
use super::{Envelope, FlowLimits, Message, Network, NodeMemory, PendingSend, wire};
use crate::base::mix;

/// A message to a port beyond these is not direct.
const PORTS: u32 = 4096;

/// How long an envelope waits for a packet to share. Only a job that has gone wrong needs it.
const ENVELOPES_HELD: Duration = Duration::from_millis(20);

/// A spin looks for a packet so many times, and before each it tests its request so many times.
const POLLS_IN_A_SPIN: usize = 12;
const TESTS_TO_A_POLL: usize = 4;

/// One of a link's so many `tags` for `message`, unless they are too few.
#[inline]
pub(super) fn tag(message: &Message, tags: u32) -> Option<Tag> {
    let Message { envelope: Envelope { channel, number, tag }, port, unchecked, data, .. } =
        *message;
    let (port, digests) = (u32::from(port), tags / PORTS);
    (port < PORTS && digests > 0).then(|| {
        let digest = mix(mix(channel ^ unchecked, tag), data.len() as u64) >> u32::BITS;
        Tag::Direct((digest.wrapping_add(number) % u64::from(digests)) as u32 * PORTS + port)
    })
}

/// The link's messages for `data`. So short a one needs no handshake over TCP, and a few of those are faster than one
/// that does.
fn direct_parts(limits: FlowLimits, data: *mut [u8]) -> impl Iterator<Item = *mut [u8]> {
    parts(data, if data.len() < limits.bulk_from() { limits.packet } else { data.len() })
}

impl<M: NodeMemory> WorkerGuard<'_, M> {
    /// # Safety
    /// As for [`Network::send`].
    #[inline]
    pub(super) unsafe fn send_direct(
        &mut self,
        message: &Message,
        tag: Tag,
        pending: &mut Vec<PendingSend>,
    ) {
        let (Message { pe, envelope, data, .. }, limits) = (*message, self.network.limits);
        for part in direct_parts(limits, data) {
            // SAFETY: the caller vouches for the data.
            let mut request = unsafe { self.outbox.link.begin(pe, Direction::Send(tag), part) };
            // Until this PE has posted its own receive, the link must not read the handshake for a long one. Its answer
            // would then queue behind this data.
            if part.len() > limits.packet || !self.outbox.link.is_done(&mut request) {
                pending.push(PendingSend::new(message, Some(request)));
            }
            self.reserve(pe, 0);
            // SAFETY: the message is empty.
            unsafe { wire::write_message(&mut self.packet(pe, 0).words, envelope, bytes(&(), 0)) };
        }
        let now = Instant::now();
        self.origin.envelopes_due.get_or_insert_with(|| now + ENVELOPES_HELD);
        self.outbox.with_doorbell(|doorbell| doorbell.ring_for_message(pe, now));
        if message.is_one_way {
            self.keep_thread_asleep(now, data.len());
        }
    }

    /// # Safety
    /// As for [`Network::post_receive`].
    #[inline]
    pub(super) unsafe fn post_direct(&mut self, message: &Message, tag: Tag) {
        let (Message { pe, envelope, data, .. }, mut is_late) = (*message, false);
        for buffer in direct_parts(self.network.limits, data) {
            // SAFETY: the caller vouches for the buffer.
            let route = Route::Direct(unsafe {
                self.outbox.link.begin(pe, Direction::Receive(tag), buffer)
            });
            is_late = self.target.matcher.post(pe, PostedReceive { envelope, buffer, route });
        }
        let now = Instant::now();
        // A sender whose envelope is here may have gone to sleep while the link waited for this receive.
        if is_late {
            self.outbox.with_doorbell(|doorbell| doorbell.ring_for_message(pe, now));
        }
        self.keep_thread_asleep(now, data.len());
    }
}

impl<M: NodeMemory> Network<M> {
    /// Polls for a moment if `send` is direct, and says whether it is then known to be complete.
    pub(crate) fn spin_for_send(&self, send: &mut PendingSend) -> bool {
        send.request
            .as_mut()
            .is_some_and(|request| self.spin(|it| Some(test(&mut it.outbox, request))))
    }

    /// Likewise for all receives from `pe` but the last `left`.
    #[inline]
    pub(crate) fn spin_for_receives(&self, pe: usize, channel: u64, left: usize) -> bool {
        self.direct_tags > 0
            && self.spin(|Worker { target, outbox, .. }| {
                target.matcher.with_queues(pe, channel, |it| {
                    it.retire_direct(left, |request| test(outbox, request))
                })
            })
    }

    /// Spares a short wait the hand-over from and to the progress thread. It gives up once there is anything else to
    /// do, or `is_done` cannot tell.
    #[inline]
    fn spin(&self, mut is_done: impl FnMut(&mut Worker<M>) -> Option<bool>) -> bool {
        let worker = &mut *self.worker();
        if !worker.may_spin() || self.node.spin.is_oversubscribed() {
            return false;
        }
        worker.origin.end_burst(&mut worker.outbox);
        worker.outbox.send_urgent_acks();
        for _ in 0..POLLS_IN_A_SPIN {
            match is_done(worker) {
                Some(false) if !worker.poll() && !self.is_contended() => {}
                seen => return seen == Some(true),
            }
        }
        false
    }
}

#[inline]
fn test(outbox: &mut Outbox, request: &mut LinkRequest) -> bool {
    (0..TESTS_TO_A_POLL).any(|_| outbox.link.is_done(request))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_share_no_tag_and_calls_in_a_row_have_different_ones() {
        const TAGS: u32 = 7 * PORTS - 1;
        let tag = |port, tags, number| {
            let (envelope, data) = (Envelope { channel: 3, number, tag: 5 }, bytes(&(), 0));
            tag(&Message { pe: 1, envelope, port, unchecked: 0, data, is_one_way: false }, tags)
        };
        let mut seen = std::collections::HashSet::new();
        for (port, number) in (0..PORTS as u16).flat_map(|port| (0..6).map(move |it| (port, it))) {
            assert!(
                matches!(tag(port, TAGS, number), Some(Tag::Direct(it)) if it < TAGS && seen.insert(it))
            );
        }
        assert!(tag(PORTS as u16, TAGS, 0).is_none() && tag(0, 0, 0).is_none());
    }
}
