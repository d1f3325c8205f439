//! The ring in pinned memory through which kernels hand requests to the proxy.
//!
//! Slots are numbered for good, by tickets. A request takes one slot, and its payload the following ones.
//!
//! 1. A wave takes the tickets for all its threads with one atomic on a counter in device memory.
//! 2. It waits until the host has `freed` those slots' last use, and writes its requests.
//! 3. The host reads requests in the order of their tickets. It says how far they are `completed` whenever
//!    a kernel waits for that.
//! 4. A kernel that gets a reply reads it, and then clears its request's first word.
//! 5. The host clears the slots that nobody needs any more, and raises `freed`.
//!
//! A ticket is only ever held by a thread that is running, and that waits for nothing but earlier tickets
//! or the network. So the queue moves on, however many workgroups have yet to start.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, Mutex};

use super::request::{IS_WRITTEN, KernelRequest};
use crate::backend::gpu::device::PinnedMemory;
use crate::backend::gpu::device::layout::{ProxyQueue, QUEUE_SLOTS};
use crate::backend::gpu::{Peers, failure};
use crate::base::{Result, lock};

pub(crate) struct KernelQueue {
    peers: Arc<Peers>,
    memory: PinnedMemory,
    /// The count of tickets when it was last read.
    taken: Mutex<u64>,
}

impl KernelQueue {
    pub(crate) fn new(peers: &Arc<Peers>) -> Result<Self> {
        let len = size_of::<ProxyQueue>().next_multiple_of(rustix::param::page_size());
        let memory = PinnedMemory::create(&peers.gpu.device, "symheap-proxy", len)?;
        peers.set_proxy(memory.on_gpu(0))?;
        Ok(Self { peers: peers.clone(), memory, taken: 0.into() })
    }

    fn shared(&self) -> &ProxyQueue {
        // SAFETY: the memory began as zeroes, and holds only atomics.
        unsafe { &*self.memory.on_host(0).cast() }
    }

    fn slot(&self, ticket: u64) -> &[AtomicU64; 4] {
        &self.shared().slots[ticket as usize % QUEUE_SLOTS]
    }

    /// A ticket that follows all requests of the kernels that have ended.
    ///
    /// Those can lie behind a slot that a running kernel has yet to write. So this asks the GPU, if any
    /// kernel has taken a ticket since it last did.
    pub(crate) fn end(&self) -> Result<u64> {
        let (mut taken, is_used) = (lock(&self.taken), &self.shared().is_used[0]);
        if is_used.load(Relaxed) != 0 {
            // A kernel sets the word after it has taken its tickets. This comes before the read of their count.
            is_used.store(0, SeqCst);
            *taken = self.peers.tickets()?;
        }
        Ok(*taken)
    }

    /// The ticket before which all requests are known to be complete.
    pub(crate) fn completed(&self) -> u64 {
        // Pairs with the release below.
        self.shared().completed.load(Acquire)
    }

    pub(crate) fn set_completed(&self, ticket: u64) {
        // Pairs with the acquire in `await_host`.
        self.shared().completed.store(ticket, Release);
    }
}

/// The one reader of a [`KernelQueue`].
pub(crate) struct KernelQueueReader<'a> {
    queue: &'a KernelQueue,
    next: u64,
    freed: u64,
    /// The requests whose replies their kernels may not have read yet.
    held: VecDeque<u64>,
}

impl<'a> KernelQueueReader<'a> {
    pub(crate) fn new(queue: &'a KernelQueue) -> Self {
        Self { queue, next: 0, freed: 0, held: VecDeque::new() }
    }

    /// The ticket that follows the requests read so far.
    pub(crate) fn position(&self) -> u64 {
        self.next
    }

    /// The next request, if all its words have arrived.
    #[inline]
    pub(crate) fn read(&mut self) -> Result<Option<KernelRequest>> {
        let slot = self.queue.slot(self.next);
        // Each load pairs with the fence before a request that has data.
        let words = slot.each_ref().map(|word| word.load(Acquire));
        if self.next == self.freed + QUEUE_SLOTS as u64
            || words.iter().any(|word| word & IS_WRITTEN == 0)
        {
            return Ok(None);
        }
        let offset = std::ptr::from_ref(slot).addr() - self.queue.memory.on_host(0).addr();
        let payload = self.queue.memory.on_host(offset + size_of_val(slot));
        let decoded = KernelRequest::decode(words, payload, |slot| {
            self.queue.peers.collective_arguments(slot)
        });
        let (request, slots) =
            decoded.ok_or_else(|| failure("a kernel has overwritten the proxy's queue"))?;
        if request.has_reply() {
            self.held.push_back(self.next);
        }
        self.next += slots as u64;
        Ok(Some(request))
    }

    /// Gives back the slots of the requests read so far, up to the first whose reply is still needed. Says
    /// whether there were any.
    pub(crate) fn free(&mut self) -> bool {
        // Pairs with the fence, or the acquire, before the kernel's store.
        while self
            .held
            .pop_front_if(|ticket| self.queue.slot(*ticket)[0].load(Acquire) == 0)
            .is_some()
        {}
        let (start, end) = (self.freed, self.held.front().copied().unwrap_or(self.next));
        if start < end {
            (start..end)
                .flat_map(|ticket| self.queue.slot(ticket))
                .for_each(|word| word.store(0, Relaxed));
            self.freed = end;
            // Pairs with the acquire in `await_host`.
            self.queue.shared().freed.store(end, Release);
        }
        start < end
    }
}
