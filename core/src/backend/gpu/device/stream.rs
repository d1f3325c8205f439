//! Enqueues work on one stream, the engine's or the program's. Nothing here waits for it.
//!
//! The unsafe methods take addresses that the GPU can use, and that stay valid until the work is done.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Device;
use super::kernels::Builtin;
use super::layout::{
    AtomicArgs, AtomicRequest, BlockOffsets, Stride, TransferArgs, WordOp, WordOpsArgs, padded,
};
use crate::backend::gpu::api::MemOp;
use crate::backend::gpu::{LaunchShape, RawHandle};
use crate::base::Result;
use crate::base::scalar::{Cmp, Scalar};
use crate::memory::{Action, Atomic, AtomicOp, MAX_DIMS, Pattern};

/// Threads in a workgroup: a multiple of every wave's width.
const GROUP: usize = 256;
const MAX_GROUPS: usize = 1 << 20;

/// A live stream.
#[derive(Clone, Copy)]
pub(crate) struct StreamRef<'a> {
    pub(in crate::backend::gpu) device: &'a Arc<Device>,
    pub(crate) raw: RawHandle,
}

/// How a pattern's blocks are spaced at one end of a transfer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spacing {
    Remote,
    Local,
    /// One after the other.
    Packed,
}

/// One end of a transfer: where its first block lies, and how the others follow.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub(crate) ptr: *mut u8,
    pub(crate) spacing: Spacing,
}

/// A transfer, with its ends in the order in which the bytes flow.
#[derive(Clone, Copy)]
pub(crate) struct DeviceTransfer<'a> {
    pub(crate) action: Action,
    pub(crate) pattern: Pattern<'a>,
    pub(crate) to: Side,
    pub(crate) from: Side,
    /// Whether both ends are pinned memory. The driver's copy would then block the host until the
    /// stream gets there, so a kernel copies.
    pub(crate) within_host: bool,
}

impl<'a> DeviceTransfer<'a> {
    pub(crate) fn new(action: Action, pattern: Pattern<'a>, there: *mut u8, here: *mut u8) -> Self {
        let remote = Side { ptr: there, spacing: Spacing::Remote };
        let local = Side { ptr: here, spacing: Spacing::Local };
        let (to, from) = if action == Action::Get { (local, remote) } else { (remote, local) };
        Self { action, pattern, to, from, within_host: false }
    }

    /// The kernel for the bytes `range`, with its threads and arguments, unless the driver's copy does
    /// for them. `offsets` is as for [`StreamRef::transfer`]. A copy's unit has at most `widest` bytes.
    pub(crate) fn kernel(
        &self,
        range: Range<usize>,
        offsets: *const BlockOffsets,
        widest: usize,
    ) -> Option<(Builtin, usize, TransferArgs)> {
        let (to, from, block) = (self.to.ptr, self.from.ptr, self.pattern.block());
        let range = if offsets.is_null() { range } else { 0..range.len() };
        let (dims, rank) = self.dims();
        let strides = dims[..rank].iter().fold(0, |bits, dim| bits | dim.to | dim.from);
        let bits =
            to.addr() | from.addr() | block | strides.cast_unsigned() | range.start | range.end;
        let aligned = 1 << (bits | 16).trailing_zeros();
        // Within device memory, the driver's copy may tear a word.
        let is_word = range.len() == aligned && (2..=8).contains(&aligned);
        let is_run = matches!(self.pattern, Pattern::Run(_));
        let (kernel, unit, scale) = match self.action {
            Action::Combine(..) => unreachable!("a list of atomics is for host memory"),
            Action::Accumulate { scalar, scale } => {
                (Builtin::Accumulate(scalar), scalar.size(), scale)
            }
            _ if is_run && !is_word && !self.within_host => return None,
            _ => (Builtin::Copy(widest.min(aligned) as u8), widest.min(aligned), 0),
        };
        let args = TransferArgs {
            to,
            from,
            offsets,
            begin: range.start / unit,
            end: range.end / unit,
            block: block / unit,
            rank,
            aligned: usize::from(aligned >= unit),
            scale: bytemuck::cast(scale),
            strides: dims,
        };
        // One thread takes the blocks in order, as the host does.
        Some((kernel, if may_collide(block, &dims[..rank]) { 1 } else { range.len() / unit }, args))
    }

    fn dims(&self) -> ([Stride; MAX_DIMS], usize) {
        let mut dims = [Stride::default(); MAX_DIMS];
        let Pattern::Grid(grid) = self.pattern else { return (dims, 0) };
        let mut packed = self.pattern.block();
        for (out, dim) in dims.iter_mut().zip(grid.dims()) {
            let stride = |end: Side| match end.spacing {
                Spacing::Remote => dim.remote.cast_signed(),
                Spacing::Local => dim.local,
                Spacing::Packed => packed.cast_signed(),
            };
            *out = Stride { count: dim.count, to: stride(self.to), from: stride(self.from) };
            packed *= dim.count;
        }
        (dims, grid.dims().len())
    }
}

/// Whether two blocks might share bytes of the destination.
fn may_collide(block: usize, dims: &[Stride]) -> bool {
    let inside = |outer: usize| {
        let key = |dim: usize| (dims[dim].to.unsigned_abs(), dim);
        let inner = (0..dims.len()).filter(|&dim| key(dim) < key(outer));
        block + inner.map(|dim| key(dim).0 * (dims[dim].count - 1)).sum::<usize>()
    };
    (0..dims.len()).any(|dim| dims[dim].to.unsigned_abs() < inside(dim))
}

/// The stream memory operation for `atomic`, if there is one.
pub(crate) fn as_write(word: *mut u8, atomic: Atomic) -> Option<MemOp> {
    let Atomic { op, scalar, value, .. } = atomic;
    (op == AtomicOp::Set && scalar.width >= 4)
        .then(|| MemOp::write(word, scalar.width, value as u64))
}

impl<'a> StreamRef<'a> {
    /// # Safety
    /// `raw` must be a stream of the device that outlives the result.
    pub(in crate::backend::gpu) unsafe fn new(device: &'a Arc<Device>, raw: RawHandle) -> Self {
        Self { device, raw }
    }

    pub(crate) fn is_idle(self) -> Result<bool> {
        let driver = &self.device.driver;
        // SAFETY: the stream is live. Synchronising flushes what a failed kernel has printed.
        unsafe { driver.is_idle(self.raw).inspect_err(|_| _ = driver.synchronize(self.raw)) }
    }

    /// The number of the capture that the stream is in, if it is in one.
    pub(crate) fn capture_id(self) -> Result<Option<u64>> {
        // SAFETY: the stream is live.
        unsafe { self.device.driver.capture_id(self.raw) }
    }

    /// Launches one of the built-in kernels with `threads` threads, or as many as make sense.
    pub(crate) unsafe fn launch<T>(self, kernel: Builtin, threads: usize, args: &T) -> Result<()> {
        let groups = threads.div_ceil(GROUP).min(MAX_GROUPS) as u32;
        let block = [threads.min(GROUP) as u32, 1, 1];
        let shape = LaunchShape { grid: [groups, 1, 1], block, shared_bytes: 0 };
        let launch = (self.device.kernels()?.get(kernel), shape, &[ptr::from_ref(args).cast()][..]);
        // SAFETY: the caller passes the arguments that the kernel takes.
        unsafe { self.device.driver.launch(self.raw, launch) }
    }

    /// Enqueues writes and waits, in order. A kernel does those that the stream cannot.
    pub(in crate::backend::gpu) unsafe fn mem_ops(self, ops: &[MemOp]) -> Result<()> {
        let Device { driver, can, has_peer_gpus, .. } = &**self.device;
        let by_kernel = |ops: &mut dyn ExactSizeIterator<Item = MemOp>| {
            let encode = |MemOp { word, width, wait, value }| {
                let cmp = wait.map_or(-1, |cmp| cmp as i32);
                WordOp { word: word.addr(), value, width: width.into(), cmp }
            };
            let args = WordOpsArgs { count: ops.len(), ops: padded(ops.map(encode)) };
            // SAFETY: the caller vouches for the words.
            unsafe { self.launch(Builtin::WordOps, 1, &args) }
        };
        // A stream's wait can end before another GPU's earlier writes are visible. If the GPU cannot
        // flush those, a kernel follows each run of waits and acquires the same words.
        let must_acquire = can.mem_ops && !can.flushes_remote_writes && has_peer_gpus.load(Relaxed);
        let runs = ops.chunk_by(|a, b| !must_acquire || a.wait.is_some() == b.wait.is_some());
        runs.flat_map(|run| run.chunks(MemOp::BATCH)).try_for_each(|ops| {
            // SAFETY: the caller vouches for the words.
            if !unsafe { driver.mem_ops(self.raw, ops)? } {
                by_kernel(&mut ops.iter().copied())
            } else if must_acquire && ops[0].wait.is_some() {
                by_kernel(&mut ops.iter().map(|op| MemOp::wait(op.word, op.width, Cmp::Ge, 0)))
            } else {
                Ok(())
            }
        })
    }

    /// Holds the stream until the 8-byte `word` compares so with `value`.
    pub(crate) unsafe fn wait(self, word: *mut u8, cmp: Cmp, value: u64) -> Result<()> {
        // SAFETY: the caller vouches for the word.
        unsafe { self.mem_ops(&[MemOp::wait(word, 8, cmp, value)]) }
    }

    /// Stores `bytes`, which travel in the stream as the widest words that their place allows.
    pub(crate) unsafe fn store(self, mut to: *mut u8, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let width = 1 << (to.addr() | 8).trailing_zeros().min(bytes.len().ilog2());
            let value = u128::from_le_bytes(padded(bytes[..width].iter().copied()));
            let set = Atomic::new(AtomicOp::Set, Scalar::unsigned(width as u8), value);
            // SAFETY: the caller vouches for the bytes.
            unsafe { self.atomic(to, set, ptr::null_mut(), false)? };
            (to, bytes) = (to.wrapping_add(width), &bytes[width..]);
        }
        Ok(())
    }

    pub(crate) unsafe fn zero(self, at: *mut u8, len: usize) -> Result<()> {
        // SAFETY: the caller vouches for the bytes.
        if len == 0 { Ok(()) } else { unsafe { self.device.driver.zero(self.raw, at, len) } }
    }

    pub(crate) unsafe fn copy(self, to: *mut u8, from: *const u8, len: usize) -> Result<()> {
        // SAFETY: the caller vouches for the bytes.
        unsafe { self.device.driver.copy(self.raw, to, from, len) }
    }

    /// Applies `atomic`, and writes the old bits to `old` unless that is null. A set `by_kernel` is
    /// no stream memory operation: on host memory, a kernel's concurrent atomic would undo that.
    pub(crate) unsafe fn atomic(
        self,
        word: *mut u8,
        atomic: Atomic,
        old: *mut u8,
        by_kernel: bool,
    ) -> Result<()> {
        let request = AtomicRequest::new(word, atomic);
        let args = AtomicArgs { request, old, completed: ptr::null_mut(), sequence: 0 };
        // SAFETY: the caller vouches for the addresses.
        unsafe {
            match as_write(word, atomic).filter(|_| !by_kernel) {
                Some(write) => self.mem_ops(&[write]),
                None => self.launch(Builtin::Atomic(atomic.scalar), 1, &args),
            }
        }
    }

    /// Moves the bytes `range` of a transfer, counted block by block. An indexed transfer goes whole
    /// blocks at a time, and `offsets` has the offsets of those in `range`.
    pub(crate) unsafe fn transfer(
        self,
        transfer: DeviceTransfer,
        range: Range<usize>,
        offsets: *const BlockOffsets,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both ends, and only staged bytes are packed.
        unsafe {
            if let Some((kernel, threads, args)) = transfer.kernel(range.clone(), offsets, 16) {
                return self.launch(kernel, threads, &args);
            }
            let [to, from] =
                [transfer.to, transfer.from].map(|end| end.ptr.wrapping_add(range.start));
            if transfer.from.spacing == Spacing::Packed && self.device.is_shared.load(Relaxed) {
                self.device.driver.upload(self.raw, to, from, range.len())
            } else {
                self.copy(to, from, range.len())
            }
        }
    }
}
