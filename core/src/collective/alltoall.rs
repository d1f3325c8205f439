//! A part of every member's data to each member. The parts within a node go through its memory, and the others as
//! messages.

use std::ops::Range;

use super::elements::Elements;
use super::exchange::{Parts, copy_parts};
use super::internode::{HostBuffer, all_members, schedules, span};
use super::small::join_slots;
use super::staging::set_apart;
use super::{Operands, Task, barrier};
use crate::backend::network::NodeMemory;
use crate::base::HeapKind;
use crate::memory::Local;
use crate::node::SLOT_BYTES;

/// What a member of an [`alltoallv`] tells another first, in elements.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Announcement {
    /// Where in its source the other's part begins, and how long that is.
    origin: usize,
    count: usize,
    /// Its longest part, and its whole source.
    longest: usize,
    total: usize,
}

/// The elements that this member and another have for each other.
struct PairParts {
    /// In this member's source.
    outgoing: Range<usize>,
    /// In its destination, and where they begin in the other's source.
    incoming: Range<usize>,
    origin: usize,
}

/// Sends the next `counts[j]` elements of `size` bytes of `source` to member `j`, which joins what
/// it gets in the members' order. `dest` is told the total count and gives the place for it. Returns
/// the count that came from each member.
///
/// # Safety
/// `source` must be valid for all `counts`, and what `dest` gives for the total.
pub(crate) unsafe fn alltoallv<'a>(
    task: &Task,
    dest: impl FnOnce(usize) -> Local<'a>,
    source: Local,
    size: usize,
    counts: &[usize],
) -> Vec<usize> {
    let (total, longest) = (counts.iter().sum(), counts.iter().copied().max().unwrap_or(0));
    let outgoing = ranges(counts);
    let announce = |part: &Range<usize>| Announcement {
        origin: part.start,
        count: part.len(),
        longest,
        total,
    };
    let sent = Vec::from_iter(outgoing.iter().map(announce));
    let mut coming = vec![Announcement::default(); counts.len()];
    let (to, from) = (Local::private(coming.as_mut_ptr()), Local::private(sent.as_ptr()));
    // SAFETY: both tables have an entry for each member.
    unsafe { alltoall(task, Operands::bytes(to, from, size_of::<Announcement>()), [1, 1]) };
    let counts = Vec::from_iter(coming.iter().map(|it| it.count));
    let dest = dest(counts.iter().copied().fold(0, usize::saturating_add));
    let on_node = task.team.local_members.iter().map(|member| coming[member.rank]);
    let longest = on_node.fold([0; 2], |[part, all], it| [it.longest.max(part), it.total.max(all)]);
    let incoming = ranges(&counts);
    let pair = |member: usize| PairParts {
        outgoing: outgoing[member].clone(),
        incoming: incoming[member].clone(),
        origin: coming[member].origin,
    };
    if size > 0 {
        let buffers = [dest, source].map(|buffer| Elements::packed(buffer, size));
        // SAFETY: the caller vouches for the buffers, and each part is what its member announced.
        unsafe { send_parts(task, buffers, &pair, longest, padded_len(&coming, size)) };
    }
    counts
}

/// Whether parts of `len` bytes among `members` share messages.
fn go_together(members: usize, len: usize) -> bool {
    members > 3 && (1..=schedules::SMALL_PART).contains(&len)
}

/// The bytes to pad the parts of `all` members to, if they are to share messages. Padding must cost little beside
/// the announcements or the data, for a few parts among many members are faster each in a message of its own.
fn padded_len(all: &[Announcement], size: usize) -> Option<usize> {
    let len = all.iter().map(|it| it.longest).max()?.saturating_mul(size);
    let mean = || all.iter().map(|it| it.total * size).sum::<usize>() / all.len().pow(2);
    (go_together(all.len(), len) && len <= size_of::<Announcement>().max(4 * mean())).then_some(len)
}

fn ranges(counts: &[usize]) -> Vec<Range<usize>> {
    counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)..*end)).collect()
}

/// Sends part `j` of member `i`'s `source` to part `i` of member `j`'s `dest`. `strides`
/// are the distances between elements in `dest` and in `source`.
pub(crate) unsafe fn alltoall(task: &Task, operands: Operands, strides: [isize; 2]) {
    let (Operands { dest, source, count, size }, n) = (operands, task.team.n_pes());
    if count == 0 || size == 0 {
        return barrier(task);
    }
    let (len, me) = (count * size, task.team.my_pe());
    if task.team.flat && strides == [1, 1] && n * len <= SLOT_BYTES {
        // SAFETY: the caller vouches for the buffers.
        return unsafe {
            join_slots(task, Operands::bytes(dest, source, n * len), me * len..(me + 1) * len)
        };
    }
    let buffers = [(dest, strides[0]), (source, strides[1])];
    let buffers = buffers.map(|(first, stride)| Elements {
        first,
        size,
        step: size.saturating_mul(stride as usize),
    });
    let pair = |member| {
        let part = member * count..(member + 1) * count;
        PairParts { outgoing: part.clone(), incoming: part, origin: me * count }
    };
    let padded = go_together(n, len).then_some(len);
    // SAFETY: the caller vouches for the buffers.
    unsafe { send_parts(task, buffers, &pair, [count, n * count], padded) };
}

/// `longest` is as in [`Parts`]. Between nodes, parts that are `padded` to so many bytes share messages.
#[inline]
unsafe fn send_parts(
    task: &Task,
    [dest, mut source]: [Elements; 2],
    pair: &impl Fn(usize) -> PairParts,
    longest: [usize; 2],
    padded: Option<usize>,
) {
    let (team, last) = (task.team, pair(task.team.n_pes() - 1));
    let (counts, size) = ([last.incoming.end, last.outgoing.end], dest.size);
    let of = |member: usize| pair(team.local_members[member].rank);
    let (to, from) = (
        |member| of(member).outgoing,
        |member| {
            let PairParts { incoming, origin, .. } = of(member);
            origin..origin + incoming.len()
        },
    );
    // SAFETY: the caller vouches for the buffers, and each spare one holds all the elements of its side.
    unsafe {
        let copy = set_apart(
            task,
            (dest.first, dest.span(counts[0])),
            (source.first, source.span(counts[1])),
        );
        source.first = copy.as_ref().map_or(source.first, |copy| copy.local);
        let on_node = |dest: Elements| {
            // To spread a mailbox's bytes takes a kernel on each member, and those that share a GPU take turns.
            let avoids_mailboxes =
                dest.step != size && task.job.chosen_heap() == Some(HeapKind::Device);
            let parts = Parts { avoids_mailboxes, ..Parts::new(source, &to, &from, longest) };
            copy_parts(task, parts, |member| Some(dest.skip(of(member).incoming.start)));
        };
        let Some(nodes) = &team.nodes else { return on_node(dest) };

        let mut spares: [HostBuffer; 2] = Default::default();
        let [arriving, leaving] = [(0, dest), (1, source)].map(|(side, it)| {
            match it.first.on_device || it.step != size {
                true => {
                    Elements::packed(Local::private(spares[side].room(counts[side] * size)), size)
                }
                false => it,
            }
        });
        task.node().complete_gpu();
        leaving.copy_from(task, source, counts[1]);
        let parts = |member| {
            let PairParts { outgoing, incoming, .. } = pair(member);
            [(leaving, outgoing), (arriving, incoming)]
                .map(|(of, part)| span(of.first.ptr, part.start * size, part.len() * size))
        };
        let is_far = |member: usize| nodes.node_of[member] != nodes.node_of[team.my_pe()];
        match padded {
            Some(len) => schedules::alltoall(&all_members(task), parts, len),
            None => {
                // This comes first, as a copy in the middle of their handshakes slows long messages down by a quarter.
                on_node(arriving);
                schedules::pairwise(&all_members(task), |member| {
                    is_far(member).then(|| parts(member))
                });
            }
        }
        dest.copy_from(task, arriving, counts[0]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_parts_share_messages_unless_they_are_few() {
        let padded = |count: fn(usize, usize) -> usize| {
            let of = |from| {
                let counts = (0..100).map(|to| count(from, to));
                let (longest, total) = (counts.clone().max().unwrap(), counts.sum());
                Announcement { longest, total, ..Announcement::default() }
            };
            padded_len(&Vec::from_iter((0..100).map(of)), 8)
        };
        assert_eq!(padded(|from, to| (from + to) % 33), Some(256));
        assert_eq!(padded(|from, to| (from + to) % 34), None);
        assert_eq!(padded(|_, to| if to == 7 { 4 } else { 0 }), Some(32), "a gather");
        assert_eq!(padded(|from, _| if from == 7 { 4 } else { 0 }), Some(32), "a scatter");
        assert_eq!(padded(|from, to| if to == from + 1 { 5 } else { 0 }), None, "a chain");
        assert_eq!(padded(|_, _| 0), None);
    }
}
