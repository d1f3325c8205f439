//! All that one PE knows of the network. One thread at a time has it, and never waits meanwhile.

use std::sync::Arc;

use super::Limits;
use super::link::{Cargo, Packet};
use super::origin::Origin;
use super::outbox::Outbox;
use super::port::{Inbox, Port};
use super::target::Target;
use super::wire::{self, Bulk, Content, Stamp};
use crate::job::Node;

/// Fruitless polls in a row after which receipts that are in no hurry go too.
const POLLS_BEFORE_RECEIPTS: u32 = 256;

pub(super) struct Endpoint {
    node: Arc<Node>,
    inbox: Inbox,
    pub(super) outbox: Outbox,
    pub(super) origin: Origin,
    pub(super) target: Target,
    fruitless_polls: u32,
}

impl Endpoint {
    pub(super) fn new(node: Arc<Node>, port: Port, limits: Limits) -> Self {
        let pes = node.placement.n_pes();
        Self {
            inbox: Inbox::new(&port, limits.packet),
            outbox: Outbox::new(port, pes),
            origin: Origin::new(limits, pes),
            target: Target::default(),
            fruitless_polls: 0,
            node,
        }
    }

    /// Handles at most one packet, so that a waiter looks at once whether that was what it awaits.
    /// Says whether anything came.
    pub(super) fn poll(&mut self) -> bool {
        let Self { node, inbox, outbox, origin, target, fruitless_polls } = self;
        outbox.send_urgent_receipts();
        origin.advance(outbox);
        if target.is_flowing() && target.advance(node, outbox) {
            return true;
        }
        let Some((from, packet)) = inbox.take(&outbox.port) else {
            outbox.reap();
            *fruitless_polls = fruitless_polls.saturating_add(1);
            if *fruitless_polls == POLLS_BEFORE_RECEIPTS {
                outbox.send_all_receipts();
            }
            return false;
        };
        *fruitless_polls = 0;
        let Stamp { content, applied } = Stamp::decode(packet[0]);
        let answer = if content == Content::Answer {
            &packet[1..]
        } else {
            target.serve(node, outbox, from, packet);
            &[]
        };
        if origin.take_receipt((node, outbox), from, applied, answer).is_none() {
            node.fail(format_args!("refused what PE {from} sent: it answers no request"));
        }
        true
    }

    /// Whether bulk data is on its way, which moves only while MPI is called.
    pub(super) fn is_flowing(&self) -> bool {
        self.origin.is_flowing() || self.target.is_flowing()
    }

    /// [`Self::poll`] for a thread that waits. Says whether polling again soon is worth while.
    pub(super) fn attend(&mut self) -> bool {
        self.origin.end_burst(&mut self.outbox);
        self.poll() || self.is_flowing()
    }

    /// The open packet to `pe`, for a record of the lanes `lanes`.
    #[inline]
    pub(super) fn packet(&mut self, pe: usize, lanes: u64) -> &mut Packet {
        self.origin.packet(&mut self.outbox, pe, lanes)
    }

    /// Seals the open packet to `pe`, which more records follow.
    pub(super) fn seal(&mut self, pe: usize) {
        self.origin.with_link(pe, |link| link.seal(&mut self.outbox, false));
    }

    /// Seals the open packet to `pe` as the last for a while, and gives the newest one's number.
    pub(super) fn flush(&mut self, pe: usize) -> u64 {
        self.origin.with_link(pe, |link| {
            link.flush(&mut self.outbox);
            link.newest()
        })
    }

    /// Sends bulk data, in a packet of its own.
    pub(super) fn ship(&mut self, pe: usize, lanes: u64, bulk: Bulk, cargo: Cargo) {
        let len = match &cargo {
            Cargo::Put(_, len) | Cargo::Get(_, len) => *len,
            Cargo::Message(message) => message.len(),
        };
        self.seal(pe);
        wire::write_bulk(&mut self.packet(pe, lanes).words, bulk, len);
        self.origin.with_link(pe, |link| link.seal_with(&mut self.outbox, cargo));
    }

    /// Asks for receipts for the operations of `lanes`, or for everything, to `only` or to all. Gives
    /// each PE that has yet to answer, and the packet to wait for.
    pub(super) fn hurry(&mut self, lanes: Option<u64>, only: Option<usize>) -> Vec<(usize, u64)> {
        let pes = only.map_or_else(|| self.origin.busy_pes().to_vec(), |pe| vec![pe]);
        let hurry = |pe| {
            self.origin.with_link(pe, |link| {
                let number = lanes.map_or(Some(link.newest()), |lanes| link.newest_of(lanes))?;
                link.hurry(&mut self.outbox, number);
                Some((pe, number))
            })
        };
        pes.into_iter().filter_map(hurry).collect()
    }

    /// Collective, once nothing is on its way to or from any PE.
    pub(super) fn close(mut self) {
        while !self.outbox.reap() {}
        self.inbox.close();
        self.outbox.port.close();
    }
}
