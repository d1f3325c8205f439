//! Transfers that the host issues.
//!
//! Between two ends that the GPU reaches, a transfer is one copy or one kernel. Other host memory
//! goes through pinned chunks: the host packs or unpacks one while the GPU works on the next.

use std::iter::successors;
use std::ops::Range;
use std::{ptr, slice};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::queue::{CHUNK, HostQueue, Purpose, Staged};
use super::stretches::each_stretch;
use crate::backend::gpu::DeviceTransfer;
use crate::backend::gpu::device::layout::BlockOffsets;
use crate::backend::gpu::device::{Side, Spacing};
use crate::base::Result;
use crate::base::scalar::Scalar;
use crate::memory::{Action, Atomic, AtomicOp, Completion, Pattern, Transfer, copy};

/// Up to this size pinned memory is staged too, since the call then need not wait for the GPU.
const SMALL: usize = 16 << 10;

/// See [`super::LocalGpu::transfer`].
pub(super) unsafe fn carry_out(
    queue: &mut HostQueue,
    remote: *mut u8,
    remote_on_device: bool,
    transfer: Transfer,
) -> Result<()> {
    let Transfer { action, pattern, local, completion } = transfer;
    let (len, block) = (pattern.bytes(), pattern.block());
    if len == 0 {
        return Ok(());
    }
    if let Pattern::Indexed { indices, .. } = pattern
        && block > CHUNK
    {
        return indices.iter().enumerate().try_for_each(|(position, index)| {
            let (pattern, local) = (Pattern::Run(block), local.skip(position * block));
            let one = Transfer { pattern, local, ..transfer };
            // SAFETY: the caller vouches for every block.
            unsafe { carry_out(queue, remote.add(index * block), remote_on_device, one) }
        });
    }

    let adds = matches!(action, Action::Accumulate { .. });
    let pinned = |ptr| if len > SMALL { queue.stream.device.pins.on_gpu(ptr) } else { None };
    let remote_on_gpu =
        if remote_on_device { Some(remote) } else { pinned(remote).filter(|_| !adds) };
    let local_on_gpu = if local.on_device { Some(local.ptr) } else { pinned(local.ptr) };
    let ends = [remote_on_gpu.unwrap_or(remote), local_on_gpu.unwrap_or(local.ptr)];
    let plan = DeviceTransfer::new(action, pattern, ends[0], ends[1]);
    let to_gpu = if action == Action::Get { local_on_gpu } else { remote_on_gpu }.is_some();
    let direct = remote_on_gpu.is_some() && local_on_gpu.is_some();

    // SAFETY: the caller vouches for both ends, and each function gets them where it needs them.
    unsafe {
        match (direct, to_gpu) {
            (true, _) if overlaps_itself(plan) => by_way_of_host(queue, plan)?,
            (true, _) => {
                let is_indexed = matches!(pattern, Pattern::Indexed { .. });
                let step = if is_indexed { chunk_len(pattern) } else { len };
                ranges(len, step).try_for_each(|range| enqueue(queue, plan, range))?;
            }
            (false, true) => upload(queue, plan)?,
            (false, false) => download(queue, plan)?,
        }
    }
    let must_wait = completion == Completion::Blocking && (direct || action == Action::Get);
    if adds || must_wait { queue.drain() } else { Ok(()) }
}

fn ranges(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// The bytes that one launch takes when they, or their indices, are staged.
fn chunk_len(pattern: Pattern) -> usize {
    match pattern {
        Pattern::Indexed { block, .. } => CHUNK / block.max(size_of::<BlockOffsets>()) * block,
        Pattern::Run(_) | Pattern::Grid(_) => CHUNK,
    }
}

fn overlaps_itself(plan: DeviceTransfer) -> bool {
    matches!(plan.pattern, Pattern::Run(len) if plan.to.ptr.addr().abs_diff(plan.from.ptr.addr()) < len)
}

/// Whether the transfer copies one word that is aligned at `end`.
fn is_word(plan: DeviceTransfer, end: Side) -> bool {
    matches!((plan.action, plan.pattern), (Action::Put | Action::Get, Pattern::Run(len @ (1 | 2 | 4 | 8)))
        if end.ptr.addr().is_multiple_of(len))
}

/// A packed end for which byte `start` of the transfer lies in `staged`.
fn packed(staged: Staged, start: usize) -> Side {
    Side { ptr: staged.on_gpu.wrapping_sub(start), spacing: Spacing::Packed }
}

/// Enqueues the bytes `range` of a transfer whose ends the GPU reaches.
unsafe fn enqueue(queue: &mut HostQueue, plan: DeviceTransfer, range: Range<usize>) -> Result<()> {
    let (mut plan, mut offsets) = (plan, ptr::null());
    if let Pattern::Indexed { block, indices } = plan.pattern {
        if [plan.to, plan.from].iter().all(|end| end.spacing != Spacing::Remote) {
            plan.pattern = Pattern::Run(plan.pattern.bytes());
        } else {
            let positions = range.start / block..range.end / block;
            let staged =
                queue.stage(Purpose::Offsets, positions.len() * size_of::<BlockOffsets>())?;
            // SAFETY: the staged bytes are aligned, initialised, and nobody else's until the launch.
            let table =
                unsafe { slice::from_raw_parts_mut(staged.on_host.cast(), positions.len()) };
            let (first, is_scatter) = (positions.start, plan.to.spacing == Spacing::Remote);
            let grouped = is_scatter.then(|| by_index(&indices[positions])).flatten();
            for (at, pair) in table.iter_mut().enumerate() {
                let position = first + grouped.as_ref().map_or(at, |grouped| grouped[at] as usize);
                let offset = |end: Side| match end.spacing {
                    Spacing::Remote => (indices[position] * block).cast_signed(),
                    Spacing::Local | Spacing::Packed => (position * block).cast_signed(),
                };
                *pair = BlockOffsets { to: offset(plan.to), from: offset(plan.from) };
            }
            offsets = staged.on_gpu.cast();
        }
    }
    // SAFETY: the caller vouches for the ends.
    unsafe { queue.transfer(plan, range, offsets) }
}

/// The positions of `indices`, with those of each index together and in order. `None` if no index repeats.
fn by_index(indices: &[usize]) -> Option<Vec<u32>> {
    let mut latest = FxHashMap::with_capacity_and_hasher(indices.len(), FxBuildHasher);
    // Each position leads to the next with its index. None leads to 0, which so marks the end.
    let (mut firsts, mut next) = (Vec::new(), vec![0; indices.len()]);
    for (position, &index) in (0..).zip(indices) {
        match latest.insert(index, position) {
            Some(before) => next[before as usize] = position,
            None => firsts.push(position),
        }
    }
    let chain =
        |&first| successors(Some(first), |&at| Some(next[at as usize]).filter(|&it| it > 0));
    (firsts.len() < indices.len()).then(|| firsts.iter().flat_map(chain).collect())
}

/// From host memory to the GPU. The source is free on return.
unsafe fn upload(queue: &mut HostQueue, plan: DeviceTransfer) -> Result<()> {
    let (len, chunk) = (plan.pattern.bytes(), chunk_len(plan.pattern));
    if is_word(plan, plan.to) {
        let mut set = Atomic::new(AtomicOp::Set, Scalar::unsigned(len as u8), 0);
        // SAFETY: the caller vouches for both ends.
        return unsafe {
            copy::load((&raw mut set.value).cast(), plan.from.ptr, len);
            queue.atomic(plan.to.ptr, set, false, false).map(drop)
        };
    }
    let mut range = 0..len.min(chunk);
    let mut staged = queue.stage(Purpose::Data, range.len())?;
    each_stretch(plan.pattern, plan.from, chunk, |stretch| {
        // SAFETY: the stretch lies within the staged range, and the caller vouches for the ends.
        unsafe {
            stretch.copy(Action::Get, staged.on_host.add(stretch.bytes.start - range.start));
            if stretch.bytes.end == range.end {
                let from = packed(staged, range.start);
                enqueue(queue, DeviceTransfer { from, ..plan }, range.clone())?;
                range = range.end..len.min(range.end + chunk);
                staged = queue.stage(Purpose::Data, range.len())?;
            }
        }
        Ok(())
    })
}

/// From the GPU to host memory, complete on return.
unsafe fn download(queue: &mut HostQueue, plan: DeviceTransfer) -> Result<()> {
    if is_word(plan, plan.from) {
        let len = plan.pattern.bytes();
        let fetch = Atomic::new(AtomicOp::Fetch, Scalar::unsigned(len as u8), 0);
        // SAFETY: the caller vouches for both ends.
        unsafe {
            let bits = queue.atomic(plan.from.ptr, fetch, true, false)?;
            copy::store(plan.to.ptr, (&raw const bits).cast(), len);
        }
        return Ok(());
    }
    let mut chunks = ranges(plan.pattern.bytes(), chunk_len(plan.pattern));
    let mut request = |queue: &mut HostQueue| -> Result<_> {
        let Some(range) = chunks.next() else { return Ok(None) };
        let staged = queue.stage(Purpose::Data, range.len())?;
        let gather =
            DeviceTransfer { action: Action::Get, to: packed(staged, range.start), ..plan };
        // SAFETY: the caller vouches for the source.
        unsafe { enqueue(queue, gather, range.clone())? };
        Ok(Some((staged.on_host, range, queue.mark()?)))
    };
    let (mut bytes, mut range) = (ptr::null_mut::<u8>(), 0..0);
    let mut next = request(queue)?;
    let action = if plan.action == Action::Get { Action::Put } else { plan.action };
    each_stretch(plan.pattern, plan.to, chunk_len(plan.pattern), |stretch| {
        if stretch.bytes.start == range.end {
            let sequence;
            (bytes, range, sequence) = next.take().expect("the chunks cover the stretches");
            next = request(queue)?;
            queue.wait(sequence)?;
        }
        // SAFETY: the stretch has arrived, and the caller vouches for the destination.
        unsafe { stretch.copy(action, bytes.add(stretch.bytes.start - range.start)) };
        Ok(())
    })
}

/// Reads the whole source first, as a copy between overlapping runs must.
unsafe fn by_way_of_host(queue: &mut HostQueue, plan: DeviceTransfer) -> Result<()> {
    let mut buffer = vec![0_u8; plan.pattern.bytes()];
    let host = Side { ptr: buffer.as_mut_ptr(), spacing: Spacing::Local };
    // SAFETY: the caller vouches for the ends, and the buffer is free once `upload` returns.
    unsafe {
        download(queue, DeviceTransfer { action: Action::Get, to: host, ..plan })?;
        upload(queue, DeviceTransfer { from: host, ..plan })
    }
}
