//! The long messages of collectives, which the link moves from buffer to buffer.
//!
//! The receiver begins. It tells the sender that it is *ready*, under a tag of its own choice. The sender compares the
//! envelope and the length, and sends. So a link keeps no long message for a PE that is late.
//!
//! A link may have a handshake of its own. Where two PEs exchange long messages, each then begins its send before its
//! receive. The handshake for the one would otherwise queue behind the data of the other, and they would go in turn.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::link::{Direction, Link, LinkRequest, Tag};
use super::matcher::{MatchQueues, Route};
use super::{Envelope, StrayMessage};

/// The most bytes in one of the link's messages. A longer message is a series of such segments.
pub(super) const SEGMENT: usize = 4 << 20;

/// The most segments under way for one sender and channel, which bounds what a link pins.
const SEGMENTS_AT_ONCE: usize = 2;

/// A receiver's notice that the link waits for a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ready {
    pub(super) envelope: Envelope,
    pub(super) len: usize,
    /// That of the link's tag.
    pub(super) number: u16,
}

/// The segments for one receiver and channel. The first that waits begins once the first notice matches it.
#[derive(Default)]
struct SendQueues {
    waiting: VecDeque<(Envelope, *mut [u8])>,
    ready: VecDeque<Ready>,
    moving: VecDeque<LinkRequest>,
    has_begun: bool,
}

// SAFETY: whoever sends lends its buffer to any thread, until the send is complete.
unsafe impl Send for SendQueues {}

#[derive(Default)]
pub(super) struct Rendezvous {
    /// By channel and receiver.
    sends: FxHashMap<(u64, usize), SendQueues>,
    /// The senders and numbers of the link's receives.
    tags: FxHashSet<(usize, u16)>,
}

/// Gives the link the receives from `pe` that have been announced.
pub(super) fn begin_receives(link: &mut dyn Link, pe: usize, queues: &mut MatchQueues) {
    for receive in queues.posted.iter_mut().take(SEGMENTS_AT_ONCE) {
        if let Route::Announced(number) = receive.route {
            let way = Direction::Receive(Tag::Message(number));
            // SAFETY: the buffer is lent until the receive is retired.
            receive.route = Route::Link(number, unsafe { link.begin(pe, way, receive.buffer) });
        }
    }
}

impl Rendezvous {
    /// Ends the receives from `pe` that are complete, and begins the next. Gives what to tell that PE.
    pub(super) fn advance_receives(
        &mut self,
        link: &mut dyn Link,
        pe: usize,
        queues: &mut MatchQueues,
    ) -> Vec<Ready> {
        queues.retire(link, |number| _ = self.tags.remove(&(pe, number)));
        let next = queues.posted.iter_mut().take(SEGMENTS_AT_ONCE);
        let notices = next.filter(|receive| matches!(receive.route, Route::Rendezvous)).map_while(
            |receive| {
                let number = (0..Tag::MESSAGES).find(|&number| self.tags.insert((pe, number)))?;
                receive.route = Route::Announced(number);
                Some(Ready { envelope: receive.envelope, len: receive.buffer.len(), number })
            },
        );
        let notices = Vec::from_iter(notices);
        if let Some(Ready { envelope, .. }) = notices.first() {
            let sends = self.sends.get(&(envelope.channel, pe));
            if link.direct_tags() == 0
                || sends.is_none_or(|it| it.has_begun || it.waiting.is_empty())
            {
                begin_receives(link, pe, queues);
            }
        }
        notices
    }

    /// Queues a segment for `pe`.
    ///
    /// # Safety
    /// `data` must be host memory, valid as long as the send is [pending](Self::pending_sends).
    pub(super) unsafe fn push(&mut self, pe: usize, envelope: Envelope, data: *mut [u8]) {
        self.sends.entry((envelope.channel, pe)).or_default().waiting.push_back((envelope, data));
    }

    pub(super) fn note_ready(&mut self, from: usize, ready: Ready) {
        self.sends.entry((ready.envelope.channel, from)).or_default().ready.push_back(ready);
    }

    /// Sends the segments that `pe` is ready for, and says whether there were any.
    pub(super) fn begin_sends(&mut self, link: &mut dyn Link, pe: usize, channel: u64) -> bool {
        let Some(SendQueues { waiting, ready, moving, has_begun }) =
            self.sends.get_mut(&(channel, pe))
        else {
            return false;
        };
        let before = moving.len();
        while let Some(&(envelope, data)) = waiting.front()
            && let Some(Ready { number, .. }) =
                ready.pop_front_if(|it| (it.envelope, it.len) == (envelope, data.len()))
        {
            waiting.pop_front();
            *has_begun = true;
            // SAFETY: the caller of `push` vouches for the data.
            moving
                .push_back(unsafe { link.begin(pe, Direction::Send(Tag::Message(number)), data) });
        }
        moving.len() > before
    }

    /// How many segments for `pe` are not complete, or the notice that is in their way.
    pub(super) fn pending_sends(
        &mut self,
        link: &mut dyn Link,
        pe: usize,
        channel: u64,
    ) -> Result<usize, StrayMessage> {
        let Some(SendQueues { waiting, ready, moving, .. }) = self.sends.get_mut(&(channel, pe))
        else {
            return Ok(0);
        };
        if let Some(&Ready { envelope, .. }) = ready.front().filter(|_| !waiting.is_empty()) {
            return Err(StrayMessage { from: pe, envelope });
        }
        while moving.pop_front_if(|request| link.is_done(request)).is_some() {}
        let pending = waiting.len() + moving.len();
        if pending + ready.len() == 0 {
            self.sends.remove(&(channel, pe));
        }
        Ok(pending)
    }

    /// The first notice of each receiver and channel that has found no send.
    pub(super) fn early(&self) -> impl Iterator<Item = StrayMessage> {
        self.sends.iter().filter_map(|(&(_, from), it)| {
            Some(StrayMessage { from, envelope: it.ready.front()?.envelope })
        })
    }
}
