//! The stream for what the host issues, with its completion counter and its staging buffers.
//!
//! After some work the stream writes a rising sequence number to a counter in pinned memory. The
//! host polls that, which takes two thirds of the time of synchronising. Where that write would be
//! a kernel, as on HIP, an event stands in for it. This stream never waits for another PE, so the
//! number always comes. While it has no work, a single word may go to the [`PollingKernel`].

use std::collections::VecDeque;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;

use super::GpuClient;
use super::inbox::{self, InboxWriter};
use super::polling::PollingKernel;
use crate::backend::gpu::DeviceTransfer;
use crate::backend::gpu::api::MemOp;
use crate::backend::gpu::device::kernels::Builtin;
use crate::backend::gpu::device::layout::{AtomicArgs, AtomicRequest, BlockOffsets};
use crate::backend::gpu::device::{Device, EngineStream, Event, PinnedMemory, StreamRef, as_write};
use crate::base::Result;
use crate::memory::{Atomic, AtomicOp};

/// The most bytes that one [`HostQueue::stage`] gives.
pub(super) const CHUNK: usize = 1 << 20;
/// Chunks in each ring: enough for the host to work on one while the GPU works on another.
const CHUNKS: usize = 4;

/// Offsets in the queue's pinned memory.
const COUNTER: usize = 0;
const OLD_BITS: usize = 8;
const RINGS: usize = 4096;

/// What a buffer is staged for. One launch uses at most one of each, so the sequence number that
/// is issued when a ring moves on follows all the work on the chunk that it leaves.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Data,
    Offsets,
}

#[derive(Default)]
struct Ring {
    chunk: usize,
    used: usize,
    /// The sequence number after which each chunk is free.
    free_after: [u64; CHUNKS],
}

/// Pinned bytes, by their two addresses.
#[derive(Clone, Copy)]
pub(super) struct Staged {
    pub(super) on_host: *mut u8,
    pub(super) on_gpu: *mut u8,
}

pub(super) struct HostQueue {
    // It comes first, so that its work ends before the pinned memory is unmapped.
    pub(super) stream: EngineStream,
    pinned: PinnedMemory,
    pub(super) polling: Option<PollingKernel>,
    /// In a job on several nodes.
    pub(super) inbox: Option<InboxWriter>,
    /// Whose call this is.
    pub(super) client: GpuClient,
    rings: [Ring; 2],
    /// The sequence numbers that are events, oldest first.
    events: VecDeque<(u64, Event)>,
    issued: u64,
    completed: u64,
    /// Whether work follows the last sequence number.
    unmarked: bool,
}

impl HostQueue {
    pub(super) fn new(device: &Arc<Device>) -> Result<Self> {
        let pinned = PinnedMemory::create(device, "symheap-staging", RINGS + 2 * CHUNKS * CHUNK)?;
        let polling = device.can.spare_queue.then(|| PollingKernel::new(device)).transpose()?;
        let stream = EngineStream::new(device)?;
        let (inbox, client, rings, events, issued, completed, unmarked) = Default::default();
        Ok(Self {
            stream,
            pinned,
            polling,
            inbox,
            client,
            rings,
            events,
            issued,
            completed,
            unmarked,
        })
    }

    /// The stream, for more work.
    pub(super) fn enqueue(&mut self) -> StreamRef<'_> {
        self.unmarked = true;
        self.stream.get()
    }

    pub(super) fn is_drained(&self) -> bool {
        !self.unmarked && self.completed == self.issued
    }

    /// Enqueues work that ends with `last`, the write of the next sequence number.
    fn numbered(&mut self, work: impl FnOnce(StreamRef, MemOp) -> Result<()>) -> Result<()> {
        let last = MemOp::write(self.pinned.on_gpu(COUNTER), 8, self.issued + 1);
        work(self.enqueue(), last)?;
        (self.issued, self.unmarked) = (last.value, false);
        Ok(())
    }

    /// A sequence number that follows all the work so far.
    pub(super) fn mark(&mut self) -> Result<u64> {
        if self.unmarked && self.stream.device.can.mem_ops {
            // SAFETY: the counter is pinned as long as the stream has work.
            self.numbered(|stream, last| unsafe { stream.mem_ops(&[last]) })?;
        } else if self.unmarked {
            self.events.push_back((self.issued + 1, Event::after(self.stream.get())?));
            (self.issued, self.unmarked) = (self.issued + 1, false);
        }
        Ok(self.issued)
    }

    pub(super) fn wait(&mut self, sequence: u64) -> Result<()> {
        // SAFETY: the word is aligned, and only the GPU writes it.
        let counter = unsafe { AtomicU64::from_ptr(self.pinned.on_host(COUNTER).cast()) };
        let event = self.events.iter().find(|(number, _)| *number == sequence);
        let reached = self.stream.poll(|| match event {
            Some((_, event)) => Ok(event.is_complete()?.then_some(sequence)),
            // Pairs with the system-wide fence that comes before the GPU's write.
            None => Ok(Some(counter.load(Acquire).max(self.completed)).filter(|&n| n >= sequence)),
        })?;
        self.completed = self.completed.max(reached);
        self.events.retain(|(number, _)| *number > reached);
        Ok(())
    }

    pub(super) fn drain(&mut self) -> Result<()> {
        let sequence = self.mark()?;
        self.wait(sequence)
    }

    /// Room for `len` bytes, at most [`CHUNK`], for the next launch. The host may still read them
    /// after one more call.
    pub(super) fn stage(&mut self, purpose: Purpose, len: usize) -> Result<Staged> {
        let index = purpose as usize;
        if self.rings[index].used + len > CHUNK {
            let sequence = self.mark()?;
            let ring = &mut self.rings[index];
            ring.free_after[ring.chunk] = sequence;
            (ring.chunk, ring.used) = ((ring.chunk + 1) % CHUNKS, 0);
            let sequence = ring.free_after[ring.chunk];
            self.wait(sequence)?;
        }
        let ring = &mut self.rings[index];
        let offset = RINGS + (index * CHUNKS + ring.chunk) * CHUNK + ring.used;
        ring.used += len.next_multiple_of(64);
        Ok(Staged { on_host: self.pinned.on_host(offset), on_gpu: self.pinned.on_gpu(offset) })
    }

    fn has_inbox(&self) -> bool {
        self.client == GpuClient::Network && self.inbox.is_some()
    }

    /// The inbox, once the stream's work is complete.
    fn inbox(&mut self) -> Result<&mut InboxWriter> {
        self.drain()?;
        Ok(self.inbox.as_mut().expect("the caller has asked"))
    }

    /// See [`StreamRef::transfer`].
    pub(super) unsafe fn transfer(
        &mut self,
        plan: DeviceTransfer,
        range: Range<usize>,
        offsets: *const BlockOffsets,
    ) -> Result<()> {
        let kernel =
            self.has_inbox().then(|| plan.kernel(range.clone(), offsets, inbox::WIDEST_UNIT));
        // SAFETY: the caller vouches for the ends.
        unsafe {
            match kernel.flatten() {
                Some((Builtin::Copy(unit), threads, args)) => {
                    self.inbox()?.copy(unit, threads == 1, args)
                }
                _ => self.enqueue().transfer(plan, range, offsets),
            }
        }
    }

    /// Applies an atomic. With `fetch` it waits, and gives the old bits. `by_kernel` is as for
    /// [`StreamRef::atomic`]. Otherwise a read or a set needs no kernel, so it gets through to a
    /// grid that fills the GPU.
    pub(super) unsafe fn atomic(
        &mut self,
        word: *mut u8,
        atomic: Atomic,
        fetch: bool,
        by_kernel: bool,
    ) -> Result<u128> {
        let (old, width, is_next) =
            (self.pinned.on_gpu(OLD_BITS), atomic.scalar.size(), self.is_drained());
        let write = as_write(word, atomic).filter(|_| self.stream.device.can.mem_ops);
        let mut bits = [0; 16];
        // SAFETY: the caller vouches for the word, and the old bits are there once the work is done.
        unsafe {
            if let Some(polling) = self.polling.as_mut().filter(|_| is_next)
                && let Some(old) = polling.apply(word, atomic)?
            {
                return Ok(if fetch { old.into() } else { 0 });
            }
            match (atomic.op, write) {
                (AtomicOp::Fetch, _) => self.enqueue().copy(old, word, width)?,
                // The sequence number goes in the same call, so that a quiet needs no other.
                (_, Some(write)) if !by_kernel => {
                    self.numbered(|stream, last| stream.mem_ops(&[write, last]))?
                }
                (AtomicOp::Set, None) if !by_kernel && !self.stream.device.can.mem_ops => {
                    let staged = self.stage(Purpose::Data, width)?;
                    staged.on_host.copy_from(atomic.value.to_le_bytes().as_ptr(), width);
                    self.enqueue().copy(word, staged.on_gpu, width)?
                }
                _ if self.has_inbox() => {
                    let old = self.inbox()?.atomic(AtomicRequest::new(word, atomic))?;
                    return Ok(if fetch { old.into() } else { 0 });
                }
                _ => self.numbered(|stream, MemOp { word: completed, value: sequence, .. }| {
                    let request = AtomicRequest::new(word, atomic);
                    let old = if fetch { old } else { ptr::null_mut() };
                    let args = AtomicArgs { request, old, completed, sequence };
                    stream.launch(Builtin::Atomic(atomic.scalar), 1, &args)
                })?,
            }
            if fetch {
                self.drain()?;
                self.pinned.on_host(OLD_BITS).copy_to(bits.as_mut_ptr(), width);
            }
        }
        Ok(u128::from_le_bytes(bits))
    }
}
