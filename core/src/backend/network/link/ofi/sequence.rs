//! Keeps messages in order on a provider that does not.
//!
//! A message's 48-bit tag holds its kind, its sender, and its number among the messages of that kind
//! from that sender. The segments of collectives bring their own numbers. Those and bulk data are received by
//! their exact tags. Packets are received by their kind alone, and one that comes early waits here for those
//! before it.

use std::collections::{HashMap, VecDeque};

use super::Tag;

/// cxi has no more.
pub(super) const TAG_BITS: u32 = 48;
const NUMBER_BITS: u32 = 24;
const PE_BITS: u32 = 22;
const NUMBERS: u32 = (1 << NUMBER_BITS) - 1;

pub(super) const MOST_PES: usize = 1 << PE_BITS;

/// The bits that a receive for any packet ignores.
pub(super) const ANY_PACKET: u64 = (1 << (PE_BITS + NUMBER_BITS)) - 1;

/// The next number of each kind of message, for each PE.
pub(super) struct MessageNumbers(Box<[[u32; 3]]>);

impl MessageNumbers {
    pub(super) fn new(pes: usize) -> Self {
        Self(vec![[0; 3]; pes].into())
    }

    /// The tag of the next message of a `kind` that this PE and `peer` exchange.
    pub(super) fn next_tag(&mut self, peer: usize, kind: Tag, sender: usize) -> u64 {
        let (kind, number) = match self.0[peer].get_mut(kind.index()) {
            Some(next) => (kind.index(), std::mem::replace(next, (*next + 1) & NUMBERS)),
            None => (Tag::Close.index(), kind.index() as u32),
        };
        ((kind as u64) << PE_BITS | sender as u64) << NUMBER_BITS | u64::from(number)
    }
}

/// Packets that have arrived, as `P`.
pub(super) struct Resequencer<P> {
    /// By sender.
    expected: Box<[u32]>,
    early: HashMap<(usize, u32), P>,
    /// With their senders, in order.
    pub(super) ready: VecDeque<(usize, P)>,
}

impl<P> Resequencer<P> {
    pub(super) fn new(pes: usize) -> Self {
        Self { expected: vec![0; pes].into(), early: HashMap::new(), ready: VecDeque::new() }
    }

    /// Takes in the packet with `tag`. `packet` is told whether that is early. A packet from no PE is
    /// made as an early one, and dropped.
    pub(super) fn add(&mut self, tag: u64, packet: impl FnOnce(bool) -> P) {
        let (sender, number) = ((tag >> NUMBER_BITS) as usize, tag as u32 & NUMBERS);
        let Some(expected) = self.expected.get_mut(sender) else { return drop(packet(true)) };
        if number != *expected {
            self.early.insert((sender, number), packet(true));
            return;
        }
        let mut next = Some(packet(false));
        while let Some(packet) = next {
            self.ready.push_back((sender, packet));
            *expected = (*expected + 1) & NUMBERS;
            next =
                (!self.early.is_empty()).then(|| self.early.remove(&(sender, *expected))).flatten();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_come_out_in_each_senders_order_where_their_numbers_wrap() {
        let (mut numbers, mut arrivals) = (MessageNumbers::new(1), Resequencer::new(3));
        (numbers.0[0][Tag::Packet.index()], arrivals.expected[2]) = (NUMBERS - 1, NUMBERS - 1);
        let tags = [(); 4].map(|()| numbers.next_tag(0, Tag::Packet, 2));
        [3, 1, 0, 2]
            .into_iter()
            .for_each(|index| arrivals.add(tags[index], |early| (index, early)));
        let order = [(0, false), (1, true), (2, false), (3, true)];
        assert_eq!(arrivals.ready, order.map(|packet| (2, packet)));
    }
}
