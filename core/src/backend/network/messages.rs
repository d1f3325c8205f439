//! The messages of collectives: sends and receives between host buffers, matched in order for each sender
//! and channel.
//!
//! A message that finds its receive posted goes straight into that buffer. One that comes early is kept in
//! a copy. The target puts off early bulk data for a moment instead (`target.rs`).

use std::collections::VecDeque;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::endpoint::BulkBuffer;
use super::wire::{self, Bulk};
use super::worker::Worker;
use super::{Network, NodeMemory};

const POLLS_IN_A_ROUND: usize = 16;

/// Up to so many senders and channels keep their empty queues, which spares the next message an allocation.
const KEPT_QUEUES: usize = 64;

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

struct PostedReceive(Envelope, *mut [u8]);

// SAFETY: whoever posts a receive lends its buffer to any thread, until it is complete.
unsafe impl Send for PostedReceive {}

/// What is unmatched of one sender and channel. Both queues have entries only if the first two differ.
#[derive(Default)]
struct MatchQueues {
    posted: VecDeque<PostedReceive>,
    early: VecDeque<(Envelope, Vec<u8>)>,
}

#[derive(Default)]
pub(super) struct Matcher {
    /// By channel and sender.
    queues: FxHashMap<(u64, usize), MatchQueues>,
    /// The early messages in all of them.
    early: usize,
}

impl Matcher {
    fn with_queues(&mut self, from: usize, channel: u64, change: impl FnOnce(&mut MatchQueues)) {
        let queues = self.queues.entry((channel, from)).or_default();
        self.early -= queues.early.len();
        change(queues);
        self.early += queues.early.len();
        if queues.posted.is_empty() && queues.early.is_empty() && self.queues.len() > KEPT_QUEUES {
            self.queues.remove(&(channel, from));
        }
    }

    /// The buffer that waits for the next message of `from`, if that has this envelope and length.
    pub(super) fn buffer_for(
        &self,
        from: usize,
        envelope: Envelope,
        len: usize,
    ) -> Option<*mut u8> {
        let queues = self.queues.get(&(envelope.channel, from)).filter(|it| it.early.is_empty())?;
        let PostedReceive(wanted, buffer) = queues.posted.front()?;
        (*wanted == envelope && buffer.len() == len).then(|| buffer.cast())
    }

    /// Ends the receive whose buffer [`Self::buffer_for`] has given.
    pub(super) fn complete(&mut self, from: usize, channel: u64) {
        self.with_queues(from, channel, |queues| _ = queues.posted.pop_front());
    }

    pub(super) fn deliver(
        &mut self,
        from: usize,
        envelope: Envelope,
        data: impl AsRef<[u8]> + Into<Vec<u8>>,
    ) {
        let bytes = data.as_ref();
        if let Some(buffer) = self.buffer_for(from, envelope, bytes.len()) {
            // SAFETY: the buffer is lent, and as long.
            unsafe { buffer.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            return self.complete(from, envelope.channel);
        }
        self.with_queues(from, envelope.channel, |it| it.early.push_back((envelope, data.into())));
    }

    /// # Safety
    /// As for [`Network::post_receive`].
    unsafe fn post(&mut self, from: usize, envelope: Envelope, buffer: *mut [u8]) {
        self.with_queues(from, envelope.channel, |MatchQueues { posted, early }| {
            let fits = |(sent, data): &mut (Envelope, Vec<u8>)| {
                posted.is_empty() && *sent == envelope && data.len() == buffer.len()
            };
            match early.pop_front_if(fits) {
                // SAFETY: the caller vouches for the buffer, which is as long.
                Some((_, data)) => unsafe {
                    buffer.cast::<u8>().copy_from(data.as_ptr(), data.len())
                },
                None => posted.push_back(PostedReceive(envelope, buffer)),
            }
        });
    }

    /// The first early message of each sender and channel.
    fn early(&self) -> impl Iterator<Item = StrayMessage> {
        let queues = (self.early > 0).then_some(&self.queues).into_iter().flatten();
        queues.filter_map(|(&(_, from), it)| {
            Some(StrayMessage { from, envelope: it.early.front()?.0 })
        })
    }

    /// What to report if a message is left, once world PE `me` has made its last call.
    pub(super) fn untaken(&self, me: usize) -> Option<String> {
        let from = self.early().next()?.from;
        Some(format!(
            "collectives do not match: PE {from} has sent a broadcast that PE {me} never took"
        ))
    }
}

impl<M: NodeMemory> Network<M> {
    /// The longest of the messages that are best to carry `len` bytes: several packets, or bulk data.
    pub(crate) fn message_len(&self, len: usize) -> usize {
        if len < self.limits.bulk_from() { self.limits.fragment() } else { usize::MAX }
    }

    /// Whether a message of `len` bytes is too long for a packet.
    pub(crate) fn is_bulk(&self, len: usize) -> bool {
        len > self.limits.fragment()
    }

    /// Sends to any other world PE. It does not wait for the receive, and arrives even if the sender calls
    /// no more. Says whether the link still uses `data`.
    ///
    /// # Safety
    /// `data` must be host memory. If it is still used, it must stay as it is until [`Self::await_sends`].
    pub(crate) unsafe fn send(&self, pe: usize, envelope: Envelope, data: *mut [u8]) -> bool {
        let (mut worker, began) = (self.worker(), Instant::now());
        let is_lent = self.is_bulk(data.len());
        if is_lent {
            worker.send_bulk(pe, 0, Bulk::Message(envelope), BulkBuffer::Put(data));
        } else {
            worker = worker.reserve(pe, data.len());
            // SAFETY: the caller vouches for the data.
            unsafe { wire::write_message(&mut worker.packet(pe, 0).words, envelope, data) };
            worker.flush(pe);
        }
        // A root that sends one broadcast after the other never waits, so it takes acknowledgements here.
        let is_due = !worker.progress.has_waiter() && worker.progress.alarm.stop_if_due();
        if is_due || worker.origin.endpoint(pe).is_half_full() {
            _ = (0..POLLS_IN_A_ROUND).all(|_| worker.poll_while_waiting());
        }
        worker.note_call(pe, began, Instant::now());
        // What stayed behind a full window would leave only when the progress thread next looks.
        let number = worker.origin.endpoint(pe).end().packet;
        worker.wait(Some(pe), |worker| worker.origin.endpoint(pe).has_sent(number));
        is_lent
    }

    /// Waits until the link is done with what has been sent to `pe`.
    pub(crate) fn await_sends(&self, pe: usize) {
        self.worker().await_release(pe);
    }

    /// Has the next message from `pe` stored in `buffer`.
    ///
    /// # Safety
    /// `buffer` must be host memory, valid as long as the receive is [pending](Self::pending_receives).
    pub(crate) unsafe fn post_receive(&self, pe: usize, envelope: Envelope, buffer: *mut [u8]) {
        let Worker { target, outbox, .. } = &mut *self.worker();
        // SAFETY: the caller vouches for the buffer.
        unsafe { target.messages.post(pe, envelope, buffer) };
        target.resume(&self.node, outbox, pe);
    }

    /// How many receives from `pe` are not complete, or the message that is in their way.
    pub(crate) fn pending_receives(&self, pe: usize, channel: u64) -> Result<usize, StrayMessage> {
        let worker = self.worker();
        let Some(queues) = worker.target.messages.queues.get(&(channel, pe)) else { return Ok(0) };
        match queues.early.front().filter(|_| !queues.posted.is_empty()) {
            Some(&(envelope, _)) => Err(StrayMessage { from: pe, envelope }),
            None => Ok(queues.posted.len()),
        }
    }

    /// See [`Matcher::untaken`].
    pub(crate) fn untaken_message(&self) -> Option<String> {
        self.open_worker()?.target.messages.untaken(self.node.placement.my_pe())
    }

    /// A message from any PE that belongs to neither this call nor a later one.
    pub(crate) fn stray_message(&self, call: Envelope) -> Option<StrayMessage> {
        self.worker().target.messages.early().find(|&StrayMessage { envelope, .. }| {
            envelope.channel == call.channel && envelope.number <= call.number && envelope != call
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: Envelope = Envelope { channel: 7, number: 1, tag: 9 };

    #[test]
    fn messages_fill_receives_in_order_whichever_comes_first() {
        let (mut matcher, mut buffers) = (Matcher::default(), [[0_u8; 2]; 3]);
        matcher.deliver(4, CALL, [1, 1]);
        // SAFETY: the buffers outlive the matcher's use of them.
        buffers.iter_mut().for_each(|buffer| unsafe { matcher.post(4, CALL, &raw mut buffer[..]) });
        matcher.deliver(4, CALL, [2, 2]);
        matcher.deliver(4, CALL, [3, 3]);
        assert!(buffers == [[1; 2], [2; 2], [3; 2]] && matcher.early == 0);
        assert!(matcher.queues.values().all(|it| it.posted.is_empty() && it.early.is_empty()));
    }

    #[test]
    fn a_message_of_another_call_or_length_fills_nothing() {
        for (envelope, len) in
            [(Envelope { tag: 8, ..CALL }, 2), (Envelope { number: 0, ..CALL }, 2), (CALL, 3)]
        {
            let (mut matcher, mut buffer) = (Matcher::default(), [0_u8; 2]);
            // SAFETY: the buffer outlives the matcher's use of it.
            unsafe { matcher.post(4, CALL, &raw mut buffer[..]) };
            matcher.deliver(4, envelope, vec![1; len]);
            matcher.deliver(4, CALL, [2, 2]);
            assert_eq!(Vec::from_iter(matcher.early()), [StrayMessage { from: 4, envelope }]);
            assert_eq!(buffer, [0; 2]);
        }
    }
}
