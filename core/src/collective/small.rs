//! The barrier, and collectives of at most one mailbox slot of data, which travels with it.

use std::ops::Range;

use super::internode::{leaders, schedules};
use super::task::SlotBuffer;
use super::{Operands, Task};
use crate::backend::network::NodeMemory;
use crate::base::scalar::{Operator, ReduceFn, Scalar};
use crate::memory::{Local, copy};
use crate::node::{BarrierGroup, SLOT_BYTES};

/// Waits for all members. Across nodes it is a reduction of no elements.
#[inline(always)]
pub(crate) fn barrier(task: &Task) {
    let nothing = Local::private(std::ptr::dangling::<u8>());
    match task.team.nodes {
        None => task.node_barrier(),
        // SAFETY: there are no elements.
        Some(_) => unsafe { merge_bytes(task, Operands::bytes(nothing, nothing, 0)) },
    }
}

/// [`all_reduce_small`] of bytes, of which each is zero on all members but one.
#[inline]
pub(super) unsafe fn merge_bytes(task: &Task, bytes: Operands) {
    // SAFETY: the caller vouches for the buffers.
    unsafe { all_reduce_small(task, bytes, Scalar::unsigned(1).kernel(Operator::Or)) }
}

/// Waits for all members, and reduces a slot's worth with `kernel`, which must suit the elements.
/// Every member gets the same bits.
#[inline]
pub(super) unsafe fn all_reduce_small(task: &Task, operands: Operands, kernel: ReduceFn) {
    let (Operands { dest, source, count, .. }, len) = (operands, operands.len());
    assert!(len <= SLOT_BYTES);
    // SAFETY: the caller vouches for the buffers and the kernel. Slots hold `len` bytes, and stay
    // as they are until this PE's next barrier.
    unsafe {
        if task.team.flat {
            return reduce_slots(task, task.members(), operands, kernel);
        }
        let step = task.next_barrier();
        step.through_leader(|slot| {
            let (slot, mut own) = (Local::private(slot.get()), SlotBuffer::uninit());
            let leaders = leaders(task);
            // The slot is left free for another node's operand.
            let sum = if leaders.is_some() { Local::private(own.as_mut_ptr()) } else { slot };
            task.node().copy(sum, source, len);
            if task.me() == 0 {
                for member in 1..task.members() {
                    kernel(sum.ptr, sum.ptr, step.data(member).get().cast(), count);
                }
            }
            if let Some(leaders) = &leaders {
                schedules::all_reduce(
                    leaders,
                    Operands { dest: slot, source: sum, ..operands },
                    kernel,
                );
                task.check_messages();
            }
        });
        task.node().copy(dest, Local::private(step.data(0).get()), len);
    }
}

/// Shares the source, and reduces the slots of the first `members`, at least one.
#[inline]
pub(super) unsafe fn reduce_slots(task: &Task, members: usize, operands: Operands, op: ReduceFn) {
    let (Operands { dest, source, count, .. }, len) = (operands, operands.len());
    assert!(len <= SLOT_BYTES);
    let (mut own, mut sum) = (SlotBuffer::uninit(), SlotBuffer::uninit());
    let own = Local::private(own.as_mut_ptr());
    // SAFETY: the caller vouches for the buffers, and `own` and `sum` are as large as a slot.
    unsafe {
        // A reader can take a slot's cache line away, so its writer reads a copy.
        task.node().copy(own, source, len);
        let step = task.share(own, len);
        let slot = |member| -> *const u8 {
            if member == task.me() { own.ptr } else { step.data(member).get().cast() }
        };
        let to = if dest.on_device { sum.as_mut_ptr().cast() } else { dest.ptr };
        if members == 1 {
            copy::bytes(to, slot(0), len);
        }
        for member in 1..members {
            op(to, if member == 1 { slot(0) } else { to }, slot(member), count);
        }
        task.node().copy(dest, Local::private(to), len);
    }
}

/// On a flat team: shares the source, at most a slot's worth, and joins the same `part` of each member's in `dest`.
#[inline]
pub(super) unsafe fn join_slots(task: &Task, bytes: Operands, part: Range<usize>) {
    let (Operands { dest, source, count: len, .. }, mut own) = (bytes, SlotBuffer::uninit());
    assert!(len <= SLOT_BYTES && part.end <= len);
    let own = Local::private(own.as_mut_ptr());
    task.node().complete_gpu();
    // SAFETY: the caller vouches for the buffers, and `own` is as large as a slot.
    unsafe {
        task.node().copy(own, source, len);
        let step = task.share(own, len);
        for member in 0..task.members() {
            let slot =
                if member == task.me() { own } else { Local::private(step.data(member).get()) };
            task.node().copy(dest.skip(member * part.len()), slot.skip(part.start), part.len());
        }
    }
}

/// The largest of all members' words, position by position.
#[inline]
pub(crate) fn max<const N: usize>(task: &Task, mut words: [u64; N]) -> [u64; N] {
    if task.team.flat {
        let step = task.share_value(words);
        let others = (0..task.members()).filter(|&member| member != task.me());
        // SAFETY: every member has just shared as many words.
        let all = others.map(|member| unsafe { Task::shared(step, member) });
        return all.fold(words, |a, b: [u64; N]| std::array::from_fn(|i| a[i].max(b[i])));
    }
    let buffer = Local::private(words.as_mut_ptr());
    let operands = Operands { dest: buffer, source: buffer, count: N, size: 8 };
    // SAFETY: the buffer has `N` elements of the kernel's type.
    unsafe { all_reduce_small(task, operands, Scalar::unsigned(8).kernel(Operator::Max)) };
    words
}

/// Whether each of two words is equal on all members.
pub(crate) fn all_equal(task: &Task, [a, b]: [u64; 2]) -> [bool; 2] {
    let [max_a, not_min_a, max_b, not_min_b] = max(task, [a, !a, b, !b]);
    [max_a == !not_min_a, max_b == !not_min_b]
}
