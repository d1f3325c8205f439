//! The steps between nodes, by messages. Each takes logarithmic depth.

use std::ops::Range;

use super::{Operands, Task};
use crate::backend::network::Network;
use crate::base::scalar::ReduceFn;
use crate::memory::copy;
use crate::runtime::{Awaited, LocalNode};

/// The tag, padded so that the elements behind it are as aligned as the allocation.
const HEADER: usize = 16;

/// From this size on, a reduction halves its data at each step: twice the steps, but each node
/// sends the data twice in all, however many nodes there are.
const HALVE_FROM: usize = 32 << 10;

pub(super) struct Message(Vec<u8>);

impl std::ops::Deref for Message {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[HEADER..]
    }
}

/// # Safety
/// `data` must be host memory, valid for `len` bytes.
pub(super) unsafe fn send(task: &Task, world_pe: usize, data: *const u8, len: usize) {
    let mut message = Vec::with_capacity(HEADER + len);
    message.extend(u128::from(task.tag).to_le_bytes());
    // SAFETY: the caller vouches for `data`, and the copy fills the capacity.
    unsafe {
        copy::bytes(message.as_mut_ptr().add(HEADER), data, len);
        message.set_len(HEADER + len);
    }
    network(task).send(world_pe, task.team.channel(), message);
}

/// The next message from `world_pe`, which has `len` bytes.
pub(super) fn receive(task: &Task, world_pe: usize, len: usize) -> Message {
    let mut message = None;
    task.wait(Awaited::Member(world_pe, &|| false), || {
        message = network(task).receive(world_pe, task.team.channel());
        message.is_some()
    });
    let header = u128::from(task.tag).to_le_bytes();
    let fits = |message: &Vec<u8>| message.len() == HEADER + len && message.starts_with(&header);
    Message(message.filter(fits).unwrap_or_else(|| task.mismatch_with(world_pe)))
}

fn network<'a>(task: &Task<'a>) -> &'a Network<LocalNode> {
    task.job.network.as_deref().expect("a team that spans nodes has a network")
}

/// The nodes' first members, if the team spans nodes and this PE is one of them.
pub(super) fn leaders<'a>(task: &'a Task) -> Option<Leaders<'a>> {
    let nodes = task.team.nodes.as_ref().filter(|_| task.team.local_rank == 0)?;
    Some(Leaders { task, pes: &nodes.leaders, me: nodes.node_of[task.team.my_pe()] as usize })
}

pub(super) struct Leaders<'a> {
    task: &'a Task<'a>,
    pub(super) pes: &'a [usize],
    pub(super) me: usize,
}

impl Leaders<'_> {
    /// Sends to the leader `ahead` places after this one, wrapping round.
    fn send(&self, ahead: usize, data: &[u8]) {
        let pe = self.pes[(self.me + ahead) % self.pes.len()];
        // SAFETY: a slice is valid for its length.
        unsafe { send(self.task, pe, data.as_ptr(), data.len()) }
    }

    fn receive(&self, ahead: usize, len: usize) -> Message {
        receive(self.task, self.pes[(self.me + ahead) % self.pes.len()], len)
    }

    /// Reduces all leaders' `data` in place, by recursive doubling or halving.
    ///
    /// # Safety
    /// `data` must be host memory, valid for a part of `shape`, whose elements suit `kernel`.
    pub(super) unsafe fn all_reduce(&self, data: *mut u8, shape: Operands, kernel: ReduceFn) {
        let (task, me, Operands { count, size, .. }) = (self.task, self.me, shape);
        let at = |part: &Range<usize>| data.wrapping_add(part.start * size);
        let receive =
            |from: usize, part: &Range<usize>| receive(task, self.pes[from], part.len() * size);
        let len = |part: &Range<usize>| part.len() * size;
        // SAFETY: every part lies within `data`.
        let send = |to: usize, part: &_| unsafe { send(task, self.pes[to], at(part), len(part)) };
        // SAFETY: as above, and `receive` has checked the message's length.
        let take = |from, part: &_| unsafe {
            copy::bytes(at(part), receive(from, part).as_ptr(), len(part))
        };
        // The lower node's operand goes left on both, so that both get the same bits.
        let reduce = |from, part: &Range<usize>| {
            let (ours, theirs) = (at(part), receive(from, part));
            let mut operands = [ours.cast_const(), theirs.as_ptr()];
            operands.rotate_left(usize::from(from < me));
            // SAFETY: as above.
            unsafe { kernel(ours, operands[0], operands[1], part.len()) };
        };

        // Nodes beyond a power of two have a partner act for them.
        let (cube, mut part) = (1 << self.pes.len().ilog2(), 0..count);
        if me >= cube {
            send(me - cube, &part);
            return take(me - cube, &part);
        }
        let partner = Some(me + cube).filter(|&partner| partner < self.pes.len());
        partner.inspect(|&partner| reduce(partner, &part));
        let mut given = Vec::new();
        for peer in (0..cube.ilog2()).map(|bit| me ^ (1 << bit)) {
            let mut give = part.clone();
            if count * size >= HALVE_FROM {
                let middle = part.start.midpoint(part.end);
                let (low, high) = (part.start..middle, middle..part.end);
                (part, give) = if me < peer { (low, high) } else { (high, low) };
                given.push((peer, give.clone()));
            }
            send(peer, &give);
            reduce(peer, &part);
        }
        for (peer, theirs) in given.into_iter().rev() {
            send(peer, &part);
            take(peer, &theirs);
            part = part.start.min(theirs.start)..part.end.max(theirs.end);
        }
        partner.inspect(|&partner| send(partner, &part));
    }

    /// Copies leader `root`'s `data` to the others, along a binomial tree.
    pub(super) fn broadcast(&self, data: &mut [u8], root: usize) {
        let nodes = self.pes.len();
        let place = (self.me + nodes - root) % nodes;
        for step in (0..nodes.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
            if place < step && place + step < nodes {
                self.send(step, data);
            } else if (step..2 * step).contains(&place) {
                data.copy_from_slice(&self.receive(nodes - step, data.len()));
            }
        }
    }

    /// All leaders' data, beginning with this one's and wrapping round, by Bruck's algorithm.
    pub(super) fn all_gather(&self, mut data: Vec<u8>, lens: &[usize]) -> Vec<u8> {
        let nodes = self.pes.len();
        for step in (0..nodes.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
            let parts = usize::min(step, nodes - step);
            let len = |first: usize| (first..first + parts).map(|node| lens[node % nodes]).sum();
            self.send(nodes - step, &data[..len(self.me)]);
            data.extend_from_slice(&self.receive(step, len(self.me + step)));
        }
        data
    }
}
