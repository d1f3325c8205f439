//! Sends packets, and stamps each with a receipt for those that have come the other way.
//!
//! A receipt that no packet has carried goes alone: at the next poll if it is urgent, and otherwise
//! when there is nothing else to do.

use std::collections::VecDeque;

use super::port::{Port, Request, Tag};
use super::roster::Roster;
use super::wire::{Content, Stamp, Words};

/// Buffers that are kept for reuse.
const SPARES: usize = 32;

/// This PE's count of another's packets.
#[derive(Clone, Copy, Default)]
struct Receipt {
    applied: u64,
    /// The count that the other PE has been sent.
    told: u64,
}

pub(super) struct Outbox {
    pub(super) port: Port,
    /// By world PE.
    receipts: Box<[Receipt]>,
    /// PEs that may be owed an urgent receipt.
    urgent: Vec<usize>,
    /// PEs that may be owed any.
    owed: Roster,
    sending: VecDeque<(Request, Words)>,
    spares: Vec<Words>,
}

impl Outbox {
    pub(super) fn new(port: Port, pes: usize) -> Self {
        let (receipts, owed) = (vec![Receipt::default(); pes].into(), Roster::new(pes));
        let (urgent, sending, spares) = Default::default();
        Self { port, receipts, urgent, owed, sending, spares }
    }

    /// An empty packet, with room for its stamp.
    pub(super) fn blank(&mut self) -> Words {
        let mut words = self.spares.pop().unwrap_or_default();
        words.push(0);
        words
    }

    pub(super) fn recycle(&mut self, mut words: Words) {
        if self.spares.len() < SPARES {
            words.clear();
            self.spares.push(words);
        }
    }

    pub(super) fn send(&mut self, pe: usize, content: Content, mut words: Words) {
        let receipt = &mut self.receipts[pe];
        receipt.told = receipt.applied;
        words[0] = Stamp { content, applied: receipt.applied }.encode();
        let (data, len) = (words.as_ptr().cast(), size_of_val(&words[..]));
        // SAFETY: the words stay in `sending` until the request is done.
        let request = unsafe { self.port.send(pe, Tag::Packet, data, len) };
        self.sending.push_back((request, words));
        self.reap();
    }

    /// Takes back the buffers that MPI is done with, and says whether that was all of them.
    pub(super) fn reap(&mut self) -> bool {
        while let Some((_, words)) = self.sending.pop_front_if(|(request, _)| request.is_done()) {
            self.recycle(words);
        }
        self.sending.is_empty()
    }

    /// Counts a packet from `pe` as applied. `answer` has what it read, after the stamp.
    pub(super) fn applied(&mut self, pe: usize, content: Content, answer: Words) {
        self.receipts[pe].applied += 1;
        if answer.len() > 1 {
            return self.send(pe, Content::Answer, answer);
        }
        self.recycle(answer);
        if content == Content::Urgent {
            self.urgent.push(pe);
        } else {
            self.owed.insert(pe);
        }
    }

    #[inline]
    pub(super) fn send_urgent_receipts(&mut self) {
        while let Some(pe) = self.urgent.pop() {
            self.send_receipt(pe);
        }
    }

    pub(super) fn send_all_receipts(&mut self) {
        self.send_urgent_receipts();
        while let Some(pe) = self.owed.pop() {
            self.send_receipt(pe);
        }
    }

    fn send_receipt(&mut self, pe: usize) {
        if self.receipts[pe].told < self.receipts[pe].applied {
            let words = self.blank();
            self.send(pe, Content::Answer, words);
        }
    }
}
