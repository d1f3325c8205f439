//! Matches the messages of collectives with their receives, in order for each sender and channel.
//!
//! A short message that finds its receive first in line goes straight into that buffer. One that comes early is kept
//! in a copy. A long one never comes early: see [`super::rendezvous`].

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::link::{Link, LinkRequest};
use super::{Envelope, StrayMessage};

/// Up to so many senders and channels keep their empty queues, which spares the next message an allocation.
const KEPT_QUEUES: usize = 64;

pub(super) struct PostedReceive {
    pub(super) envelope: Envelope,
    pub(super) buffer: *mut [u8],
    pub(super) route: Route,
}

// SAFETY: whoever posts a receive lends its buffer to any thread, until it is complete.
unsafe impl Send for PostedReceive {}

/// How a receive is filled.
pub(super) enum Route {
    Packet,
    /// By a rendezvous that has yet to begin.
    Rendezvous,
    /// By the link, under the tag with this number, once the link has been given the buffer.
    Announced(u16),
    Link(u16, LinkRequest),
}

/// What is unmatched of one sender and channel.
#[derive(Default)]
pub(super) struct MatchQueues {
    pub(super) posted: VecDeque<PostedReceive>,
    early: VecDeque<(Envelope, Vec<u8>)>,
}

impl PostedReceive {
    /// Stores a short message, if it is the one that is wanted.
    fn take(&self, envelope: Envelope, data: &[u8]) -> bool {
        let fits = matches!(self.route, Route::Packet)
            && (self.envelope, self.buffer.len()) == (envelope, data.len());
        if fits {
            // SAFETY: the buffer is lent, and as long.
            unsafe { self.buffer.cast::<u8>().copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        }
        fits
    }
}

impl MatchQueues {
    /// Ends the receives at the front that are complete, and gives back the numbers of their tags.
    pub(super) fn retire(&mut self, link: &mut dyn Link, mut release: impl FnMut(u16)) {
        loop {
            self.take_early();
            let Some(PostedReceive { route: Route::Link(number, request), .. }) =
                self.posted.front_mut()
            else {
                return;
            };
            if !link.is_done(request) {
                return;
            }
            release(*number);
            self.posted.pop_front();
        }
    }

    fn take_early(&mut self) {
        while let Some((envelope, data)) = self.early.front()
            && self.posted.pop_front_if(|receive| receive.take(*envelope, data)).is_some()
        {
            self.early.pop_front();
        }
    }

    /// The envelope of a message that is in the way of the first receive.
    pub(super) fn obstacle(&self) -> Option<Envelope> {
        let is_short = matches!(self.posted.front()?.route, Route::Packet);
        Some(self.early.front().filter(|_| is_short)?.0)
    }
}

#[derive(Default)]
pub(super) struct Matcher {
    /// By channel and sender.
    queues: FxHashMap<(u64, usize), MatchQueues>,
    /// The early messages in all of them.
    early: usize,
}

impl Matcher {
    #[inline]
    pub(super) fn with_queues<T>(
        &mut self,
        from: usize,
        channel: u64,
        change: impl FnOnce(&mut MatchQueues) -> T,
    ) -> T {
        let queues = self.queues.entry((channel, from)).or_default();
        self.early -= queues.early.len();
        let result = change(queues);
        self.early += queues.early.len();
        if queues.posted.is_empty() && queues.early.is_empty() && self.queues.len() > KEPT_QUEUES {
            self.queues.remove(&(channel, from));
        }
        result
    }

    pub(super) fn deliver(&mut self, from: usize, envelope: Envelope, data: &[u8]) {
        self.with_queues(from, envelope.channel, |MatchQueues { posted, early }| {
            if !early.is_empty() || posted.pop_front_if(|it| it.take(envelope, data)).is_none() {
                early.push_back((envelope, data.to_vec()));
            }
        });
    }

    pub(super) fn post(&mut self, from: usize, receive: PostedReceive) {
        self.with_queues(from, receive.envelope.channel, |queues| {
            queues.posted.push_back(receive);
            queues.take_early();
        });
    }

    pub(super) fn early_count(&self) -> usize {
        self.early
    }

    /// The first early message of each sender and channel.
    pub(super) fn early(&self) -> impl Iterator<Item = StrayMessage> {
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

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: Envelope = Envelope { channel: 7, number: 1, tag: 9 };

    fn receive(buffer: &mut [u8]) -> PostedReceive {
        PostedReceive { envelope: CALL, buffer, route: Route::Packet }
    }

    #[test]
    fn messages_fill_receives_in_order_whichever_comes_first() {
        let (mut matcher, mut buffers) = (Matcher::default(), [[0_u8; 2]; 3]);
        matcher.deliver(4, CALL, &[1, 1]);
        buffers.iter_mut().for_each(|buffer| matcher.post(4, receive(buffer)));
        matcher.deliver(4, CALL, &[2, 2]);
        matcher.deliver(4, CALL, &[3, 3]);
        assert!(buffers == [[1; 2], [2; 2], [3; 2]] && matcher.early == 0);
        assert!(matcher.queues.values().all(|it| it.posted.is_empty() && it.early.is_empty()));
    }

    #[test]
    fn a_message_of_another_call_or_length_fills_nothing() {
        for (envelope, len) in
            [(Envelope { tag: 8, ..CALL }, 2), (Envelope { number: 0, ..CALL }, 2), (CALL, 3)]
        {
            let (mut matcher, mut buffer) = (Matcher::default(), [0_u8; 2]);
            matcher.post(4, receive(&mut buffer));
            matcher.deliver(4, envelope, &vec![1; len]);
            matcher.deliver(4, CALL, &[2, 2]);
            assert_eq!(Vec::from_iter(matcher.early()), [StrayMessage { from: 4, envelope }]);
            assert_eq!(matcher.with_queues(4, CALL.channel, |it| it.obstacle()), Some(envelope));
            assert_eq!(buffer, [0; 2]);
        }
    }

    #[test]
    fn a_short_message_that_overtakes_a_long_one_waits_for_it() {
        let (mut matcher, mut long, mut short) = (Matcher::default(), [0_u8; 2], [0_u8; 2]);
        matcher.post(4, PostedReceive { route: Route::Rendezvous, ..receive(&mut long) });
        matcher.post(4, receive(&mut short));
        matcher.deliver(4, CALL, &[1, 1]);
        matcher.with_queues(4, CALL.channel, |queues| {
            assert_eq!((queues.posted.len(), queues.obstacle()), (2, None));
            queues.posted.pop_front();
            queues.take_early();
        });
        assert_eq!((long, short, matcher.early), ([0; 2], [1; 2], 0));
    }
}
