//! What is in flight from this PE to one other: packets with their flow control, and RDMA.
//!
//! A packet is open while records are added to it. It is then sealed, sent once the window has room,
//! and retired by the target's acknowledgement. Packets are numbered from 1. Each has a cost in bytes,
//! and the window limits the cost of those that are sent and not yet retired. An urgent packet asks the
//! target to acknowledge at once.

use std::collections::VecDeque;
use std::time::Instant;

use super::NodeMemory;
use super::fragments::LocalSide;
use super::link::{BulkTransfer, Direction, Link, Tag};
use super::outbox::Outbox;
use super::rdma_queue::{RdmaOperation, RdmaQueue};
use super::registration::RemoteKeys;
use super::wire::{PacketKind, WORD, Words, words_for};
use crate::memory::Action;

/// The least cost of a packet: about the memory that the link needs to keep one.
const LEAST_COST: usize = 256;

/// The cost of bulk data: about what the link sends before the target asks for it.
const BULK_COST: usize = 64 << 10;

/// A program that has flushed more packets than this with no quiet seems to synchronise by flags. Its
/// packets stop asking for an acknowledgement each.
const URGENT_AFTER_A_QUIET: u32 = 8;

/// Once an operation has had to wait for RDMA, as a flag does for its data, so many short puts go as
/// records. Theirs will probably be followed by a flag too.
const PUTS_AS_RECORDS: u32 = 256;

/// The origin's end of bulk data.
pub(super) enum BulkBuffer {
    Put(*mut [u8]),
    Get(*mut [u8]),
}

// SAFETY: whoever issues an operation lends its buffer to any thread, until it is complete.
unsafe impl Send for BulkBuffer {}

#[derive(Default)]
pub(super) struct Packet {
    pub(super) words: Words,
    /// The bits of the completion groups that have operations in it.
    pub(super) groups: u64,
    /// The words of the records that are too long to be a flag.
    pub(super) data_words: usize,
    /// Where the response's data goes, and its length in words.
    destinations: Vec<LocalSide>,
    response: usize,
    bulk: Option<BulkBuffer>,
    transfer: Option<BulkTransfer>,
    urgent: bool,
    /// Whether the target must see it even if its program makes no call.
    is_request: bool,
    cost: usize,
    /// The RDMA operation that it follows.
    after_rdma: u64,
}

impl Packet {
    /// Has the next part of the response stored in `destination`.
    #[inline]
    pub(super) fn expect(&mut self, destination: LocalSide) {
        self.response += words_for(destination.len);
        self.destinations.push(destination);
    }

    /// Its bytes and those of its response.
    #[inline]
    fn packed_len(&self) -> usize {
        (self.words.len() + self.response) * WORD
    }

    fn is_bulk_done(&mut self, link: &mut dyn Link) -> bool {
        if self.transfer.take_if(|transfer| transfer.is_done(link)).is_some() {
            self.bulk = None;
        }
        self.bulk.is_none()
    }
}

/// A point in all that goes to one PE: the number of a packet, and that of an RDMA operation.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Milestone {
    pub(super) packet: u64,
    pub(super) rdma: u64,
}

#[derive(Default)]
pub(super) struct Endpoint {
    pe: usize,
    /// The cost that may be sent and not yet retired.
    window: usize,
    open: Option<Packet>,
    /// The first `sent` of them are on their way.
    sealed: VecDeque<Packet>,
    sent: usize,
    in_flight: usize,
    /// The cost of those that have yet to be sent.
    unsent: usize,
    /// The cost sealed since the last urgent packet, and the number of the last urgent request.
    since_urgent: (usize, u64),
    /// The packets with operations that have been flushed since somebody last waited for one.
    since_quiet: u32,
    applied: u64,
    retired: u64,
    rdma: RdmaQueue,
    /// See [`PUTS_AS_RECORDS`].
    puts_as_records: u32,
    pub(super) keys: RemoteKeys,
}

impl Endpoint {
    #[cold]
    pub(super) fn new(pe: usize, window: usize) -> Box<Self> {
        Box::new(Self { pe, window, ..Self::default() })
    }

    /// The cost of what takes up this PE's memory beyond the window.
    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.unsent + self.rdma.cost
    }

    pub(super) fn is_idle(&self) -> bool {
        self.open.is_none() && self.sealed.is_empty() && self.rdma.is_empty()
    }

    /// The number of the newest packet.
    #[inline]
    fn newest(&self) -> u64 {
        self.retired + (self.sealed.len() + usize::from(self.open.is_some())) as u64
    }

    /// The number of the newest packet, not yet retired, that has operations of one of `groups`.
    fn newest_of(&self, groups: u64) -> Option<u64> {
        let newest_first = self.open.iter().chain(self.sealed.iter().rev());
        let back = newest_first.map(|packet| packet.groups).position(|bits| bits & groups != 0)?;
        Some(self.newest() - back as u64)
    }

    /// The end of all that has been issued or sent.
    pub(super) fn end(&self) -> Milestone {
        Milestone { packet: self.newest(), rdma: self.rdma.newest() }
    }

    /// The end of the operations of `groups` that are not complete.
    pub(super) fn end_of(&self, groups: u64) -> Milestone {
        Milestone { packet: self.newest_of(groups).unwrap_or(0), rdma: self.rdma.newest_of(groups) }
    }

    pub(super) fn is_window_full(&self) -> bool {
        self.in_flight >= self.window
    }

    pub(super) fn has_sent(&self, packet: u64) -> bool {
        self.retired + self.sent as u64 >= packet
    }

    pub(super) fn has_completed(&self, up_to: Milestone) -> bool {
        self.retired >= up_to.packet && self.rdma.retired >= up_to.rdma
    }

    /// Whether the link is done with the program's buffers.
    pub(super) fn has_released(&mut self, link: &mut dyn Link, up_to: Milestone) -> bool {
        let packets = up_to.packet.saturating_sub(self.retired) as usize;
        self.rdma.retired >= up_to.rdma
            && self.sealed.iter_mut().take(packets).all(|packet| packet.is_bulk_done(link))
    }

    /// Whether a short transfer is faster as a record. Records follow each other with no round trip
    /// between them, but RDMA and packets wait for each other.
    pub(super) fn prefers_record(&mut self, action: Action) -> bool {
        let has_flag = action == Action::Put && self.puts_as_records > 0;
        self.puts_as_records -= u32::from(has_flag);
        has_flag || self.rdma.has_waiting() || self.newest_of(u64::MAX).is_some()
    }

    /// Whether a packet or an RDMA operation is queued behind RDMA.
    pub(super) fn waits_for_rdma(&self) -> bool {
        !self.rdma.is_empty() && (self.unsent > 0 || self.rdma.has_waiting())
    }

    /// Queues the operation that `make` gives, which is told the packet that it follows.
    pub(super) fn push_rdma(
        &mut self,
        outbox: &mut Outbox,
        make: impl FnOnce(u64) -> RdmaOperation,
    ) {
        let after_packet = self.newest_of(u64::MAX).unwrap_or(0);
        if after_packet > 0 {
            self.request_ack(outbox, after_packet);
        }
        self.rdma.push(make(after_packet));
        self.transmit(outbox);
    }

    /// Whether the oldest packet has bulk data, which moves only while the link is called.
    pub(super) fn has_bulk_in_flight(&self) -> bool {
        self.sealed.front().is_some_and(|packet| packet.bulk.is_some())
    }

    /// Whether a record fits in the open packet, if that has at most `room` bytes so far.
    #[inline]
    pub(super) fn has_room(&self, room: usize) -> bool {
        self.open.as_ref().is_none_or(|packet| packet.packed_len() <= room)
    }

    #[inline]
    pub(super) fn open(&mut self, outbox: &mut Outbox) -> &mut Packet {
        self.open.get_or_insert_with(|| Packet { words: outbox.blank(), ..Packet::default() })
    }

    /// Gives the open packet bulk data, which its one record describes, and seals it.
    pub(super) fn seal_with(&mut self, outbox: &mut Outbox, bulk: BulkBuffer) {
        // Someone will wait for a get's acknowledgement, but a put's buffer is free before that.
        let urgent = matches!(bulk, BulkBuffer::Get(..));
        self.open(outbox).bulk = Some(bulk);
        self.seal(outbox, urgent);
    }

    /// Seals the open packet, if there is one. It is urgent if a quiet will probably wait for it.
    pub(super) fn flush(&mut self, outbox: &mut Outbox) {
        let has_operations = self.open.as_ref().is_some_and(|packet| packet.groups != 0);
        self.since_quiet = self.since_quiet.saturating_add(has_operations.into());
        self.seal(outbox, has_operations && self.since_quiet <= URGENT_AFTER_A_QUIET);
    }

    /// Makes sure that the target acknowledges packet `number` soon.
    pub(super) fn request_ack(&mut self, outbox: &mut Outbox, number: u64) {
        self.since_quiet = 0;
        if number > self.since_urgent.1 && number > self.retired {
            self.open(outbox);
            self.seal(outbox, true);
        }
    }

    pub(super) fn seal(&mut self, outbox: &mut Outbox, urgent: bool) {
        let number = self.newest();
        let Some(mut packet) = self.open.take() else { return };
        packet.cost = match &packet.bulk {
            None => packet.packed_len().max(LEAST_COST),
            Some(_) => BULK_COST,
        };
        self.since_urgent.0 += packet.cost;
        packet.is_request = urgent || packet.response > 0 || packet.groups != 0;
        // Ask for an acknowledgement well before the window is full.
        packet.urgent = urgent || packet.response > 0 || self.since_urgent.0 >= self.window / 4;
        if packet.urgent {
            self.since_urgent = (0, if packet.is_request { number } else { self.since_urgent.1 });
        }
        packet.after_rdma = self.rdma.newest();
        if packet.groups != 0 && !self.rdma.is_empty() {
            self.puts_as_records = PUTS_AS_RECORDS;
        }
        self.unsent += packet.cost;
        self.sealed.push_back(packet);
        self.transmit(outbox);
        // The target has had no reason to hurry with messages, which now hold up this packet.
        if self.unsent > 0 && self.sealed.front().is_some_and(|oldest| !oldest.is_request) {
            outbox.with_doorbell(|doorbell| doorbell.ring(self.pe));
        }
    }

    fn transmit(&mut self, outbox: &mut Outbox) {
        if !self.rdma.is_empty() {
            let was_idle = !self.rdma.has_begun();
            self.rdma.begin(&mut *outbox.link, self.retired);
            if self.rdma.has_begun() {
                outbox.with_doorbell(|doorbell| doorbell.ring_for_rdma(self.pe, was_idle));
            }
        }
        while self.in_flight < self.window
            && let Some(packet) = self.sealed.get_mut(self.sent)
            && packet.after_rdma <= self.rdma.retired
        {
            let kind = if packet.urgent { PacketKind::Urgent } else { PacketKind::Records };
            let is_data = packet.data_words > 0 && packet.words.len() == 1 + packet.data_words;
            outbox.send(self.pe, kind, std::mem::take(&mut packet.words));
            packet.transfer = packet.bulk.as_mut().map(|bulk| {
                let (way, data) = match bulk {
                    BulkBuffer::Put(from) => (Direction::Send(Tag::ToTarget), *from),
                    BulkBuffer::Get(to) => (Direction::Receive(Tag::ToOrigin), *to),
                };
                // SAFETY: the issuer vouches for a buffer until its transfer is done.
                unsafe { BulkTransfer::begin(&mut *outbox.link, self.pe, way, data) }
            });
            match &mut outbox.doorbell {
                Some(doorbell) if is_data => doorbell.ring_later(self.pe),
                Some(doorbell) if packet.is_request => doorbell.ring(self.pe),
                Some(doorbell) => doorbell.ring_for_message(self.pe, Instant::now()),
                None => {}
            }
            self.sent += 1;
            self.in_flight += packet.cost;
            self.unsent -= packet.cost;
        }
    }

    /// Takes an acknowledgement for `applied` packets, with what the last of them read. `None` if
    /// this PE has asked for no such thing.
    pub(super) fn take_ack(
        &mut self,
        node: &impl NodeMemory,
        applied: u64,
        mut response: &[usize],
    ) -> Option<()> {
        let count = applied.checked_sub(self.retired).filter(|&n| n <= self.sent as u64)?;
        self.applied = applied;
        if !response.is_empty() {
            for destination in self.sealed[(count as usize).checked_sub(1)?].destinations.drain(..)
            {
                let data = response.split_off(..words_for(destination.len))?;
                // SAFETY: the issuer vouches for a destination until its packet is retired.
                unsafe { destination.exchange(node, Action::Get, data.as_ptr().cast()) };
            }
            node.complete_gpu();
        }
        Some(())
    }

    /// Retires what is complete, and sends what that makes room for.
    pub(super) fn advance(&mut self, outbox: &mut Outbox) {
        while self.retired < self.applied
            && let Some(packet) =
                self.sealed.pop_front_if(|packet| packet.is_bulk_done(&mut *outbox.link))
        {
            self.retired += 1;
            self.sent -= 1;
            self.in_flight -= packet.cost;
        }
        self.rdma.retire(&mut *outbox.link);
        self.transmit(outbox);
    }

    /// Whether something ends with no packet to tell of it: RDMA, or acknowledged bulk data.
    pub(super) fn needs_polling(&self) -> bool {
        self.retired < self.applied || !self.rdma.is_empty()
    }
}
