//! Prefix reductions.

use super::internode::{Messenger, all_members, leaders, schedules};
use super::on_gpus::reduce_on_gpus;
use super::reduce::{CHUNK_BETWEEN_NODES, in_slices};
use super::reduction::Tile;
use super::small::reduce_slots;
use super::staging::stage;
use super::task::SlotBuffer;
use super::{Operands, Reduction, Task, barrier};
use crate::backend::gpu::Extent;
use crate::memory::{Local, copy};
use crate::node::SLOT_BYTES;

/// Reduces the `source` of the members before this one, and if `inclusive` its own, into `dest`,
/// which may be the same buffer. With nothing to reduce, the result is zeroes.
pub(crate) unsafe fn scan(task: &Task, operands: Operands, reduction: Reduction, inclusive: bool) {
    let (Operands { dest, source, .. }, len) = (operands, operands.len());
    let extent = if inclusive { Extent::Inclusive } else { Extent::Exclusive };
    // SAFETY: the caller vouches for the buffers.
    unsafe {
        if let Some(nodes) = &task.team.nodes {
            let by_nodes = nodes.node_of.is_sorted();
            let scan = if by_nodes { scan_by_nodes } else { scan_by_messages };
            // In any other scan, each member hears from all.
            if len == 0 || len >= schedules::LARGE {
                barrier(task);
            }
            operands
                .chunks(CHUNK_BETWEEN_NODES)
                .for_each(|chunk| scan(task, chunk, reduction, inclusive));
        } else if len <= SLOT_BYTES {
            match task.team.my_pe() + usize::from(inclusive) {
                0 => {
                    task.share(source, len);
                    task.node().copy(dest, Local::private(SlotBuffer::zeroed().as_ptr()), len);
                }
                members => reduce_slots(task, members, operands, reduction.kernel),
            }
        } else if !reduce_on_gpus(task, operands, reduction, extent) {
            scan_on_node(task, operands, reduction, inclusive);
        }
    }
}

unsafe fn scan_on_node(task: &Task, operands: Operands, reduction: Reduction, inclusive: bool) {
    let (kernel, size) = (reduction.kernel, reduction.element.size);
    let (mut first, mut second) = (Tile::new(), Tile::new());
    let (mut before, mut after) = (first.ptr(), second.ptr());
    // SAFETY: the caller vouches for the buffers, and `in_slices` for what it passes.
    unsafe {
        let work = |inputs: &[*mut u8], outputs: &[*mut u8], offset, count| {
            before.write_bytes(0, count * size);
            for (member, (input, output)) in inputs.iter().zip(outputs).enumerate() {
                match member {
                    0 => copy::bytes(after, input.add(offset), count * size),
                    _ => kernel(after, before, input.add(offset), count),
                }
                let result = if inclusive { after } else { before };
                copy::bytes(output.add(offset), result, count * size);
                std::mem::swap(&mut before, &mut after);
            }
        };
        in_slices(task, operands, true, work);
    }
}

/// For a chunk, where each node's members are consecutive. The leaders scan their nodes' totals,
/// and each begins its node's scan with what came before.
unsafe fn scan_by_nodes(task: &Task, operands: Operands, reduction: Reduction, inclusive: bool) {
    let (Operands { dest, source, count, .. }, len) = (operands, operands.len());
    let (total, before) = (stage(task, len), stage(task, len));
    let (total, before) = (total.local, before.local);
    // SAFETY: the caller vouches for the buffers, and the stages are as long.
    unsafe {
        let reduce_tile = |inputs: &[*mut u8], outputs: &[*mut u8], offset, count| {
            reduction.apply(outputs[0].add(offset), inputs, offset, count);
        };
        in_slices(task, Operands { dest: total, ..operands }, true, reduce_tile);
        let carries = leaders(task).is_some_and(|leaders| {
            let both = Operands { dest: before, source: total, ..operands };
            schedules::scan(&leaders, both, reduction.kernel);
            leaders.me() > 0
        });
        if carries {
            task.node().copy(total, source, len);
            (reduction.kernel)(total.ptr, before.ptr, total.ptr, count);
        }
        let source = if carries { total } else { source };
        scan_on_node(task, Operands { source, ..operands }, reduction, inclusive);
        if carries && !inclusive {
            task.node().copy(dest, before, len);
        }
    }
}

/// For a chunk, where the nodes' members alternate, so that a node's total is of no use.
unsafe fn scan_by_messages(task: &Task, operands: Operands, reduction: Reduction, inclusive: bool) {
    let len = operands.len();
    let (with_own, before) = (stage(task, len), stage(task, len));
    let (with_own, before) = (with_own.local, before.local);
    let both = Operands { dest: before, source: with_own, ..operands };
    // SAFETY: the caller vouches for the buffers, and the stages are as long.
    unsafe {
        task.node().copy(with_own, operands.source, len);
        schedules::scan(&all_members(task), both, reduction.kernel);
        task.node().copy(operands.dest, if inclusive { with_own } else { before }, len);
    }
}
