//! Collectives on the device heap.
//!
//! PEs that share a GPU take turns on it, even for copies. So the first member on each GPU is its worker, and
//! does the work of all there.

use super::elements::Elements;
use super::staging::{expose, in_place, resolve};
use super::{Operands, Reduction, Task};
use crate::backend::gpu::{Extent, GpuTeam, LocalGpu, Peers, ReducePlan};
use crate::backend::network::NodeMemory;
use crate::memory::{Local, Place, SegmentId};
use crate::node::BarrierGroup;

/// Elements that this member takes from the source of another on its node.
pub(super) struct Reading<'a> {
    pub(super) member: usize,
    pub(super) to: Elements<'a>,
    pub(super) from: Elements<'a>,
    pub(super) count: usize,
}

/// A [`Reading`] in a form that can go to a worker.
#[derive(Clone, Copy)]
struct DelegatedCopy {
    /// The destination's and the source's first element, and their steps.
    ends: [(Place, usize); 2],
    size: usize,
    count: usize,
}

/// The place of a buffer of this member's, if that is in the device heap.
#[inline]
pub(super) fn in_device_heap(task: &Task, buffer: Local, len: usize) -> Option<Place> {
    buffer.on_device.then(|| in_place(task, buffer, len, false))?.map(|exposed| exposed.place)
}

/// For each member on this node, the worker on its GPU.
fn workers(task: &Task) -> Vec<usize> {
    peers(task).workers(task.team.local_ranks())
}

fn peers<'a>(task: &Task<'a>) -> &'a Peers {
    task.node().gpu_peers.get().expect("a job with a device heap has connected its GPUs")
}

/// Collective on the node. Completes this member's `readings`, whose sources lie in the device heap.
///
/// # Safety
/// Each must be valid for its count.
#[inline(never)]
pub(super) unsafe fn copy_on_gpus(task: &Task, readings: &[Reading]) {
    let (workers, me, mut delegated) = (workers(task), task.me(), Vec::new());
    let is_shared = workers.iter().copied().ne(0..task.members());
    for &Reading { member, to, from, count } in readings.iter().filter(|it| it.count > 0) {
        match in_device_heap(task, to.first, to.span(count)).filter(|_| is_shared) {
            Some(place) => {
                let pe = task.team.local_members[member].place.pe;
                let heap = Place { pe, segment: SegmentId::Device, offset: 0 };
                let source = heap.skip(from.first.ptr.addr() - resolve(task, heap, 0).ptr.addr());
                let ends = [(place, to.step), (source, from.step)];
                delegated.push(DelegatedCopy { ends, size: to.size, count });
            }
            // SAFETY: the caller vouches for both ends.
            None => unsafe { to.start_copy_from(task, from, count) },
        }
    }
    if !is_shared {
        return task.node().complete_gpu();
    }
    // SAFETY: the list has that many bytes, and each member vouches for its buffers until the barrier.
    unsafe {
        let list = expose(task, Local::private(delegated.as_ptr()), size_of_val(&*delegated), true);
        let step = task.share_value((list.place, delegated.len()));
        for member in (0..task.members()).filter(|&member| workers[member] == me) {
            let (list, len): (Place, usize) = Task::shared(step, member);
            let list = resolve(task, list, len * size_of::<DelegatedCopy>()).ptr;
            (0..len)
                .for_each(|at| list.cast::<DelegatedCopy>().add(at).read_unaligned().start(task));
        }
        task.node().complete_gpu();
        task.node_barrier();
    }
}

impl DelegatedCopy {
    unsafe fn start(self, task: &Task) {
        let Self { ends, size, count } = self;
        let [to, from] = ends.map(|(place, step)| Elements {
            first: resolve(task, place, (count - 1) * step + size),
            size,
            step,
        });
        // SAFETY: its member vouches for both ends.
        unsafe { to.start_copy_from(task, from, count) }
    }
}

/// Reduces if kernels can do so for every member, and says whether they have. Members may differ in
/// their buffers, so they synchronise to find out.
pub(super) unsafe fn reduce_on_gpus(
    task: &Task,
    operands: Operands,
    reduction: Reduction,
    extent: Extent,
) -> bool {
    let possible =
        LocalGpu::IS_BUILT && task.team.nodes.is_none() && task.team.n_pes() <= GpuTeam::LIMITS[0];
    let Some((scalar, operator)) = reduction.arithmetic.filter(|_| possible) else {
        return false;
    };
    let (Operands { dest, source, .. }, len) = (operands, operands.len());
    let lens = [len, if extent == Extent::Scatter { len * task.team.n_pes() } else { len }];
    let place = |buffer, len| in_device_heap(task, buffer, len);
    let mine = place(dest, lens[0]).zip(place(source, lens[1])).map(<[Place; 2]>::from);

    // The members' kernels must see what this PE has asked its GPU to write.
    task.node().complete_gpu();
    let step = task.share_value(mine);
    // SAFETY: every member has just shared such a value.
    let places = |member| unsafe { Task::shared::<Option<[Place; 2]>>(step, member) };
    let buffers = (0..task.team.n_pes()).map(|member| {
        places(member).map(|places| [0, 1].map(|i| resolve(task, places[i], lens[i]).ptr))
    });
    let Some(buffers) = buffers.collect::<Option<Vec<_>>>() else { return false };

    let (workers, me) = (workers(task), task.me());
    let plan = ReducePlan { scalar, operator, extent, len, buffers: &buffers };
    if workers[me] == me {
        // SAFETY: each member vouches for its buffers until the barrier.
        let work = peers(task).gpu.complete(|stream| unsafe { plan.enqueue(stream, &workers, me) });
        task.node().expect(work);
    }
    task.node_barrier();
    true
}
