//! AMD's GPUs, through the HIP runtime. hiprtc is loaded on first use.
//!
//! hip-sys describes HIP 5.4. Later runtimes keep its layout of the device's properties under the
//! old symbol, and nothing else here has changed since.
//!
//! HIP's stream writes and waits go unused. They are kernels, graphs do not capture them, and the
//! waits are documented only for signal memory, which processes cannot share.

use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::transmute;
use std::ptr;
use std::sync::LazyLock;

use hip_sys::hiprt::{self as sys, hipError_t, hipMemcpyKind::hipMemcpyDefault};
use libloading::Library;

use super::rtc::Compiler;
use super::{
    BackEnd, Capabilities, Driver, GraphOwned, IpcHandle, KernelLaunch, LaunchShape, PointerInfo,
    RawHandle, SourceCode, failure, output, user_object,
};
use crate::base::Result;

pub(super) const BACK_END: BackEnd = BackEnd { name: "hip", open, compile };

const NOT_READY: c_int = hipError_t::hipErrorNotReady as c_int;

struct Hip {
    device: c_int,
    /// Such as `gfx90a:sramecc+:xnack-`.
    architecture: String,
    capabilities: Capabilities,
}

/// A function of the runtime, made to give its code as a number: a newer runtime has codes that
/// the Rust enumeration lacks.
trait Coded {
    type Function;
    fn coded(self) -> Self::Function;
}

macro_rules! coded {
    (@for $($parameter:ident)*) => {
        impl<$($parameter),*> Coded for unsafe extern "C" fn($($parameter),*) -> hipError_t {
            type Function = unsafe extern "C" fn($($parameter),*) -> c_int;
            fn coded(self) -> Self::Function {
                // SAFETY: the enumeration is an `int` in C.
                unsafe { transmute::<Self, Self::Function>(self) }
            }
        }
    };
    () => { coded!(@for); };
    ($first:ident $($rest:ident)*) => {
        coded!(@for $first $($rest)*);
        coded!($($rest)*);
    };
}
coded!(A B C D E F G H I J K);

/// Calls the runtime and gives its code.
macro_rules! code {
    (@any $argument:expr) => { _ };
    ($function:ident($($argument:expr),*)) => {{
        let function: unsafe extern "C" fn($(code!(@any $argument)),*) -> hipError_t = sys::$function;
        function.coded()($($argument),*)
    }};
}

/// Calls the runtime, with `$GPU` as the current device if one is given.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        check(stringify!($function), code!($function($($argument),*)))
    };
    ($device:expr, $($call:tt)*) => {
        $device.within(|| call!($($call)*))
    };
}

fn check(function: &str, code: c_int) -> Result<()> {
    type Describe<Code> = unsafe extern "C" fn(Code) -> *const c_char;
    if code == 0 {
        return Ok(());
    }
    // SAFETY: the enumeration is an `int` in C, and the runtime gives a static string for any.
    let text = unsafe {
        let describe = transmute::<Describe<hipError_t>, Describe<c_int>>(sys::hipGetErrorString);
        CStr::from_ptr(describe(code))
    };
    Err(failure(format!("{function}: {} (HIP error {code})", text.to_string_lossy())))
}

fn is_ready(function: &str, code: c_int) -> Result<bool> {
    if code == NOT_READY { Ok(false) } else { check(function, code).map(|()| true) }
}

/// HIP has no state of "no device", so only a device other than 0 shows a choice.
fn open(local_rank: usize) -> Result<Box<dyn Driver>> {
    use sys::hipDeviceAttribute_t as Attribute;
    // SAFETY: the calls take valid pointers, and the runtime ends the architecture with a NUL.
    keeping_last_error(|| unsafe {
        let count = output(|out| call!(hipGetDeviceCount(out)))?.max(1);
        let current = output(|out| call!(hipGetDevice(out)))?;
        let device = if current == 0 { local_rank as c_int % count } else { current };
        let name = output(|out| call!(hipGetDeviceProperties(out, device)))?.gcnArchName;
        let architecture = CStr::from_ptr(name.as_ptr()).to_string_lossy().into();
        // Older runtimes refuse the attributes that they do not know.
        let has = |which| {
            output(|out| call!(hipDeviceGetAttribute(out, which, device))).is_ok_and(|has| has != 0)
        };
        let capabilities = Capabilities {
            mem_ops: false,
            flushes_remote_writes: false,
            host_atomics: has(Attribute::hipDeviceAttributeHostNativeAtomicSupported),
            coherent_memory: has(Attribute::hipDeviceAttributeFineGrainSupport),
            large_bar: has(Attribute::hipDeviceAttributeIsLargeBar),
            spare_queue: false,
        };
        let hip = Hip { device, architecture, capabilities };
        hip.select()?;
        Ok(Box::new(hip) as _)
    })
}

/// Runs `call` and clears any error of its making. Since ROCm 7 the last error stays until it is
/// read, so the program would take it for its own. An earlier error of the program's is left.
fn keeping_last_error<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: neither call has preconditions.
    unsafe {
        let (was_clear, result) = (code!(hipPeekAtLastError()) == 0, call());
        if was_clear {
            code!(hipGetLastError());
        }
        result
    }
}

fn compiler() -> Result<Compiler> {
    static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
        // SAFETY: loading hiprtc runs nothing but its own initialisers.
        let load = |suffix| unsafe { Library::new(format!("libhiprtc.so{suffix}")).ok() };
        ["", ".7", ".6", ".5"].into_iter().find_map(load)
    });
    let missing =
        "cannot load AMD's run-time compiler, libhiprtc.so: add its folder to LD_LIBRARY_PATH";
    let library = LIBRARY.as_ref().ok_or_else(|| failure(missing))?;
    Ok(Compiler { library, prefix: "hiprtc", code: "Code" })
}

fn compile(source: &SourceCode, architecture: &str) -> Result<Vec<u8>> {
    compiler()?.compile(source, &format!("--offload-arch={architecture}"))
}

impl Hip {
    /// Runs `call` with this GPU as the current device, and in the relaxed capture mode, in which
    /// the engine's own work cannot invalidate a capture of the program's.
    fn within<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut mode = sys::hipStreamCaptureMode::hipStreamCaptureModeRelaxed;
        // SAFETY: the calls take valid pointers and devices that exist, and each change is undone.
        keeping_last_error(|| unsafe {
            let current = output(|out| call!(hipGetDevice(out)))?;
            call!(hipThreadExchangeStreamCaptureMode(&raw mut mode))?;
            let result = match current == self.device {
                true => call(),
                false => self.select().and_then(|()| {
                    let result = call();
                    call!(hipSetDevice(current)).and(result)
                }),
            };
            call!(hipThreadExchangeStreamCaptureMode(&raw mut mode)).and(result)
        })
    }
}

fn bus_id(device: c_int) -> Result<CString> {
    // SAFETY: the length is that of the buffer.
    let ask = |out: *mut [u8; 32]| unsafe { call!(hipDeviceGetPCIBusId(out.cast(), 32, device)) };
    Ok(CStr::from_bytes_until_nul(&output(ask)?).unwrap_or_default().to_owned())
}

/// The group of GPUs that Infinity Fabric joins to the one at `bus_id`, as Linux numbers it.
fn hive(bus_id: &CStr) -> Option<String> {
    let path =
        format!("/sys/bus/pci/devices/{}/xgmi_hive_info/xgmi_hive_id", bus_id.to_str().ok()?);
    std::fs::read_to_string(path).ok().filter(|id| id.trim() != "0")
}

#[expect(clippy::undocumented_unsafe_blocks, reason = "the trait's contract covers each")]
impl Driver for Hip {
    forward! {
        free(base: *mut u8) = hipFree(base.cast());
        close(base: *mut u8) = hipIpcCloseMemHandle(base.cast());
        unregister(base: *mut u8) = hipHostUnregister(base.cast());
        unload(module: RawHandle) = hipModuleUnload(module.0.cast());
        destroy_stream(stream: RawHandle) = hipStreamDestroy(stream.0.cast());
        synchronize(stream: RawHandle) = hipStreamSynchronize(stream.0.cast());
        record_event(stream: RawHandle, event: RawHandle) =
            hipEventRecord(event.0.cast(), stream.0.cast());
        wait_event(stream: RawHandle, event: RawHandle) =
            hipStreamWaitEvent(stream.0.cast(), event.0.cast(), 0);
        destroy_event(event: RawHandle) = hipEventDestroy(event.0.cast());
        launch_graph(stream: RawHandle, graph: RawHandle) =
            hipGraphLaunch(graph.0.cast(), stream.0.cast());
        destroy_graph(graph: RawHandle) = hipGraphExecDestroy(graph.0.cast());
        zero(stream: RawHandle, at: *mut u8, len: usize) =
            hipMemsetAsync(at.cast(), 0, len, stream.0.cast());
        copy(stream: RawHandle, to: *mut u8, from: *const u8, len: usize) =
            hipMemcpyAsync(to.cast(), from.cast(), len, hipMemcpyDefault, stream.0.cast());
    }

    forward! {
        export(base: *mut u8) -> IpcHandle =
            |out| hipIpcGetMemHandle(out, base.cast()) => |handle| bytemuck::cast(handle.reserved);
        load(image: &[u8]) -> RawHandle =
            |out| hipModuleLoadData(out, image.as_ptr().cast()) => RawHandle::of;
        kernel(module: RawHandle, name: &CStr) -> RawHandle =
            |out| hipModuleGetFunction(out, module.0.cast(), name.as_ptr()) => RawHandle::of;
        variable(module: RawHandle, name: &CStr) -> *mut u8 =
            |out| hipModuleGetGlobal(out, &mut 0, module.0.cast(), name.as_ptr()) => <*mut _>::cast;
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn bus_id(&self) -> Result<CString> {
        bus_id(self.device)
    }

    /// To look a hidden GPU up by its address would fail, and replace the program's last error.
    fn has_atomics_on(&self, id: &CStr) -> bool {
        let native = sys::hipDeviceP2PAttr::hipDevP2PAttrNativeAtomicSupported;
        let count = output(|out| unsafe { call!(hipGetDeviceCount(out)) }).unwrap_or(0);
        let Some(peer) = (0..count).find(|&peer| bus_id(peer).as_deref() == Ok(id)) else {
            return hive(id).is_some() && self.bus_id().is_ok_and(|own| hive(&own) == hive(id));
        };
        output(|out| unsafe {
            call!(self, hipDeviceGetP2PAttribute(out, native, self.device, peer))
        })
        .is_ok_and(|answer| answer != 0)
    }

    fn select(&self) -> Result<()> {
        unsafe { call!(hipSetDevice(self.device)) }
    }

    fn ordinal(&self) -> i32 {
        self.device
    }

    fn context(&self) -> RawHandle {
        RawHandle(ptr::null_mut())
    }

    /// Only fine-grained memory is coherent with other GPUs while a kernel runs. A GPU that has
    /// none gives coarse-grained memory without an error.
    fn allocate(&self, len: usize) -> Result<*mut u8> {
        let flags = sys::hipDeviceMallocFinegrained;
        Ok(output(|out| unsafe { call!(self, hipExtMallocWithFlags(out, len, flags)) })?.cast())
    }

    fn import(&self, handle: &IpcHandle) -> Result<*mut u8> {
        let handle = sys::hipIpcMemHandle_t { reserved: bytemuck::cast(*handle) };
        // `hipIpcMemLazyEnablePeerAccess`, which ROCm 6 demands and hip-sys has as 0.
        let flags = 1;
        Ok(output(|out| unsafe { call!(self, hipIpcOpenMemHandle(out, handle, flags)) })?.cast())
    }

    unsafe fn register(&self, base: *mut u8, len: usize) -> Result<*mut u8> {
        let flags = sys::hipHostRegisterPortable | sys::hipHostRegisterMapped;
        unsafe { call!(self, hipHostRegister(base.cast(), len, flags))? };
        Ok(output(|out| unsafe { call!(self, hipHostGetDevicePointer(out, base.cast(), 0)) })?
            .cast())
    }

    /// Since ROCm 6 this call, unlike its singular form, takes ordinary host memory without an error.
    fn pointer_info(&self, ptr: *mut u8) -> Option<PointerInfo> {
        let ask = |out: *mut [*mut u8; 4]| unsafe {
            call!(self, hipPointerGetAttributes(out.cast(), ptr.cast_const().cast()))
        };
        // Read as words, since the enumeration in the first has been renumbered.
        let [_, on_gpu, on_host, _] = (!ptr.is_null()).then(|| output(ask))?.ok()?;
        (!on_gpu.is_null()).then_some(PointerInfo { ptr: on_gpu, on_device: on_host.is_null() })
    }

    fn target(&self) -> Result<String> {
        let runtime = output(|out| unsafe { call!(hipRuntimeGetVersion(out)) })?;
        Ok(format!("{} {runtime} {}", compiler()?.version()?, self.architecture))
    }

    fn compile(&self, source: &SourceCode) -> Result<Vec<u8>> {
        compile(source, &self.architecture)
    }

    /// The streams of one priority share four hardware queues, so the engine takes the highest.
    fn create_stream(&self, for_engine: bool) -> Result<RawHandle> {
        let (flags, mut least) = (sys::hipStreamNonBlocking, 0);
        let highest =
            output(|out| unsafe { call!(hipDeviceGetStreamPriorityRange(&raw mut least, out)) })?;
        let priority = if for_engine { highest } else { 0 };
        let create =
            |out| unsafe { call!(self, hipStreamCreateWithPriority(out, flags, priority)) };
        Ok(RawHandle(output(create)?.cast()))
    }

    unsafe fn is_idle(&self, stream: RawHandle) -> Result<bool> {
        self.within(|| {
            is_ready("hipStreamQuery", unsafe { code!(hipStreamQuery(stream.0.cast())) })
        })
    }

    fn create_event(&self) -> Result<RawHandle> {
        let flags = sys::hipEventDisableTiming;
        let event = output(|out| unsafe { call!(self, hipEventCreateWithFlags(out, flags)) })?;
        Ok(RawHandle(event.cast()))
    }

    unsafe fn is_complete(&self, event: RawHandle) -> Result<bool> {
        self.within(|| is_ready("hipEventQuery", unsafe { code!(hipEventQuery(event.0.cast())) }))
    }

    unsafe fn capture_id(&self, stream: RawHandle) -> Result<Option<u64>> {
        let (stream, mut id) = (stream.0.cast(), 0);
        let status = output(|out: *mut c_int| unsafe {
            call!(self, hipStreamGetCaptureInfo(stream, out.cast(), &raw mut id))
        })?;
        Ok((status != 0).then_some(id))
    }

    unsafe fn begin_capture(&self, stream: RawHandle) -> Result<()> {
        let mode = sys::hipStreamCaptureMode::hipStreamCaptureModeRelaxed;
        unsafe { call!(self, hipStreamBeginCapture(stream.0.cast(), mode)) }
    }

    /// The runtime that this is linked to may be older than these calls, so they are looked up.
    unsafe fn keep_with_capture(&self, stream: RawHandle, value: GraphOwned) -> Result<()> {
        let runtime = libloading::os::unix::Library::this().into();
        self.within(|| unsafe { user_object::keep_with_capture(&runtime, "hip", stream, value) })
    }

    unsafe fn end_capture(&self, stream: RawHandle) -> Result<RawHandle> {
        let graph =
            output(|out| unsafe { call!(self, hipStreamEndCapture(stream.0.cast(), out)) })?;
        let made =
            output(|out| unsafe { call!(self, hipGraphInstantiateWithFlags(out, graph, 0)) });
        unsafe { call!(self, hipGraphDestroy(graph)) }.and(made).map(|made| RawHandle(made.cast()))
    }

    unsafe fn launch(&self, on: RawHandle, (kernel, shape, arguments): KernelLaunch) -> Result<()> {
        let LaunchShape { grid: [x, y, z], block: [u, v, w], shared_bytes: shared } = shape;
        let (f, s) = (kernel.0.cast(), on.0.cast());
        let (args, extra) = (arguments.as_ptr().cast_mut().cast(), ptr::null_mut());
        unsafe { call!(self, hipModuleLaunchKernel(f, x, y, z, u, v, w, shared, s, args, extra)) }
    }
}
