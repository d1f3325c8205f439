//! The job's use of the GPU back end: opening the GPU, finding addresses for it, and waiting for
//! streams.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

use super::{Awaited, Job, LocalNode, Wait};
use crate::backend::gpu::{LocalGpu, Peers, PinnedBuffer};
use crate::base::{Checked, Result, misuse};
use crate::memory::{Addr, Local};

/// The thread that carries the operations of kernels and streams to other nodes.
pub(crate) trait GpuProxy: Any + Send + Sync {
    /// Completes the operations of the kernels that have ended.
    fn complete(&self, job: &Job);
    /// Whether it polls the network for now.
    fn is_serving(&self) -> bool;
    fn stop(&self);
}

pub(crate) type ProxyStarter = Box<dyn Fn(&Arc<Peers>) -> Result<Arc<dyn GpuProxy>> + Send + Sync>;

impl LocalNode {
    /// This PE's GPU, opened on first use.
    pub(crate) fn open_gpu(&self) -> Result<&Arc<LocalGpu>> {
        if let Some(gpu) = self.gpu.get() {
            return Ok(gpu);
        }
        let gpu = LocalGpu::open(self.placement.my_local_rank())?;
        Ok(self.gpu.get_or_init(|| gpu))
    }

    /// The node's GPUs, if they are connected and this process is no forked child.
    pub(crate) fn own_gpu_peers(&self) -> Option<&Peers> {
        self.gpu_peers.get().map(|peers| &**peers).filter(|_| !self.is_forked())
    }
}

impl Job {
    pub(crate) fn gpu_peers(&self, call: &str) -> Checked<&Peers> {
        self.check_running(call)?;
        match self.node.gpu_peers.get() {
            Some(peers) => Ok(peers),
            None => misuse!("{call} before the job has a device or pinned heap"),
        }
    }

    /// The program's own buffer as a local side, be it in host or in device memory.
    #[inline]
    pub fn private_or_device<'a>(&self, ptr: *const u8) -> Local<'a> {
        let found = self.node.gpu.get().and_then(|gpu| gpu.find(ptr.cast_mut()));
        Local { on_device: found.is_some_and(|(_, on_device)| on_device), ..Local::private(ptr) }
    }

    /// The CUDA context of this PE's GPU, or null on HIP.
    pub fn gpu_context(&self, call: &str) -> Checked<*mut c_void> {
        Ok(self.gpu_peers(call)?.gpu.context())
    }

    /// The number of this PE's GPU, and whether HIP drives it, if the GPU is open.
    pub fn gpu_ordinal(&self) -> Option<(i32, bool)> {
        self.node.gpu.get().map(|gpu| (gpu.ordinal(), gpu.context().is_null()))
    }

    /// The address by which kernels reach `local`. It refuses memory that they cannot.
    pub fn address_on_gpu(&self, call: &str, local: Local) -> Checked<*mut u8> {
        let gpu = &self.gpu_peers(call)?.gpu;
        if self.is_foreign(local) {
            return misuse!("{call} with memory of another job");
        }
        let found = match local.addr {
            _ if local.on_device => Some(local.ptr),
            Some(_) => gpu.find_pinned(local.ptr),
            None => gpu.find(local.ptr).map(|(ptr, _)| ptr),
        };
        let Some(found) = found else {
            let place = local.addr.map(|at| format!("the {}", at.region.id()));
            let place = place.as_deref().unwrap_or("ordinary host memory");
            return misuse!(
                "{call} with a buffer in {place}, but the GPU needs device or pinned memory"
            );
        };
        Ok(found)
    }

    /// The address that this PE's kernels have for `at` on world PE `pe`, if `at` lies in the device
    /// heap and `pe` on this node.
    pub fn device_address(&self, at: Addr, pe: usize) -> Option<*mut u8> {
        let found = self.node.resolve(at.place(pe, 1)?, 1).ok()?;
        found.on_device.then_some(found.ptr)
    }

    /// Lets kernels reach `len` bytes at the address `start`. There is nothing to do for a job
    /// without a GPU, or for memory that the GPU reaches already.
    ///
    /// # Safety
    /// The bytes must stay mapped until the result is dropped.
    pub unsafe fn pin_buffer(&self, start: *mut u8, len: usize) -> Result<Option<PinnedBuffer>> {
        let gpu = self.node.gpu.get().filter(|gpu| gpu.find(start).is_none());
        // SAFETY: the caller vouches for the bytes.
        gpu.map(|gpu| unsafe { gpu.pin_buffer(start, len) }).transpose()
    }

    /// Waits for all that the tracked streams now hold.
    pub(crate) fn drain_streams(&self, call: &str) {
        if self.node.gpu_peers.get().is_none() {
            return;
        }
        let mut ends = self.node.expect(self.node.gpu_streams.ends());
        let describe = || format!("{call} for a stream to finish");
        let wait = Wait { awaited: Awaited::Anyone, describe: &describe };
        self.wait(wait, || self.node.expect(ends.are_passed()));
    }

    /// Completes what the kernels that have ended have asked of other nodes.
    #[inline(always)]
    pub(crate) fn complete_kernels(&self) {
        if self.network.is_some()
            && let Some(proxy) = self.node.gpu_proxy.get()
        {
            proxy.complete(self);
        }
    }

    /// Keeps the host's next operation on world PE `pe` from overtaking those of the kernels that have ended.
    #[inline(always)]
    pub(crate) fn follow_kernels(&self, pe: usize) {
        if self.node.gpu_proxy.get().is_some() && self.placement().local_rank_of(pe).is_none() {
            self.complete_kernels();
        }
    }

    /// Stops the proxy and the watch on the GPU, at the job's end.
    pub(crate) fn leave_gpu(&self) {
        self.complete_kernels();
        self.node.gpu_proxy.get().inspect(|proxy| proxy.stop());
        if let Some(mistake) = self.node.own_gpu_peers().and_then(Peers::stop_watchdog) {
            self.end(1, Some(&mistake));
        }
    }
}
