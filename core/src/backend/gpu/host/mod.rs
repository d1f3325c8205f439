//! The operations that the host issues on device memory.
//!
//! They go through one stream of the engine's own, the [`queue`], so they take effect in the
//! order of issue. [`transfer`] stages host memory that the GPU cannot reach. A run of single words
//! goes to the [polling kernel](polling), which spares each a call to the driver. What other
//! nodes ask for goes to the [`inbox`] where it would take a kernel.

mod inbox;
mod launch_policy;
mod polling;
mod queue;
mod stretches;
#[cfg(test)]
mod tests;
mod transfer;

use std::any::Any;
use std::ffi::{CString, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use inbox::InboxWriter;
use queue::HostQueue;

use super::api::{self, IpcHandle, failure};
use super::device::layout::InboxArgs;
use super::device::{Device, LARGE_PAGE, PinnedMemory, StreamRef, refused};
use crate::base::{Result, lock};
use crate::memory::{Action, Atomic, DeviceAccess, Local, Mapping, Transfer};

/// On whose behalf the host uses its GPU.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum GpuClient {
    #[default]
    Program,
    /// A running kernel may be waiting for the work, so it must not need room on the GPU.
    Network,
}

/// This PE's GPU. Calls may come from any thread.
pub(crate) struct LocalGpu {
    pub(super) device: Arc<Device>,
    queue: Mutex<HostQueue>,
    /// Whether the queue holds work that nobody has waited for.
    outstanding: AtomicBool,
}

impl LocalGpu {
    /// Whether this build has a GPU back end.
    pub(crate) const IS_BUILT: bool = !api::BACK_ENDS.is_empty();

    /// Refuses if this build has no GPU back end.
    pub(crate) fn check_built() -> Result<()> {
        api::built().map(drop)
    }

    /// Opens the GPU that the program has chosen or, failing that, the one for `local_rank`.
    pub(crate) fn open(local_rank: usize) -> Result<Arc<Self>> {
        let device = Device::open(local_rank)?;
        let queue = Mutex::new(HostQueue::new(&device)?);
        Ok(Arc::new(Self { device, queue, outstanding: AtomicBool::new(false) }))
    }

    pub(crate) fn bus_id(&self) -> Result<CString> {
        self.device.driver.bus_id()
    }

    pub(crate) fn ordinal(&self) -> i32 {
        self.device.driver.ordinal()
    }

    /// The CUDA context, or null on HIP.
    pub(crate) fn context(&self) -> *mut c_void {
        self.device.driver.context().0
    }

    /// Loads the built-in kernels. To do that later could wait for a stream that waits for a peer.
    pub(crate) fn load_kernels(&self) -> Result<()> {
        self.device.kernels().map(drop)
    }

    /// Whether the device heap could serve both kernels and the processor's own loads and stores.
    pub(crate) fn has_large_bar(&self) -> bool {
        self.device.can.large_bar && self.device.can.coherent_memory
    }

    /// The GPU's address for `ptr` and whether that is device memory, unless it cannot reach `ptr`.
    pub(crate) fn find(&self, ptr: *mut u8) -> Option<(*mut u8, bool)> {
        self.device.driver.pointer_info(ptr).map(|info| (info.ptr, info.on_device))
    }

    /// The GPU's address for host memory that the engine has pinned.
    pub(crate) fn find_pinned(&self, ptr: *mut u8) -> Option<*mut u8> {
        self.device.pins.on_gpu(ptr)
    }

    fn with_queue<T>(
        &self,
        client: GpuClient,
        work: impl FnOnce(&mut HostQueue) -> Result<T>,
    ) -> Result<T> {
        let mut queue = lock(&self.queue);
        queue.client = client;
        let result = work(&mut queue);
        // Pairs with the load in `quiet`, which then sees all that the GPU has written.
        self.outstanding.store(!queue.is_drained(), Release);
        result
    }

    /// Lets `work` enqueue on the engine's stream, and waits for that.
    pub(crate) fn complete(&self, work: impl FnOnce(StreamRef) -> Result<()>) -> Result<()> {
        self.with_queue(GpuClient::Program, |queue| {
            work(queue.enqueue()).and_then(|()| queue.drain())
        })
    }

    /// Carries out a transfer of which one side at least is device memory. Aligned runs of up to
    /// 8 bytes do not tear. An accumulate is complete on return: the caller holds the target's lock.
    ///
    /// # Safety
    /// Both sides must be valid for every block, until the transfer's completion.
    pub(crate) unsafe fn transfer(
        &self,
        client: GpuClient,
        remote: *mut u8,
        remote_on_device: bool,
        transfer: Transfer,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both sides.
        self.with_queue(client, |queue| unsafe {
            transfer::carry_out(queue, remote, remote_on_device, transfer)
        })
    }

    /// Applies an atomic of up to 8 bytes to device memory, or to memory that the engine has pinned.
    /// With `fetch` it waits, and gives the old bits; without, it is complete by the next quiet.
    ///
    /// # Safety
    /// `word` must be valid for, and aligned to, the atomic's width.
    pub(super) unsafe fn atomic(
        &self,
        client: GpuClient,
        word: *mut u8,
        atomic: Atomic,
        fetch: bool,
    ) -> Result<u128> {
        let pinned = self.find_pinned(word);
        // SAFETY: the caller vouches for the word.
        self.with_queue(client, |queue| unsafe {
            queue.atomic(pinned.unwrap_or(word), atomic, fetch, pinned.is_some())
        })
    }

    /// Completes every call so far. It costs one load if none is outstanding.
    #[inline]
    pub(crate) fn quiet(&self) -> Result<()> {
        // Pairs with the store in `with_queue`.
        if self.outstanding.load(Acquire) {
            self.with_queue(GpuClient::Program, HostQueue::drain)
        } else {
            Ok(())
        }
    }

    /// Makes the inbox, and gives its address and its lock's on the GPU.
    pub(super) fn open_inbox(&self) -> Result<InboxArgs> {
        if self.device.has_kernels() {
            self.device.warm_up()?;
        }
        let inbox = InboxWriter::new(&self.device)?;
        Ok(lock(&self.queue).inbox.get_or_insert(inbox).on_gpu())
    }

    /// Registers `mapping` with the GPU until the result is dropped.
    pub(crate) fn pin(&self, mapping: Arc<Mapping>) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(PinnedMemory::new(&self.device, mapping)?))
    }

    /// Memory for a heap.
    pub(crate) fn allocate(self: &Arc<Self>, len: usize) -> Result<DeviceMemory> {
        if !self.device.can.coherent_memory {
            return Err(failure(
                "the GPU has no fine-grained memory, so kernels would miss their peers' writes: \
                 set HSA_FORCE_FINE_GRAIN_PCIE=1, or use the pinned heap",
            ));
        }
        self.load_kernels().and_then(|()| self.reserve(len))
    }

    /// Memory for the engine's own tables.
    pub(super) fn reserve(self: &Arc<Self>, len: usize) -> Result<DeviceMemory> {
        let rounded = len.max(1).checked_next_multiple_of(LARGE_PAGE).unwrap_or(len);
        let base = (self.device.driver.allocate(rounded))
            .map_err(|cause| refused(format!("allocate {len} bytes of device memory"), &cause))?;
        Ok(DeviceMemory { gpu: self.clone(), base, own: true })
    }

    pub(crate) fn import(self: &Arc<Self>, handle: &IpcHandle) -> Result<DeviceMemory> {
        let base = self.device.driver.import(handle).map_err(|cause| {
            let remedy = "its GPU must have peer access to this one, or use the pinned heap";
            failure(format!("cannot map a peer's device memory ({remedy}): {cause}"))
        })?;
        Ok(DeviceMemory { gpu: self.clone(), base, own: false })
    }
}

impl DeviceAccess for LocalGpu {
    unsafe fn copy(&self, action: Action, at: *mut u8, host: *mut u8, len: usize) -> Result<()> {
        // SAFETY: the caller vouches for both sides.
        unsafe {
            self.transfer(
                GpuClient::Program,
                at,
                true,
                Transfer::run(action, Local::private(host), len),
            )?
        };
        self.quiet()
    }

    unsafe fn zero(&self, at: *mut u8, len: usize) -> Result<()> {
        // SAFETY: the caller vouches for the bytes.
        self.complete(|stream| unsafe { stream.zero(at, len) })
    }
}

/// Memory on a GPU, this process's own or a peer's. Dropping it frees or unmaps it.
pub(crate) struct DeviceMemory {
    gpu: Arc<LocalGpu>,
    base: *mut u8,
    own: bool,
}

// SAFETY: it hands out an address only, and the driver takes calls from any thread.
unsafe impl Send for DeviceMemory {}
// SAFETY: as for `Send`.
unsafe impl Sync for DeviceMemory {}

impl DeviceMemory {
    pub(crate) fn base(&self) -> *mut u8 {
        self.base
    }

    pub(crate) fn export(&self) -> Result<IpcHandle> {
        // SAFETY: `base` is that of a live allocation.
        unsafe { self.gpu.device.driver.export(self.base) }
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        let driver = &self.gpu.device.driver;
        _ = self.gpu.quiet();
        // SAFETY: the memory is this value's own, and no work on it is left.
        _ = unsafe { if self.own { driver.free(self.base) } else { driver.close(self.base) } };
    }
}
