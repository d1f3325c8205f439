//! Gets another node's atomics and scattered data through to a GPU that is full.
//!
//! Those need the GPU's threads. But a grid that waits for them may leave no room for another kernel.
//! So the host writes such a request to an inbox in pinned memory, and waits for it to be served. A
//! short-lived kernel is launched for that, on a stream of its own. The program's own threads look into
//! the inbox too, while they wait in the device library. A lock in device memory lets one serve at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::backend::gpu::device::kernels::Builtin;
use crate::backend::gpu::device::layout::{
    AtomicRequest, Inbox, InboxArgs, InboxLock, TransferArgs,
};
use crate::backend::gpu::device::{Device, EngineStream, PinnedMemory};
use crate::base::Result;

/// The threads of the kernel that serves.
const THREADS: usize = 256;
/// The most bytes that they copy at a time.
pub(super) const WIDEST_UNIT: usize = 8;

pub(super) struct InboxWriter {
    // It comes first, so that its work ends before the inbox is unmapped.
    stream: EngineStream,
    memory: PinnedMemory,
    lock: usize,
}

impl InboxWriter {
    pub(super) fn new(device: &Arc<Device>) -> Result<Self> {
        let memory = PinnedMemory::create(device, "symheap-inbox", rustix::param::page_size())?;
        let (stream, lock) =
            (EngineStream::new(device)?, device.driver.allocate(size_of::<InboxLock>())?);
        let this = Self { stream, memory, lock: lock.expose_provenance() };
        // SAFETY: the lock has that many bytes, and the stream is live.
        unsafe {
            this.stream.get().zero(lock, size_of::<InboxLock>())?;
            device.driver.synchronize(this.stream.get().raw).map(|()| this)
        }
    }

    /// Where kernels find the inbox and its lock.
    pub(super) fn on_gpu(&self) -> InboxArgs {
        InboxArgs {
            inbox: self.memory.on_gpu(0),
            lock: std::ptr::with_exposed_provenance_mut(self.lock),
        }
    }

    /// Completes an atomic, and gives the old bits.
    ///
    /// # Safety
    /// Its word must be valid. Work that must come before it must be complete.
    pub(super) unsafe fn atomic(&mut self, request: AtomicRequest) -> Result<u64> {
        let inbox = self.inbox();
        // SAFETY: no thread reads these fields between two requests.
        unsafe {
            ((*inbox).unit, (*inbox).is_serial, (*inbox).atomic) = (0, 1, request);
            self.post().map(|()| (*inbox).old)
        }
    }

    /// Completes a copy in units of so many bytes, by one thread if it `is_serial`.
    ///
    /// # Safety
    /// As for [`Self::atomic`].
    pub(super) unsafe fn copy(
        &mut self,
        unit: u8,
        is_serial: bool,
        args: TransferArgs,
    ) -> Result<()> {
        let inbox = self.inbox();
        // SAFETY: as above.
        unsafe {
            ((*inbox).unit, (*inbox).is_serial, (*inbox).transfer) =
                (unit.into(), is_serial.into(), args);
        }
        self.post()
    }

    fn inbox(&self) -> *mut Inbox {
        self.memory.on_host(0).cast()
    }

    fn post(&mut self) -> Result<()> {
        let inbox = self.inbox();
        // SAFETY: the page began as zeroes, and the GPU accesses these fields only atomically.
        let (posted, served, has_kernel) =
            unsafe { (&(*inbox).posted, &(*inbox).served, &(*inbox).has_kernel) };
        let number = posted.load(Relaxed) + 1;
        // Pairs with the acquire in `take_request`.
        posted.store(number, Release);
        self.stream.poll(|| {
            // Pairs with the fence before the serving thread's store.
            if served.load(Acquire) == number {
                return Ok(Some(()));
            }
            if has_kernel.load(Relaxed) == 0 {
                has_kernel.store(1, Relaxed);
                // SAFETY: the inbox and its lock last as long as the stream has work.
                unsafe { self.stream.get().launch(Builtin::Inbox, THREADS, &self.on_gpu())? };
            }
            Ok(None)
        })
    }
}

impl Drop for InboxWriter {
    fn drop(&mut self) {
        let driver = &self.stream.device.driver;
        // SAFETY: the lock is this value's own, and is freed once no kernel uses it.
        _ = unsafe {
            driver.synchronize(self.stream.get().raw).and_then(|()| driver.free(self.on_gpu().lock))
        };
    }
}
