//! The program's own GPU objects: its streams, graphs, modules and registered buffers.

mod tracking;

use std::ffi::{CStr, c_void};
use std::sync::Arc;

pub(crate) use tracking::StreamTracker;

use super::api::{self, KernelLaunch, RawHandle, SourceCode, failure};
use super::device::{Device, HEADERS, StreamRef};
use super::host::LocalGpu;
use super::peers::Peers;
use crate::base::Result;

/// The device library's state in a module. Clang mangles its name when it compiles ahead of time.
const STATE_SYMBOLS: [&CStr; 2] = [c"symheap_state", c"_ZL13symheap_state"];

/// A stream that the program enqueues operations on.
pub(crate) struct UserStream {
    device: Arc<Device>,
    raw: RawHandle,
    is_owned: bool,
    tracker: Option<Arc<StreamTracker>>,
    /// The capture that the stream was in when it was adopted.
    adopted_in: Option<u64>,
}

impl UserStream {
    /// The program's stream `raw`, or else a new one.
    ///
    /// # Safety
    /// `raw` must be null or a stream of this GPU, and outlive the result.
    pub(crate) unsafe fn new(
        gpu: &LocalGpu,
        raw: Option<*mut c_void>,
        tracker: Option<Arc<StreamTracker>>,
    ) -> Result<Self> {
        gpu.load_kernels()?;
        let (device, is_owned) = (gpu.device.clone(), raw.is_none());
        let raw =
            raw.map_or_else(|| device.driver.create_stream(false), |raw| Ok(RawHandle(raw)))?;
        let mut stream = Self { device, raw, is_owned, tracker, adopted_in: None };
        if let Some(tracker) = &stream.tracker {
            tracker.add(stream.get());
            stream.adopted_in = stream.get().capture_id()?;
        }
        Ok(stream)
    }

    pub(crate) fn get(&self) -> StreamRef<'_> {
        // SAFETY: the stream lives as long as this value.
        unsafe { StreamRef::new(&self.device, self.raw) }
    }

    /// Stops tracking the stream. That fails if its earlier work is hidden by a capture.
    pub(crate) fn untrack(&mut self) -> Result<()> {
        let Some(tracker) = self.tracker.take() else { return Ok(()) };
        let capture = self.get().capture_id().unwrap_or_default();
        // After a failure of the GPU, no work is left to wait for.
        _ = tracker.remove(self.get(), capture.is_none());
        let why = "a stream was dropped during a capture that began after it was made";
        if capture.is_none() || capture == self.adopted_in { Ok(()) } else { Err(failure(why)) }
    }

    /// Records what `work` enqueues. The capture also ends if `work` panics.
    pub(crate) fn capture(&self, work: impl FnOnce()) -> Result<GraphExec> {
        // SAFETY: the stream is live.
        unsafe { self.device.driver.begin_capture(self.raw)? };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        // SAFETY: as above.
        let raw = unsafe { self.device.driver.end_capture(self.raw) };
        let graph = raw.map(|raw| GraphExec { device: self.device.clone(), raw });
        outcome.map_or_else(|panic| std::panic::resume_unwind(panic), |()| graph)
    }

    /// # Safety
    /// All that the graph's work uses must still be valid.
    pub(crate) unsafe fn replay(&self, graph: &GraphExec) -> Result<()> {
        // SAFETY: both handles are live, and the caller vouches for the rest.
        unsafe { self.device.driver.launch_graph(self.raw, graph.raw) }
    }

    /// # Safety
    /// The arguments must be what the kernel takes, and the kernel must keep to its memory.
    pub(crate) unsafe fn launch(&self, launch: KernelLaunch) -> Result<()> {
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { self.device.driver.launch(self.raw, launch) }
    }

    /// Enqueues a copy of the job's state into a module that the program has loaded itself.
    ///
    /// # Safety
    /// `module` must be loaded on this GPU.
    pub(crate) unsafe fn init_module(&self, peers: &Peers, module: *mut c_void) -> Result<()> {
        // SAFETY: the caller vouches for the module.
        let find = |name| unsafe { self.device.driver.variable(RawHandle(module), name) }.ok();
        let to = STATE_SYMBOLS.into_iter().find_map(find).ok_or_else(|| {
            failure("the module was not compiled with symheap's rocshmem.hpp or device.hpp")
        })?;
        let (from, len) = peers.state_on_gpu();
        // SAFETY: both places hold one state, and the job keeps its own until it ends.
        unsafe { self.get().copy(to, from, len) }
    }
}

impl Drop for UserStream {
    fn drop(&mut self) {
        _ = self.untrack();
        if self.is_owned {
            // SAFETY: the stream is this value's own. The driver lets its work finish.
            _ = unsafe { self.device.driver.destroy_stream(self.raw) };
        }
    }
}

/// Work that was captured from a stream, ready to be launched.
pub struct GraphExec {
    device: Arc<Device>,
    raw: RawHandle,
}

impl Drop for GraphExec {
    fn drop(&mut self) {
        // SAFETY: the graph is this value's own. The driver lets its launches finish.
        _ = unsafe { self.device.driver.destroy_graph(self.raw) };
    }
}

/// The machine code of `text` for `architecture`, by the compiler of `back_end`. It takes no GPU.
pub fn compile_for(
    back_end: &str,
    architecture: &str,
    text: &str,
    headers: &[(&str, &str)],
) -> Result<Vec<u8>> {
    let missing = |_| failure(format!("this build has no feature `{back_end}`"));
    let source = SourceCode { name: "kernel.cu", text, headers: &[HEADERS, headers].concat() };
    (api::named(back_end).map_err(missing)?.compile)(&source, architecture)
}

impl Peers {
    /// Compiles and loads `text`, which may include `headers` and the device library's own. The
    /// module stays loaded as long as the GPU is open. Also says whether it uses that library.
    pub(crate) fn compile(
        &self,
        text: &str,
        headers: &[(&str, &str)],
    ) -> Result<(RawHandle, bool)> {
        let prelude = if self.spans_nodes() { "" } else { "#define SYMHEAP_ONE_NODE\n#line 1\n" };
        let text = &[prelude, text.trim_start_matches('\u{feff}')].concat();
        let source = SourceCode { name: "kernel.cu", text, headers: &[HEADERS, headers].concat() };
        let module = self.gpu.device.module(&source)?;
        // SAFETY: the module is loaded. One that does not use the device library has no state.
        let state = unsafe { self.gpu.device.driver.variable(module, STATE_SYMBOLS[0]) };
        state.map_or(Ok((module, false)), |state| self.add_module(state).map(|()| (module, true)))
    }
}

/// A host buffer of the program's, which kernels can reach until this is dropped.
pub struct PinnedBuffer {
    device: Arc<Device>,
    start: usize,
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: `pin_buffer` registered it.
        _ = unsafe {
            self.device.driver.unregister(std::ptr::with_exposed_provenance_mut(self.start))
        };
    }
}

impl LocalGpu {
    /// # Safety
    /// `module` must come from [`Peers::compile`] on this GPU.
    pub(crate) unsafe fn kernel(&self, module: RawHandle, name: &CStr) -> Result<RawHandle> {
        // SAFETY: the caller vouches for the module.
        unsafe { self.device.driver.kernel(module, name) }
    }

    /// Lets kernels reach `len` bytes at the address `start`.
    ///
    /// # Safety
    /// The bytes must stay mapped until the result is dropped.
    pub(crate) unsafe fn pin_buffer(&self, start: *mut u8, len: usize) -> Result<PinnedBuffer> {
        // SAFETY: the caller vouches for the bytes.
        let on_gpu = unsafe { self.device.driver.register(start, len)? };
        let pinned = PinnedBuffer { device: self.device.clone(), start: start.expose_provenance() };
        let why = "this GPU would have another address for it: use hipHostMalloc";
        if on_gpu == start { Ok(pinned) } else { Err(failure(why)) }
    }
}
