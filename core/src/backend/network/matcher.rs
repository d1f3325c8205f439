//! Matches the messages of collectives with their receives, in order for each sender and channel.
//!
//! A short message that finds its receive first in line goes straight into that buffer. One that comes early is kept
//! in a copy. A long one never comes early: see [`super::rendezvous`]. A [direct](super::direct) one is the link's to
//! match, and only its envelope comes here, in its place among the short ones.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::link::{Link, LinkRequest};
use super::{Envelope, StrayMessage};
use crate::memory::copy;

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
    /// By the link, with no rendezvous.
    Direct(LinkRequest),
}

/// What is unmatched of one sender and channel.
#[derive(Default)]
pub(super) struct MatchQueues {
    /// The direct receives that are complete, but whose envelopes have yet to come.
    unconfirmed: VecDeque<Envelope>,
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
            unsafe { copy::bytes(self.buffer.cast(), data.as_ptr(), data.len()) };
        }
        fits
    }
}

impl MatchQueues {
    /// Ends the receives at the front that are complete, and gives back the numbers of their tags.
    pub(super) fn retire(&mut self, link: &mut dyn Link, mut release: impl FnMut(u16)) {
        loop {
            self.take_early();
            let is_done = |receive: &mut PostedReceive| match &mut receive.route {
                Route::Link(_, request) | Route::Direct(request) => link.is_done(request),
                Route::Packet | Route::Rendezvous | Route::Announced(_) => false,
            };
            match self.posted.pop_front_if(is_done) {
                Some(PostedReceive { route: Route::Link(number, _), .. }) => release(number),
                Some(direct) => self.unconfirmed.push_back(direct.envelope),
                None => return,
            }
        }
    }

    /// Takes a short message, if it is the one that is wanted next.
    fn take(&mut self, envelope: Envelope, data: &[u8]) -> bool {
        match self.unconfirmed.is_empty() {
            true => self.posted.pop_front_if(|receive| receive.take(envelope, data)).is_some(),
            false => {
                self.unconfirmed.pop_front_if(|it| *it == envelope && data.is_empty()).is_some()
            }
        }
    }

    fn take_early(&mut self) {
        while let Some((envelope, data)) = self.early.pop_front() {
            if !self.take(envelope, &data) {
                return self.early.push_front((envelope, data));
            }
        }
    }

    /// The envelope of a message that is in the way of the first receive.
    pub(super) fn obstacle(&self) -> Option<Envelope> {
        let (&(envelope, _), receive) = (self.early.front()?, self.posted.front()?);
        let may_be_for_later = match receive.route {
            Route::Packet => false,
            Route::Direct(_) => receive.envelope == envelope,
            Route::Rendezvous | Route::Announced(_) | Route::Link(..) => true,
        };
        (!may_be_for_later || !self.unconfirmed.is_empty()).then_some(envelope)
    }

    /// Ends the direct receives at the front for which `is_done`. Says whether no more than `left` others remain,
    /// unless there is more to look into.
    #[inline]
    pub(super) fn retire_direct(
        &mut self,
        left: usize,
        mut is_done: impl FnMut(&mut LinkRequest) -> bool,
    ) -> Option<bool> {
        while self.early.is_empty() && self.posted.len() > left {
            let PostedReceive { route: Route::Direct(request), envelope, .. } = &mut self.posted[0]
            else {
                return None;
            };
            if !is_done(request) {
                return Some(false);
            }
            self.unconfirmed.push_back(*envelope);
            self.posted.pop_front();
        }
        self.early.is_empty().then_some(true)
    }

    fn is_empty(&self) -> bool {
        self.unconfirmed.is_empty() && self.posted.is_empty() && self.early.is_empty()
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
        if queues.is_empty() && self.queues.len() > KEPT_QUEUES {
            self.queues.remove(&(channel, from));
        }
        result
    }

    pub(super) fn deliver(&mut self, from: usize, envelope: Envelope, data: &[u8]) {
        self.with_queues(from, envelope.channel, |queues| {
            if !queues.early.is_empty() || !queues.take(envelope, data) {
                queues.early.push_back((envelope, data.to_vec()));
            }
        });
    }

    /// Says whether an early message of that sender and channel is left.
    pub(super) fn post(&mut self, from: usize, receive: PostedReceive) -> bool {
        self.with_queues(from, receive.envelope.channel, |queues| {
            queues.posted.push_back(receive);
            queues.take_early();
            !queues.early.is_empty()
        })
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
        buffers.iter_mut().for_each(|buffer| _ = matcher.post(4, receive(buffer)));
        matcher.deliver(4, CALL, &[2, 2]);
        matcher.deliver(4, CALL, &[3, 3]);
        assert!(buffers == [[1; 2], [2; 2], [3; 2]] && matcher.early == 0);
        assert!(matcher.queues.values().all(MatchQueues::is_empty));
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
    fn an_envelope_confirms_a_direct_receive_later_or_is_in_the_way_of_the_next() {
        let other = Envelope { tag: 8, ..CALL };
        for (envelope, obstacle, wanted) in [(CALL, None, [1; 2]), (other, Some(other), [0; 2])] {
            let (mut matcher, mut short) = (Matcher::default(), [0_u8; 2]);
            let route = Route::Direct(LinkRequest::default());
            matcher.post(4, PostedReceive { route, ..receive(&mut []) });
            let mut retire = |is_done| {
                matcher.with_queues(4, CALL.channel, |it| it.retire_direct(0, |_| is_done))
            };
            assert_eq!([retire(false), retire(true)], [Some(false), Some(true)]);
            matcher.post(4, receive(&mut short));
            matcher.deliver(4, envelope, &[]);
            matcher.deliver(4, CALL, &[1, 1]);
            assert_eq!(
                (matcher.with_queues(4, CALL.channel, |it| it.obstacle()), short),
                (obstacle, wanted)
            );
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
