//! One member's data to all.
//!
//! The root of a small broadcast does not wait for the others.

use std::sync::atomic::Ordering::Relaxed;

use super::elements::Elements;
use super::internode::{HostBuffer, leaders_of_broadcast, schedules, span};
use super::on_gpus::{Reading, copy_on_gpus};
use super::operands::CHUNK;
use super::staging::{expose, in_place, resolve};
use super::{Operands, Task, barrier};
use crate::backend::network::NodeMemory;
use crate::base::mix;
use crate::memory::{Local, Place};
use crate::node::{BarrierGroup, SLOT_BYTES};

/// Bytes from which a root with nothing else to do takes on a share of the others' copying.
const PUSH_FROM: usize = 32 << 10;

/// Bytes that go to the other nodes before the members on each get them.
const CHUNK_BETWEEN_NODES: usize = 8 << 20;

/// Between nodes, the members wait for each other once broadcasts have cost this much. That bounds what a late
/// node has to keep. A broadcast costs its bytes, and [`LEAST_COST`] more.
const MOST_AHEAD: usize = 32 << 20;
const LEAST_COST: usize = 4 << 10;

/// What the root has ready.
#[derive(Clone, Copy)]
struct RootChunk {
    place: Place,
    len: usize,
    /// The first bytes, which the root itself writes to each [`PushTarget`].
    pushed: usize,
}

/// A member's destination, if the root can write it.
type PushTarget = Option<Place>;

/// Copies `source` on member `root` to `dest` on every member.
#[inline]
pub(crate) unsafe fn broadcast(task: &Task, operands: Operands, root: usize) {
    // SAFETY: the caller vouches for the buffers.
    unsafe {
        match task.team.nodes {
            None => broadcast_on_node(task, operands, root),
            Some(_) => broadcast_across_nodes(task, operands, root),
        }
    }
}

/// From the member with index `root` on this node to the others.
#[inline]
pub(super) unsafe fn broadcast_on_node(task: &Task, operands: Operands, root: usize) {
    let (Operands { dest, source, .. }, len) = (operands, operands.len());
    // SAFETY: the caller vouches for the buffers, and a slot has the root's bytes.
    unsafe {
        if task.members() == 1 {
            task.node().copy(dest, source, len);
        } else if len <= SLOT_BYTES {
            let step = task.share_from(root, source, len);
            let from =
                if root == task.me() { source } else { Local::private(step.data(root).get()) };
            task.node().copy(dest, from, len);
        } else {
            broadcast_large(task, operands, root);
        }
    }
}

/// A symmetric source is read whole, and a root that has no copy of its own to make helps with
/// the others'. A private source goes through scratch memory a chunk at a time, and the root
/// stages each while the others read the one before.
unsafe fn broadcast_large(task: &Task, operands: Operands, root: usize) {
    let (Operands { dest, source, .. }, len) = (operands, operands.len());
    if root != task.team.local_rank {
        // SAFETY: the caller vouches for the destination.
        return unsafe { receive_from_root(task, dest, len, root) };
    }
    let is_whole = in_place(task, source, len, false).is_some();
    let is_idle = is_whole && dest.ptr == source.ptr && !source.on_device;
    let helps = is_idle && len >= PUSH_FROM && !task.node().spin.is_oversubscribed();
    let pushed = if helps { (len / task.members()).next_multiple_of(64) } else { 0 };
    let (step, mut being_read) = (if is_whole { len.max(1) } else { CHUNK }, None);
    for done in (0..len).step_by(step) {
        let part = step.min(len - done);
        // SAFETY: each part lies within the buffers, and the others have shared a `PushTarget`.
        unsafe {
            let exposed = expose(task, source.skip(done), part, false);
            let step = task.share_value(RootChunk { place: exposed.place, len: part, pushed });
            let is_in_device_heap = being_read.insert(exposed).local.on_device;
            if is_in_device_heap {
                broadcast_on_gpus(task, operands, root);
                break;
            }
            task.node().copy(dest.skip(done), source.skip(done), part);
            let others = (0..task.members()).filter(|&member| helps && member != task.me());
            for target in others.filter_map(|member| Task::shared::<PushTarget>(step, member)) {
                task.node().copy(resolve(task, target, pushed), source, pushed);
            }
        }
    }
    task.node_barrier();
    drop(being_read);
}

unsafe fn receive_from_root<'a>(task: &Task<'a>, dest: Local<'a>, len: usize, root: usize) {
    let target: PushTarget = in_place(task, dest, len, true).map(|dest| dest.place);
    let mut done = 0;
    while done < len {
        // SAFETY: the root has shared a `RootChunk`, which is cut to what `dest` has room for.
        unsafe {
            let part: RootChunk = Task::shared(task.share_value(target), root);
            let (from, end) = (resolve(task, part.place, part.len), part.len.min(len - done));
            if from.on_device {
                broadcast_on_gpus(task, Operands::bytes(dest, from, end), root);
                break;
            }
            let start = target.map_or(0, |_| part.pushed.min(end));
            task.node().copy(dest.skip(done + start), from.skip(start), end - start);
            done += part.len;
        }
    }
    task.node_barrier();
}

/// Every member gives the root's source, which lies in the device heap.
unsafe fn broadcast_on_gpus(task: &Task, operands: Operands, root: usize) {
    let [to, from] = [operands.dest, operands.source].map(|buffer| Elements::packed(buffer, 1));
    // SAFETY: the caller vouches for the buffers.
    unsafe { copy_on_gpus(task, &[Reading { member: root, to, from, count: operands.len() }]) }
}

/// The root acts for its node, and the leader for every other.
unsafe fn broadcast_across_nodes(task: &Task, operands: Operands, root: usize) {
    let (team, bytes) =
        (task.team, Operands::bytes(operands.dest, operands.source, operands.len()));
    let root_node = team.nodes.as_ref().map_or(0, |nodes| nodes.node_of[root] as usize);
    let local_root = team.local_members.iter().position(|member| member.rank == root).unwrap_or(0);
    let (leaders, mut spare) = (leaders_of_broadcast(task, root), HostBuffer::default());
    task.leave_early();
    let broadcasts = &team.collectives.broadcasts;
    broadcasts.store(mix(broadcasts.load(Relaxed), task.tag), Relaxed);
    for chunk in bytes.chunks(CHUNK_BETWEEN_NODES).chain((bytes.count == 0).then_some(bytes)) {
        let cost = team.collectives.broadcast_cost.load(Relaxed) + chunk.count + LEAST_COST;
        team.collectives.broadcast_cost.store(if cost > MOST_AHEAD { 0 } else { cost }, Relaxed);
        if cost > MOST_AHEAD {
            barrier(task);
        }
        let mut data = if root == team.my_pe() { chunk.source } else { chunk.dest };
        // SAFETY: the caller vouches for the buffers, and the spare one holds a chunk.
        unsafe {
            if let Some(leaders) = &leaders {
                if data.on_device {
                    data = Local::private(spare.room(chunk.count));
                    if root == team.my_pe() {
                        task.node().copy(data, chunk.source, chunk.count);
                    }
                }
                task.node().complete_gpu();
                schedules::broadcast(leaders, span(data.ptr, 0, chunk.count), root_node);
            }
            broadcast_on_node(task, Operands { source: data, ..chunk }, local_root);
        }
    }
}
