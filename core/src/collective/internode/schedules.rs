//! Who sends what to whom in a collective between nodes.
//!
//! Small data takes a logarithmic number of messages from each peer. Large data takes at most twice the least
//! possible bytes. `tests.rs` counts both. All buffers are host memory, and are the caller's again on return.

use std::ops::Range;

use super::{HostBuffer, span};
use crate::base::scalar::ReduceFn;
use crate::collective::Operands;
use crate::memory::copy;

/// From this size on, bytes count for more than steps.
pub(in crate::collective) const LARGE: usize = 32 << 10;

/// What a large broadcast passes on at a time.
const PIPELINED: usize = 512 << 10;

/// Up to this size, the parts of an all-to-all travel together.
pub(in crate::collective) const SMALL_PART: usize = 256;

/// Messages among peers that are numbered from 0. Those of one sender fill its receives in order.
pub(in crate::collective) trait Messenger {
    fn size(&self) -> usize;
    fn me(&self) -> usize;

    /// Begins a send, which may be complete only once its receive has been posted.
    ///
    /// # Safety
    /// `data` must stay as it is until [`Self::await_sends`].
    unsafe fn send(&self, to: usize, data: *mut [u8]);

    /// Posts a receive, which may be filled only once that peer has posted those for the sends so far.
    ///
    /// # Safety
    /// `buffer` must be valid until [`Self::await_receives`] has seen it filled.
    unsafe fn post(&self, from: usize, buffer: *mut [u8]);

    /// Waits for all receives from a peer but the last `left`. It may wait for more.
    fn await_receives(&self, from: usize, left: usize);
    fn await_sends(&self);

    /// Completes a send and a receive, either of which may be left out.
    #[inline]
    unsafe fn step(&self, send: Option<(usize, *mut [u8])>, receive: Option<(usize, *mut [u8])>) {
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            send.inspect(|&(to, data)| self.send(to, data));
            receive.inspect(|&(from, buffer)| self.post(from, buffer));
        }
        receive.inspect(|&(from, _)| self.await_receives(from, 0));
        self.await_sends();
    }
}

/// The powers of two below `size`.
fn distances(size: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..size.next_power_of_two().ilog2()).map(|bit| 1 << bit)
}

/// Reduces all peers' `source` into `dest`, which may be the same. Small data goes by recursive doubling. Large
/// data is halved at each step and then gathered again, unless there is only one step, so that a peer sends it twice however many there are.
pub(in crate::collective) unsafe fn all_reduce(
    peers: &impl Messenger,
    operands: Operands,
    kernel: ReduceFn,
) {
    let (me, Operands { count, size, .. }) = (peers.me(), operands);
    let (dest, mut ours, mut spare) =
        (operands.dest.ptr, operands.source.ptr, HostBuffer::default());
    let of = |buffer, part: &Range<usize>| span(buffer, part.start * size, part.len() * size);
    let (cube, mut part) = (1 << peers.size().ilog2(), 0..count);
    // SAFETY: every part lies within the buffers.
    unsafe {
        // Peers beyond a power of two have a partner act for them.
        if me >= cube {
            peers.step(Some((me - cube, of(ours, &part))), None);
            return peers.step(None, Some((me - cube, of(dest, &part))));
        }
        let mut reduce = |peer, give: Option<&Range<usize>>, part: &Range<usize>| {
            let (out, len) = (of(dest, part).cast(), part.len() * size);
            let theirs = if ours == dest { spare.room(len) } else { out };
            peers.step(give.map(|give| (peer, of(ours, give))), Some((peer, span(theirs, 0, len))));
            // The lower peer's operand goes left on both, so that both get the same bits.
            let own = of(ours, part).cast();
            let (left, right) = if peer < me { (theirs, own) } else { (own, theirs) };
            kernel(out, left, right, part.len());
            ours = dest;
        };
        let partner = Some(me + cube).filter(|&partner| partner < peers.size());
        partner.inspect(|&partner| reduce(partner, None, &part));
        let mut given = Vec::new();
        for peer in distances(cube).map(|distance| me ^ distance) {
            let mut give = part.clone();
            if count * size >= LARGE && cube > 2 {
                let middle = part.start.midpoint(part.end);
                let (low, high) = (part.start..middle, middle..part.end);
                (part, give) = if me < peer { (low, high) } else { (high, low) };
                given.push((peer, give.clone()));
            }
            reduce(peer, Some(&give), &part);
        }
        for (peer, theirs) in given.into_iter().rev() {
            peers.step(Some((peer, of(dest, &part))), Some((peer, of(dest, &theirs))));
            part = part.start.min(theirs.start)..part.end.max(theirs.end);
        }
        peers.step(partner.map(|partner| (partner, of(dest, &part))), None);
    }
}

/// Copies the `data` of `root` to the others. Small data goes along a binomial tree. Large data streams through a
/// binary one, in which no peer sends it more than twice.
pub(in crate::collective) unsafe fn broadcast(
    peers: &impl Messenger,
    data: *mut [u8],
    root: usize,
) {
    let (size, len) = (peers.size(), data.len());
    let (place, peer) = ((peers.me() + size - root) % size, |place| (place + root) % size);
    let is_large = len >= LARGE;
    let parent = (place > 0)
        .then(|| peer(if is_large { (place - 1) / 2 } else { place - (1 << place.ilog2()) }));
    let children = || {
        let in_binomial =
            distances(size).filter(|&it| !is_large && it > place).map(|it| place + it);
        let in_binary = [2 * place + 1, 2 * place + 2].into_iter().filter(|_| is_large);
        in_binomial.chain(in_binary).filter(|&child| child < size).map(peer)
    };
    let step = if size > 3 { PIPELINED } else { len.max(1) };
    let chunks = (0..len.max(1)).step_by(step).map(|at| span(data.cast(), at, step.min(len - at)));
    // SAFETY: the caller vouches for the data, and each chunk is passed on only once it has come.
    unsafe {
        parent.inspect(|&parent| chunks.clone().for_each(|chunk| peers.post(parent, chunk)));
        for (chunk, left) in chunks.clone().zip((0..chunks.len()).rev()) {
            parent.inspect(|&parent| peers.await_receives(parent, left));
            children().for_each(|child| peers.send(child, chunk));
        }
    }
    peers.await_sends();
}

/// Fills in the other peers' parts of `data`, by Bruck's algorithm. Part `i` ends at `starts[i + 1]`.
pub(in crate::collective) unsafe fn all_gather(
    peers: &impl Messenger,
    data: *mut u8,
    starts: &[usize],
) {
    let (me, size) = (peers.me(), peers.size());
    for distance in distances(size) {
        // So many parts from that of `first` on, which may wrap round.
        let runs = |first: usize| {
            let end = first + distance.min(size - distance);
            let wrapped = (end > size).then(|| 0..starts[end - size]);
            let runs = std::iter::once(starts[first]..starts[end.min(size)]).chain(wrapped);
            runs.map(|run| span(data, run.start, run.len()))
        };
        let (to, from) = ((me + size - distance) % size, (me + distance) % size);
        // SAFETY: the caller vouches for the data, and no part is written once it has been sent.
        unsafe {
            runs(me).for_each(|run| peers.send(to, run));
            runs(from).for_each(|run| peers.post(from, run));
        }
        peers.await_receives(from, 0);
    }
    peers.await_sends();
}

/// Sends each peer its part, and receives one from it, where `parts` gives those two. An empty part takes no
/// message.
pub(in crate::collective) unsafe fn pairwise(
    peers: &impl Messenger,
    parts: impl Fn(usize) -> Option<[*mut [u8]; 2]>,
) {
    let (me, size) = (peers.me(), peers.size());
    let part =
        |peer, side: usize| Some((peer, parts(peer)?[side])).filter(|(_, it)| !it.is_empty());
    // Each begins with its neighbours, so that they do not all turn to the same peer at once.
    let sends = (1..size).filter_map(|distance| part((me + distance) % size, 0));
    let receives = (1..size).filter_map(|distance| part((me + size - distance) % size, 1));
    // SAFETY: the caller vouches for the parts.
    unsafe {
        sends.for_each(|(to, data)| peers.send(to, data));
        receives.clone().for_each(|(from, buffer)| peers.post(from, buffer));
    }
    receives.for_each(|(from, _)| peers.await_receives(from, 0));
    peers.await_sends();
}

/// [`pairwise`] by Bruck's algorithm, with each part padded to `len` bytes. A part moves once for each bit in the
/// distance to its receiver.
pub(in crate::collective) unsafe fn alltoall(
    peers: &impl Messenger,
    parts: impl Fn(usize) -> [*mut [u8]; 2],
    len: usize,
) {
    let (me, size) = (peers.me(), peers.size());
    // At most half of the parts have any one bit.
    let (mut room, half) = (vec![0_u8; 2 * size * len], size / 2 * len);
    let by_distance = room.as_mut_ptr();
    // SAFETY: the caller vouches for the parts and their lengths, and the room holds all of them and two halves.
    unsafe {
        let (outgoing, incoming) =
            (by_distance.add(size * len), by_distance.add(size * len + half));
        for distance in 0..size {
            let [part, _] = parts((me + distance) % size);
            copy::bytes(by_distance.add(distance * len), part.cast(), part.len());
        }
        for distance in distances(size) {
            let each_run = |visit: &dyn Fn(*mut u8, usize, usize)| {
                let (mut first, mut packed) = (distance, 0);
                while first < size {
                    let run = distance.min(size - first) * len;
                    visit(by_distance.add(first * len), packed, run);
                    (first, packed) = (first + 2 * distance, packed + run);
                }
                packed
            };
            let total = each_run(&|run, at, len| run.copy_to_nonoverlapping(outgoing.add(at), len));
            let (to, from) = ((me + distance) % size, (me + size - distance) % size);
            peers
                .step(Some((to, span(outgoing, 0, total))), Some((from, span(incoming, 0, total))));
            each_run(&|run, at, len| run.copy_from_nonoverlapping(incoming.add(at), len));
        }
        for distance in 0..size {
            let [_, part] = parts((me + size - distance) % size);
            copy::bytes(part.cast(), by_distance.add(distance * len), part.len());
        }
    }
}

/// Leaves the inclusive scan in the source, and the exclusive one in the destination. Small data doubles its reach
/// at each step, round a ring, so that each peer hears from all. [`LARGE`] data goes up a binary tree and down again.
pub(in crate::collective) unsafe fn scan(peers: &impl Messenger, both: Operands, kernel: ReduceFn) {
    let (with_own, before, count, len) = (both.source.ptr, both.dest.ptr, both.count, both.len());
    let (me, size, mut spare, mut has_before) =
        (peers.me(), peers.size(), HostBuffer::default(), false);
    let (spare, with) =
        (spare.room(len), |peer: Option<usize>, data| peer.map(|peer| (peer, span(data, 0, len))));
    // SAFETY: the caller vouches for the buffers, and the spare one is as long.
    unsafe {
        // The spare buffer has the reduction of the peers just before those that this one has so far.
        let mut take_spare = || {
            kernel(with_own, spare, with_own, count);
            match std::mem::replace(&mut has_before, true) {
                true => kernel(before, spare, before, count),
                false => copy::bytes(before, spare, len),
            }
        };
        if len < LARGE {
            for distance in distances(size) {
                let (to, from) = ((me + distance) % size, (me + size - distance) % size);
                peers.step(with(Some(to), with_own), with(Some(from), spare));
                if from < me {
                    take_spare();
                }
            }
        } else {
            let mut take = |from: Option<usize>| {
                peers.step(None, with(from, spare));
                from.inspect(|_| take_spare());
            };
            // Each subtree has a range of peers, and the middle one as its root.
            let root =
                |range: Range<usize>| (!range.is_empty()).then(|| range.start.midpoint(range.end));
            let (mut range, mut parent) = (0..size, None);
            while let Some(above) = root(range.clone()).filter(|&root| root != me) {
                (range, parent) = (
                    if me < above { range.start..above } else { above + 1..range.end },
                    Some(above),
                );
            }
            let (left, right) = (root(range.start..me), root(me + 1..range.end));
            take(left);
            if range.end < size {
                peers.step(None, with(right, spare));
                right.inspect(|_| kernel(spare, with_own, spare, count));
                peers.step(with(parent, if right.is_some() { spare } else { with_own }), None);
            }
            if range.start > 0 {
                take(parent);
                peers.step(with(left, spare), None);
            }
            peers.step(with(right, with_own), None);
        }
        if !has_before {
            before.write_bytes(0, len);
        }
    }
}
