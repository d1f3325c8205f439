//! Reductions. On a node each member reduces its slice of everyone's data, in the members' order, and
//! hands the result to all. One member computes each element, so all get the same bits.

use super::broadcast::broadcast_on_node;
use super::elements::Elements;
use super::exchange::{Parts, exchange};
use super::internode::{HostBuffer, leaders, schedules};
use super::on_gpus::reduce_on_gpus;
use super::operands::CHUNK;
use super::reduction::Tile;
use super::small::all_reduce_small;
use super::staging::{in_place, resolve, set_apart, stage};
use super::{Operands, Reduction, Task, alltoall};
use crate::backend::gpu::Extent;
use crate::backend::network::NodeMemory;
use crate::memory::{Local, Place, copy};
use crate::node::{BarrierGroup, SLOT_BYTES};

/// Bytes that are reduced between nodes at a time.
pub(super) const CHUNK_BETWEEN_NODES: usize = 1 << 20;

/// Reduces the members' `source`, and gives member `i` part `i`, of `count` elements.
pub(crate) unsafe fn reduce_scatter(task: &Task, operands: Operands, reduction: Reduction) {
    let (Operands { dest, source, count, size }, me) = (operands, task.team.my_pe());
    let (len, part) = (count * size * task.team.n_pes(), count * size);
    // SAFETY: the caller vouches for the buffers, and each stage is as long as what goes in it.
    unsafe {
        // With one member on each node, the parts need no reduction before they travel.
        if task.team.nodes.as_ref().is_some_and(|nodes| nodes.leaders.len() == task.team.n_pes()) {
            let mut all = HostBuffer::default();
            let all = all.room(len);
            alltoall(task, Operands { dest: Local::private(all), ..operands }, [1, 1]);
            let inputs =
                Vec::from_iter((0..task.team.n_pes()).map(|member| all.add(member * part)));
            return reduce_into(task, dest, &inputs, count, reduction);
        }
        if task.team.nodes.is_some() || len <= SLOT_BYTES {
            let whole = stage(task, len);
            reduce(task, Operands { dest: whole.local, count: len / size, ..operands }, reduction);
            return task.node().copy(dest, whole.local.skip(me * part), part);
        }
        if reduce_on_gpus(task, operands, reduction, Extent::Scatter) {
            return;
        }
        let is_in_place = dest.ptr == source.ptr.add(me * part);
        let copy = (!is_in_place).then(|| set_apart(task, (dest, part), (source, len))).flatten();
        let source = Elements::packed(copy.as_ref().map_or(source, |copy| copy.local), size);
        let (to, from) =
            (|member| member * count..(member + 1) * count, |_| me * count..(me + 1) * count);
        let parts = Parts { on_host: true, ..Parts::new(source, &to, &from, [count, len / size]) };
        exchange(task, parts, |range, part_of| {
            let inputs =
                Vec::from_iter((0..task.members()).map(|member| part_of(member).first.ptr));
            reduce_into(task, dest.skip(range.start * size), &inputs, range.len(), reduction);
        });
    }
}

/// Reduces `count` elements of the `inputs`, which are on the host, into `dest`.
unsafe fn reduce_into(
    task: &Task,
    dest: Local,
    inputs: &[*mut u8],
    count: usize,
    reduction: Reduction,
) {
    let (mut tile, size) = (Tile::new(), reduction.element.size);
    for (offset, count) in Tile::cover(0..count, size) {
        let out = if dest.on_device { tile.ptr() } else { dest.skip(offset).ptr };
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            reduction.apply(out, inputs, offset, count);
            task.node().copy(dest.skip(offset), Local::private(out), count * size);
        }
    }
}

/// Reduces the members' `source` into each member's `dest`, which may be the same buffer.
#[inline]
pub(crate) unsafe fn reduce(task: &Task, operands: Operands, reduction: Reduction) {
    // SAFETY: the caller vouches for the buffers.
    unsafe {
        if operands.len() <= SLOT_BYTES {
            all_reduce_small(task, operands, reduction.kernel);
        } else if !reduce_on_gpus(task, operands, reduction, Extent::All) {
            reduce_large(task, operands, reduction);
        }
    }
}

unsafe fn reduce_large(task: &Task, operands: Operands, reduction: Reduction) {
    let (size, me, spans_nodes) = (operands.size, task.me(), task.team.nodes.is_some());
    // SAFETY: `in_slices` vouches for what it passes.
    let reduce_tile = |inputs: &[*mut u8], outputs: &[*mut u8], offset, count| unsafe {
        // Across nodes, only the leader needs the node's share of the result.
        let (first, others) = if spans_nodes { (0, &[][..]) } else { (me, outputs) };
        let out = outputs[first].add(offset);
        reduction.apply(out, inputs, offset, count);
        for (_, other) in others.iter().enumerate().filter(|&(member, _)| member != first) {
            copy::bytes(other.add(offset), out, count * size);
        }
    };
    if !spans_nodes {
        // SAFETY: the caller vouches for the buffers.
        return unsafe { in_slices(task, operands, true, reduce_tile) };
    }
    let (leaders, mut spare) = (leaders(task), HostBuffer::default());
    for chunk @ Operands { dest, mut source, .. } in operands.chunks(CHUNK_BETWEEN_NODES) {
        let sum =
            if dest.on_device && me == 0 { Local::private(spare.room(chunk.len())) } else { dest };
        task.node().complete_gpu();
        // SAFETY: as above, and the spare buffer holds a chunk.
        unsafe {
            if task.members() > 1 || source.on_device {
                in_slices(task, Operands { dest: sum, ..chunk }, me == 0, reduce_tile);
                source = sum;
            }
            if let Some(leaders) = &leaders {
                schedules::all_reduce(
                    leaders,
                    Operands { dest: sum, source, ..chunk },
                    reduction.kernel,
                );
            }
            broadcast_on_node(task, Operands { source: sum, ..chunk }, 0);
        }
    }
}

/// Shares work on the elements among the members on this node, a chunk at a time.
///
/// `work` gets every member's input and output on the host, and the offset and count of a tile of this member's
/// slice. Of a private buffer only the others' slices are staged. Those are copied on to `dest` if it `is_wanted`.
pub(super) unsafe fn in_slices<'a>(
    task: &Task<'a>,
    operands: Operands<'a>,
    is_wanted: bool,
    mut work: impl FnMut(&[*mut u8], &[*mut u8], usize, usize),
) {
    let (me, members) = (task.me(), task.members());
    // Others must see what this PE has asked its GPU to write.
    task.node().complete_gpu();
    let most = (CHUNK * members / 2).clamp(CHUNK, 4 * CHUNK);
    for chunk @ Operands { dest, source, count, size } in operands.chunks(most) {
        // Slices begin on cache lines, so that no two members write to one.
        let (len, slice) = (chunk.len(), count.div_ceil(members).next_multiple_of(64));
        let slice = count.min(me * slice)..count.min((me + 1) * slice);
        // SAFETY: the caller vouches for the buffers, and the stage is as long.
        let copy_staged = |to: Local, from: Local| unsafe {
            let own = if to.on_device || from.on_device {
                len..len
            } else {
                slice.start * size..slice.end * size
            };
            task.node().copy(to, from, own.start);
            task.node().copy(to.skip(own.end), from.skip(own.end), len - own.end);
        };
        let exposed = [source, dest].map(|buffer| in_place(task, buffer, len, true));
        let staged = exposed.iter().any(Option::is_none).then(|| stage(task, len));
        let [input, output] =
            exposed.each_ref().map(|it| it.as_ref().or(staged.as_ref()).expect("it is staged"));
        if exposed[0].is_none() {
            copy_staged(input.local, source);
        }
        let [mut inputs, mut outputs] = addresses(task, [input.place, output.place], len);
        for (own, buffer) in [(&mut inputs[me], source), (&mut outputs[me], dest)] {
            *own = if buffer.on_device { *own } else { buffer.ptr };
        }
        Tile::cover(slice.clone(), size)
            .for_each(|(offset, count)| work(&inputs, &outputs, offset, count));
        task.node_barrier();
        if exposed[1].is_none() && is_wanted {
            copy_staged(dest, output.local);
        }
    }
}

/// Waits for the members on this node, and gives the host address of each one's `places`.
fn addresses<const N: usize>(task: &Task, places: [Place; N], len: usize) -> [Vec<*mut u8>; N] {
    let step = task.share_value(places);
    // SAFETY: every member has just shared as many places.
    let places = |member| unsafe { Task::shared::<[Place; N]>(step, member) };
    let members = 0..task.team.local_members.len();
    std::array::from_fn(|i| {
        members.clone().map(|member| resolve(task, places(member)[i], len).ptr).collect()
    })
}
