//! The packets on their way from this PE to one other, in order.
//!
//! A packet is open while records join it, then sealed, then sent once the window has room, and
//! retired by the target's receipt. Packets are numbered from 1.

use std::collections::VecDeque;

use super::outbox::Outbox;
use super::pieces::Side;
use super::port::{Flow, Tag};
use super::wire::{Content, WORD, Words, words_for};
use crate::job::Node;
use crate::memory::Action;

/// What the smallest packet counts for: about what MPI spends on keeping one.
const LEAST_COST: usize = 256;

/// What a program's bulk data counts for: about what MPI sends before the target asks for it.
const BULK_COST: usize = 64 << 10;

/// The origin's end of bulk data.
pub(super) enum Cargo {
    Put(*mut u8, usize),
    Get(*mut u8, usize),
    Message(Vec<u8>),
}

// SAFETY: whoever issues an operation lends its buffer to any thread, until it is complete.
unsafe impl Send for Cargo {}

#[derive(Default)]
pub(super) struct Packet {
    pub(super) words: Words,
    /// The bits of the lanes that have operations in it.
    pub(super) lanes: u64,
    /// Where the answer's data goes, and the words of that.
    sinks: Vec<Side>,
    answer: usize,
    cargo: Option<Cargo>,
    flow: Option<Flow>,
    urgent: bool,
    cost: usize,
}

impl Packet {
    /// Has the next part of the answer stored in `sink`.
    #[inline]
    pub(super) fn expect(&mut self, sink: Side) {
        self.answer += words_for(sink.len);
        self.sinks.push(sink);
    }

    /// Its bytes, there and back.
    #[inline]
    fn weight(&self) -> usize {
        (self.words.len() + self.answer) * WORD
    }

    fn has_flowed(&mut self) -> bool {
        self.flow.as_mut().map_or(self.cargo.is_none(), Flow::is_done)
    }
}

pub(super) struct Link {
    pe: usize,
    /// The cost that may be sent and not yet retired.
    window: usize,
    open: Option<Packet>,
    /// The first `sent` of them are on their way.
    sealed: VecDeque<Packet>,
    sent: usize,
    in_flight: usize,
    /// The cost of those that wait for the window.
    pub(super) backlog: usize,
    /// The cost sealed since the last urgent packet, and that packet's number.
    unhurried: (usize, u64),
    applied: u64,
    retired: u64,
}

impl Link {
    pub(super) fn new(pe: usize, window: usize) -> Self {
        let (open, sealed, unhurried) = Default::default();
        let (sent, in_flight, backlog, applied, retired) = Default::default();
        Self { pe, window, open, sealed, sent, in_flight, backlog, unhurried, applied, retired }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.open.is_none() && self.sealed.is_empty()
    }

    /// The number of the newest packet.
    #[inline]
    pub(super) fn newest(&self) -> u64 {
        self.retired + (self.sealed.len() + usize::from(self.open.is_some())) as u64
    }

    /// The number of the newest packet, not yet retired, that has operations of one of `lanes`.
    pub(super) fn newest_of(&self, lanes: u64) -> Option<u64> {
        let newest_first = self.open.iter().chain(self.sealed.iter().rev());
        let back = newest_first.map(|packet| packet.lanes).position(|bits| bits & lanes != 0)?;
        Some(self.newest() - back as u64)
    }

    pub(super) fn has_retired(&self, number: u64) -> bool {
        self.retired >= number
    }

    /// Whether MPI is done with the bulk data of the packets up to `number`.
    pub(super) fn has_released(&mut self, number: u64) -> bool {
        let packets = number.saturating_sub(self.retired) as usize;
        self.sealed.iter_mut().take(packets).all(Packet::has_flowed)
    }

    /// Whether the oldest packet has bulk data, which moves only while MPI is called.
    pub(super) fn is_flowing(&self) -> bool {
        self.sealed.front().is_some_and(|packet| packet.cargo.is_some())
    }

    /// Whether a record fits in the open packet, if that has at most `room` bytes so far.
    #[inline]
    pub(super) fn has_room(&self, room: usize) -> bool {
        self.open.as_ref().is_none_or(|packet| packet.weight() <= room)
    }

    #[inline]
    pub(super) fn open(&mut self, outbox: &mut Outbox) -> &mut Packet {
        self.open.get_or_insert_with(|| Packet { words: outbox.blank(), ..Packet::default() })
    }

    /// Gives the open packet bulk data, which its one record describes, and seals it.
    pub(super) fn seal_with(&mut self, outbox: &mut Outbox, cargo: Cargo) {
        // The end of a get is awaited, but a put's buffer is free before any receipt.
        let urgent = matches!(cargo, Cargo::Get(..));
        self.open(outbox).cargo = Some(cargo);
        self.seal(outbox, urgent);
    }

    /// Seals the open packet, if there is one, as the last for a while.
    pub(super) fn flush(&mut self, outbox: &mut Outbox) {
        let has_operations = self.open.as_ref().is_some_and(|packet| packet.lanes != 0);
        self.seal(outbox, has_operations);
    }

    /// Sees to it that the receipt for packet `number` comes soon.
    pub(super) fn hurry(&mut self, outbox: &mut Outbox, number: u64) {
        if number > self.unhurried.1 && !self.has_retired(number) {
            self.open(outbox);
            self.seal(outbox, true);
        }
    }

    pub(super) fn seal(&mut self, outbox: &mut Outbox, urgent: bool) {
        let number = self.newest();
        let Some(mut packet) = self.open.take() else { return };
        packet.cost = match &packet.cargo {
            None => packet.weight().max(LEAST_COST),
            Some(Cargo::Message(message)) => message.len(),
            Some(Cargo::Put(..) | Cargo::Get(..)) => BULK_COST,
        };
        self.unhurried.0 += packet.cost;
        // The window must open again before it has closed.
        packet.urgent = urgent || self.unhurried.0 >= self.window / 4;
        if packet.urgent {
            self.unhurried = (0, number);
        }
        self.backlog += packet.cost;
        self.sealed.push_back(packet);
        self.transmit(outbox);
    }

    fn transmit(&mut self, outbox: &mut Outbox) {
        while self.in_flight < self.window
            && let Some(packet) = self.sealed.get_mut(self.sent)
        {
            let content = if packet.urgent { Content::Urgent } else { Content::Records };
            outbox.send(self.pe, content, std::mem::take(&mut packet.words));
            let (port, pe) = (&outbox.port, self.pe);
            // SAFETY: the issuer vouches for a buffer until its flow is done, and a packet that owns
            // one is not retired before that.
            packet.flow = packet.cargo.as_mut().map(|cargo| unsafe {
                match cargo {
                    Cargo::Put(from, len) => port.send_all(pe, Tag::Forth, *from, *len),
                    Cargo::Get(to, len) => port.receive_all(pe, Tag::Back, *to, *len),
                    Cargo::Message(data) => {
                        port.send_all(pe, Tag::Forth, data.as_mut_ptr(), data.len())
                    }
                }
            });
            self.sent += 1;
            self.in_flight += packet.cost;
            self.backlog -= packet.cost;
        }
    }

    /// Takes a receipt for `applied` packets, with what the last of them read. `None` if this PE
    /// has asked for no such thing.
    pub(super) fn take_receipt(
        &mut self,
        node: &Node,
        applied: u64,
        mut answer: &[usize],
    ) -> Option<()> {
        let count = applied.checked_sub(self.retired).filter(|&n| n <= self.sent as u64)?;
        self.applied = applied;
        if !answer.is_empty() {
            for sink in self.sealed[(count as usize).checked_sub(1)?].sinks.drain(..) {
                let data = answer.split_off(..words_for(sink.len))?;
                // SAFETY: the issuer vouches for a sink until its packet is retired.
                unsafe { sink.exchange(node, Action::Get, data.as_ptr().cast()) };
            }
            node.drain_gpu();
        }
        Some(())
    }

    /// Retires what is complete, and sends what that makes room for.
    pub(super) fn advance(&mut self, outbox: &mut Outbox) {
        while self.retired < self.applied
            && let Some(packet) = self.sealed.pop_front_if(Packet::has_flowed)
        {
            self.retired += 1;
            self.sent -= 1;
            self.in_flight -= packet.cost;
        }
        self.transmit(outbox);
    }

    /// Whether a packet that the target has applied still waits for the end of its bulk data.
    pub(super) fn is_behind(&self) -> bool {
        self.retired < self.applied
    }
}
