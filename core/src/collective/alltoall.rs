//! A part of every member's data to each member. The parts within a node go through its memory, and the others as
//! messages.

use std::ops::Range;

use super::exchange::{Elements, Parts, copy_parts};
use super::internode::{HostBuffer, all_members, schedules, span};
use super::small::join_slots;
use super::staging::set_apart;
use super::{Operands, Task, barrier};
use crate::backend::network::NodeMemory;
use crate::memory::Local;
use crate::node::SLOT_BYTES;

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
    let sent = Vec::from_iter(outgoing.iter().map(|part| [part.start, part.len(), longest, total]));
    let mut coming = vec![[0_usize; 4]; counts.len()];
    let (to, from) = (Local::private(coming.as_mut_ptr()), Local::private(sent.as_ptr()));
    // SAFETY: both tables have an entry for each member.
    unsafe { alltoall(task, Operands::bytes(to, from, size_of::<[usize; 4]>()), [1, 1]) };
    let counts = Vec::from_iter(coming.iter().map(|[_, count, ..]| *count));
    let dest = dest(counts.iter().copied().fold(0, usize::saturating_add));
    let on_node = || task.team.local_members.iter().map(|member| coming[member.rank]);
    let longest = [2, 3].map(|field| on_node().map(|it| it[field]).max().unwrap_or(0));
    let incoming = ranges(&counts);
    let pair = |member: usize| PairParts {
        outgoing: outgoing[member].clone(),
        incoming: incoming[member].clone(),
        origin: coming[member][0],
    };
    if size > 0 {
        let buffers = [dest, source].map(|buffer| Elements::packed(buffer, size));
        // SAFETY: the caller vouches for the buffers, and each part is what its member announced.
        unsafe { send_parts(task, buffers, &pair, longest, false) };
    }
    counts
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
    let together = n > 3 && len <= schedules::SMALL_PART;
    // SAFETY: the caller vouches for the buffers.
    unsafe { send_parts(task, buffers, &pair, [count, n * count], together) };
}

/// `longest` is as in [`Parts`]. With `together`, all parts are alike, and between nodes they share messages.
#[inline]
unsafe fn send_parts(
    task: &Task,
    [dest, mut source]: [Elements; 2],
    pair: &impl Fn(usize) -> PairParts,
    longest: [usize; 2],
    together: bool,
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
            let dest = |member| Some(dest.skip(of(member).incoming.start));
            copy_parts(task, Parts::new(source, &to, &from, longest), dest);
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
        if together {
            schedules::alltoall(
                &all_members(task),
                arriving.first.ptr,
                leaving.first.ptr,
                longest[0] * size,
            );
        } else {
            let bytes = |of: Elements, part: Range<usize>| {
                span(of.first.ptr, part.start * size, part.len() * size)
            };
            let parts = |member| {
                let PairParts { outgoing, incoming, .. } = pair(member);
                (nodes.node_of[member] != nodes.node_of[team.my_pe()])
                    .then(|| [bytes(leaving, outgoing), bytes(arriving, incoming)])
            };
            schedules::pairwise(&all_members(task), parts, || on_node(arriving));
        }
        dest.copy_from(task, arriving, counts[0]);
    }
}
