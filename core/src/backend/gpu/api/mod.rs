//! The vendors' APIs, CUDA and HIP, behind one trait, [`Driver`].
//!
//! This is the only place that tests the features `cuda` and `hip`. Where the two differ in what
//! they can do, they say so in [`Capabilities`], and the code above chooses its way by that.

/// Defines those methods of [`Driver`] that are one call of the vendor's. One that gives something
/// back names the call's output argument, and says how to convert it.
#[cfg(any(feature = "cuda", feature = "hip"))]
macro_rules! forward {
    ($($method:ident($($name:ident: $ty:ty),*) = $function:ident $arguments:tt;)*) => {$(
        unsafe fn $method(&self, $($name: $ty),*) -> Result<()> {
            // SAFETY: the trait's contract is that of the vendor's call.
            unsafe { call!(self, $function $arguments) }
        }
    )*};
    ($($method:ident($($name:ident: $ty:ty),*) -> $result:ty =
        |$out:ident| $function:ident $arguments:tt => $convert:expr;)*) => {$(
        unsafe fn $method(&self, $($name: $ty),*) -> Result<$result> {
            // SAFETY: as above.
            output(|$out| unsafe { call!(self, $function $arguments) }).map($convert)
        }
    )*};
}

#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "hip")]
mod hip;
#[cfg(any(feature = "cuda", feature = "hip"))]
mod rtc;
#[cfg(any(feature = "cuda", feature = "hip"))]
mod user_object;

use std::ffi::{CStr, CString, c_void};

use crate::base::scalar::Cmp;
use crate::base::{Error, ErrorKind, GPU, Result};

/// The back ends of this build, in the order in which they are tried.
pub(super) const BACK_ENDS: &[BackEnd] = &[
    #[cfg(feature = "cuda")]
    cuda::BACK_END,
    #[cfg(feature = "hip")]
    hip::BACK_END,
];

pub(super) struct BackEnd {
    /// The name of its feature.
    pub(super) name: &'static str,
    open: fn(local_rank: usize) -> Result<Box<dyn Driver>>,
    /// Compiles for a named architecture, which takes no GPU.
    pub(super) compile: fn(&SourceCode, architecture: &str) -> Result<Vec<u8>>,
}

/// Opens a GPU of the back end that `SYMHEAP_GPU` names, or of the first that has one. It is the
/// program's current device or, failing that, the one whose turn it is at `local_rank`.
pub(super) fn open(local_rank: usize) -> Result<Box<dyn Driver>> {
    let all = built()?;
    let wanted = GPU.read(named)?;
    let mut reasons = Vec::new();
    for back_end in wanted.map_or(all, std::slice::from_ref) {
        match (back_end.open)(local_rank) {
            Ok(runtime) => return Ok(runtime),
            Err(reason) => reasons.push(reason.to_string()),
        }
    }
    Err(failure(format!("there is no usable GPU: {}", reasons.join("; "))))
}

/// The back ends, of which there must be one.
pub(super) fn built() -> Result<&'static [BackEnd]> {
    let none = "this build has no GPU support: enable symheap's feature `cuda` or `hip`";
    if BACK_ENDS.is_empty() { Err(failure(none)) } else { Ok(BACK_ENDS) }
}

/// The back end called `name`, or else the names that there are.
pub(super) fn named(name: &str) -> Result<&'static BackEnd, String> {
    let names = || BACK_ENDS.iter().map(|back_end| back_end.name).collect::<Vec<_>>().join(" or ");
    BACK_ENDS.iter().find(|back_end| back_end.name == name).ok_or_else(names)
}

pub(crate) fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Gpu, message)
}

/// What a call writes through its first argument.
#[cfg(any(feature = "cuda", feature = "hip"))]
fn output<T>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = std::mem::MaybeUninit::zeroed();
    call(value.as_mut_ptr())?;
    // SAFETY: it serves C's numbers, pointers and structures of them, for which zeroes are valid.
    Ok(unsafe { value.assume_init() })
}

/// What another process of the node needs to map an allocation of device memory.
pub(crate) type IpcHandle = [u8; 64];

/// A value that a graph keeps. A thread of the driver drops it, and must not call the driver then.
pub(super) type GraphOwned = Box<dyn Send>;

/// A stream, event, graph, module or kernel of the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawHandle(pub(crate) *mut c_void);

impl RawHandle {
    #[cfg(any(feature = "cuda", feature = "hip"))]
    fn of<T>(handle: *mut T) -> Self {
        Self(handle.cast())
    }
}

// SAFETY: both drivers let any thread use their handles.
unsafe impl Send for RawHandle {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawHandle {}

/// Code for a run-time compiler.
#[derive(Hash)]
pub(crate) struct SourceCode<'a> {
    /// What the compiler's messages call it.
    pub(crate) name: &'a str,
    pub(crate) text: &'a str,
    /// The name and text of each file that it may include.
    pub(crate) headers: &'a [(&'a str, &'a str)],
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct LaunchShape {
    /// Workgroups along each axis.
    pub grid: [u32; 3],
    /// Threads of a workgroup along each axis.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory for each workgroup.
    pub shared_bytes: u32,
}

/// A kernel, the shape of its launch, and pointers to its parameters' values.
pub(crate) type KernelLaunch<'a> = (RawHandle, LaunchShape, &'a [*const c_void]);

/// A stream memory operation: a write or a wait, on a word of 4 or 8 bytes.
#[derive(Clone, Copy)]
pub(super) struct MemOp {
    pub(super) word: *mut u8,
    pub(super) width: u8,
    /// How the word must compare with `value` for the stream to go on. With `None` the stream
    /// stores `value`, once its earlier writes are visible to the whole system.
    pub(super) wait: Option<Cmp>,
    pub(super) value: u64,
}

impl MemOp {
    /// The most that one call takes.
    pub(super) const BATCH: usize = 32;

    pub(super) fn write(word: *mut u8, width: u8, value: u64) -> Self {
        Self { word, width, wait: None, value }
    }

    pub(super) fn wait(word: *mut u8, width: u8, cmp: Cmp, value: u64) -> Self {
        Self { word, width, wait: Some(cmp), value }
    }
}

/// What a GPU and its driver can do.
#[derive(Clone, Copy)]
pub(super) struct Capabilities {
    /// Streams do [`MemOp`]s without a kernel, and graphs capture them. Such an operation needs no
    /// room on a full GPU, and no time slice on one that processes share.
    pub(super) mem_ops: bool,
    /// Such a wait also makes the earlier writes of other GPUs visible.
    pub(super) flushes_remote_writes: bool,
    /// The GPU's atomics on host memory exclude the processor's and other GPUs'.
    pub(super) host_atomics: bool,
    /// A running kernel sees what others write to device memory.
    pub(super) coherent_memory: bool,
    /// The processor's loads and stores reach device memory.
    pub(super) large_bar: bool,
    /// The engine may take a second stream without holding up the program's.
    pub(super) spare_queue: bool,
}

/// Memory that a GPU can use.
pub(super) struct PointerInfo {
    /// Its address on the GPU.
    pub(super) ptr: *mut u8,
    /// Whether the host cannot use it.
    pub(super) on_device: bool,
}

/// One GPU. Any thread may call, also while some stream is being captured. A call leaves the
/// thread's current device and last error as they were.
///
/// The unsafe methods need live handles of this driver, and addresses that the GPU can use for
/// as long as the work takes.
pub(super) trait Driver: Send + Sync {
    fn capabilities(&self) -> Capabilities;
    /// The GPU's PCI address, which is the same in every process of a node.
    fn bus_id(&self) -> Result<CString>;
    /// Whether its atomics on the memory of the GPU at `bus_id` are known to exclude that GPU's own.
    /// That GPU may be hidden from this process.
    fn has_atomics_on(&self, bus_id: &CStr) -> bool;
    /// Makes this the calling thread's current device.
    fn select(&self) -> Result<()>;
    /// The context that streams must belong to, where the driver has such a thing.
    fn context(&self) -> RawHandle;
    /// The device's number among those that this process sees.
    fn ordinal(&self) -> i32;

    fn allocate(&self, len: usize) -> Result<*mut u8>;
    unsafe fn free(&self, base: *mut u8) -> Result<()>;
    unsafe fn export(&self, base: *mut u8) -> Result<IpcHandle>;
    fn import(&self, handle: &IpcHandle) -> Result<*mut u8>;
    unsafe fn close(&self, base: *mut u8) -> Result<()>;
    /// Pins host memory, and gives its address on the GPU.
    unsafe fn register(&self, base: *mut u8, len: usize) -> Result<*mut u8>;
    unsafe fn unregister(&self, base: *mut u8) -> Result<()>;
    /// How the GPU reaches `ptr`, unless that is ordinary host memory.
    fn pointer_info(&self, ptr: *mut u8) -> Option<PointerInfo>;

    /// All that decides what [`Self::compile`] makes of a source.
    fn target(&self) -> Result<String>;
    fn compile(&self, source: &SourceCode) -> Result<Vec<u8>>;
    unsafe fn load(&self, image: &[u8]) -> Result<RawHandle>;
    unsafe fn unload(&self, module: RawHandle) -> Result<()>;
    /// Finds a kernel and loads its code.
    unsafe fn kernel(&self, module: RawHandle, name: &CStr) -> Result<RawHandle>;
    unsafe fn variable(&self, module: RawHandle, name: &CStr) -> Result<*mut u8>;

    /// A stream that does not wait for the default stream. One `for_engine` keeps out of the
    /// hardware queues of the program's streams, where the driver has a way.
    fn create_stream(&self, for_engine: bool) -> Result<RawHandle>;
    unsafe fn destroy_stream(&self, stream: RawHandle) -> Result<()>;
    unsafe fn is_idle(&self, stream: RawHandle) -> Result<bool>;
    unsafe fn synchronize(&self, stream: RawHandle) -> Result<()>;

    fn create_event(&self) -> Result<RawHandle>;
    unsafe fn record_event(&self, stream: RawHandle, event: RawHandle) -> Result<()>;
    unsafe fn wait_event(&self, stream: RawHandle, event: RawHandle) -> Result<()>;
    unsafe fn is_complete(&self, event: RawHandle) -> Result<bool>;
    unsafe fn destroy_event(&self, event: RawHandle) -> Result<()>;

    /// The number of the capture that the stream is in, if it is in one.
    unsafe fn capture_id(&self, stream: RawHandle) -> Result<Option<u64>>;
    unsafe fn begin_capture(&self, stream: RawHandle) -> Result<()>;
    /// Has the graph that `stream` is being captured into, and every copy of it, keep `value`.
    unsafe fn keep_with_capture(&self, stream: RawHandle, value: GraphOwned) -> Result<()>;
    /// Gives an executable graph.
    unsafe fn end_capture(&self, stream: RawHandle) -> Result<RawHandle>;
    unsafe fn launch_graph(&self, stream: RawHandle, graph: RawHandle) -> Result<()>;
    unsafe fn destroy_graph(&self, graph: RawHandle) -> Result<()>;

    /// Between pinned and device memory a copy engine does this, and not a kernel. Neither vendor
    /// documents that it keeps an aligned word whole; it moves whole sectors, and a test watches.
    unsafe fn copy(&self, on: RawHandle, to: *mut u8, from: *const u8, len: usize) -> Result<()>;
    /// [`Self::copy`] from pinned memory, on a GPU that other processes use too.
    unsafe fn upload(&self, on: RawHandle, to: *mut u8, from: *const u8, len: usize) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.copy(on, to, from, len) }
    }
    unsafe fn zero(&self, stream: RawHandle, at: *mut u8, len: usize) -> Result<()>;
    unsafe fn launch(&self, stream: RawHandle, launch: KernelLaunch) -> Result<()>;
    /// Enqueues at most [`MemOp::BATCH`] operations and gives `true`, or enqueues none if one of
    /// them needs a kernel.
    unsafe fn mem_ops(&self, _stream: RawHandle, _ops: &[MemOp]) -> Result<bool> {
        Ok(false)
    }
}
