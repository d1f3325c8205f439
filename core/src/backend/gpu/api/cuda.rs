//! NVIDIA's GPUs, through the driver API. The driver and NVRTC are loaded on first use.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::LazyLock;
use std::{mem, ptr};

use cudarc::driver::sys::{
    self, CUdevice_attribute as Attribute, CUdeviceptr, CUresult, CUstreamBatchMemOpType as OpType,
    CUstreamWaitValue_flags as WaitFor,
};
use cudarc::nvrtc::sys as nvrtc;

use super::rtc::Compiler;
use super::{
    BackEnd, Capabilities, Driver, GraphOwned, IpcHandle, KernelLaunch, LaunchShape, MemOp,
    PointerInfo, RawHandle, SourceCode, failure, output, user_object,
};
use crate::base::Result;
use crate::base::scalar::Cmp;

pub(super) const BACK_END: BackEnd = BackEnd { name: "cuda", open, compile };

/// Uploads longer than this go to a copy engine as they are.
const INLINE_LIMIT: usize = 64 << 10;

struct Cuda {
    device: sys::CUdevice,
    /// The device's primary context, which the CUDA runtime and cudarc use too. It is never
    /// released: that would reset the GPU under an application that has not yet retained it.
    context: RawHandle,
    architecture: String,
    capabilities: Capabilities,
}

/// Calls the driver, in `$GPU`'s context if one is given.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        check(stringify!($function), sys::$function($($argument),*))
    };
    ($device:expr, $($call:tt)*) => {
        $device.within(|| call!($($call)*))
    };
}

fn check(function: &str, code: CUresult) -> Result<()> {
    if code == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = ptr::null();
    // SAFETY: the driver gives a static string, or null.
    let text = unsafe {
        _ = sys::cuGetErrorString(code, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Err(failure(format!("{function}: {} ({code:?})", text.to_string_lossy())))
}

fn is_ready(function: &str, code: CUresult) -> Result<bool> {
    let is_running = code == CUresult::CUDA_ERROR_NOT_READY;
    if is_running { Ok(false) } else { check(function, code).map(|()| true) }
}

fn address(ptr: *const u8) -> CUdeviceptr {
    ptr.expose_provenance() as CUdeviceptr
}

fn pointer(address: CUdeviceptr) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

fn open(local_rank: usize) -> Result<Box<dyn Driver>> {
    // SAFETY: the calls take valid pointers, and come after the check that the driver is there.
    unsafe {
        if !sys::is_culib_present() {
            return Err(failure("cannot load NVIDIA's driver, libcuda.so.1"));
        }
        call!(cuInit(0))?;
        let chosen = !output(|out| call!(cuCtxGetCurrent(out)))?.is_null();
        let device = if chosen {
            output(|out| call!(cuCtxGetDevice(out)))?
        } else {
            let count = output(|out| call!(cuDeviceGetCount(out)))?.max(1);
            output(|out| call!(cuDeviceGet(out, local_rank as c_int % count)))?
        };
        let attribute = |which| output(|out| call!(cuDeviceGetAttribute(out, which, device)));
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if major < 7 {
            return Err(failure(format!("the GPU is sm_{major}{minor}, and symheap needs sm_70")));
        }
        let context = RawHandle(output(|out| call!(cuDevicePrimaryCtxRetain(out, device)))?.cast());
        let has = |which| attribute(which).map(|answer| answer != 0);
        // Streams share eight hardware queues, or as many as this variable says.
        let queues = std::env::var("CUDA_DEVICE_MAX_CONNECTIONS");
        let capabilities = Capabilities {
            mem_ops: true,
            flushes_remote_writes: has(Attribute::CU_DEVICE_ATTRIBUTE_CAN_FLUSH_REMOTE_WRITES)?,
            host_atomics: has(Attribute::CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED)?,
            coherent_memory: true,
            large_bar: false,
            spare_queue: queues.map_or(true, |n| n.trim().parse().is_ok_and(|n: u32| n >= 8)),
        };
        let cuda =
            Cuda { device, context, architecture: format!("sm_{major}{minor}"), capabilities };
        if !chosen {
            cuda.select()?;
        }
        Ok(Box::new(cuda))
    }
}

fn compiler() -> Result<Compiler> {
    // SAFETY: loading NVRTC runs nothing but its own initialisers.
    let library = unsafe { nvrtc::is_culib_present().then(|| nvrtc::culib()) };
    let missing =
        "cannot load NVIDIA's run-time compiler, libnvrtc.so: add its folder to LD_LIBRARY_PATH";
    let library = library.ok_or_else(|| failure(missing))?;
    Ok(Compiler { library, prefix: "nvrtc", code: "CUBIN" })
}

fn compile(source: &SourceCode, architecture: &str) -> Result<Vec<u8>> {
    compiler()?.compile(source, &format!("--gpu-architecture={architecture}"))
}

/// Asks NVML, which also sees the GPUs that `CUDA_VISIBLE_DEVICES` hides.
fn has_atomics_by_nvml(bus_ids: [&CStr; 2]) -> Option<bool> {
    type Gpu = *mut c_void;
    const ATOMICS: c_int = 3;
    // SAFETY: the types are those of nvml.h, and the library is shut down before it is unloaded.
    unsafe {
        let nvml = libloading::Library::new("libnvidia-ml.so.1").ok()?;
        let [init, shut_down] = ["nvmlInit_v2", "nvmlShutdown"]
            .map(|name| nvml.get::<unsafe extern "C" fn() -> c_int>(name).ok());
        let find = nvml.get::<unsafe extern "C" fn(*const u8, *mut Gpu) -> c_int>(
            "nvmlDeviceGetHandleByPciBusId_v2",
        );
        let ask = nvml.get::<unsafe extern "C" fn(Gpu, Gpu, c_int, *mut c_int) -> c_int>(
            "nvmlDeviceGetP2PStatus",
        );
        let (find, ask, shut_down) = (find.ok()?, ask.ok()?, shut_down?);
        (init?() == 0).then_some(())?;
        let (mut gpus, mut status) = ([ptr::null_mut(); 2], -1);
        let answered = (0..2).all(|i| find(bus_ids[i].as_ptr().cast(), &mut gpus[i]) == 0)
            && ask(gpus[0], gpus[1], ATOMICS, &mut status) == 0;
        shut_down();
        Some(answered && status == 0)
    }
}

impl Cuda {
    /// Runs `call` in this GPU's context, and in the relaxed capture mode. In the default mode, even
    /// a query of the engine's own stream would invalidate a capture of the program's.
    fn within<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the context is retained, and each change is undone.
        unsafe {
            let is_foreign = output(|out| call!(cuCtxGetCurrent(out)))? != self.context.0.cast();
            if is_foreign {
                call!(cuCtxPushCurrent_v2(self.context.0.cast()))?;
            }
            let result = call!(cuThreadExchangeStreamCaptureMode(&mut mode)).and_then(|()| {
                let result = call();
                _ = sys::cuThreadExchangeStreamCaptureMode(&mut mode);
                result
            });
            if is_foreign {
                _ = output(|out| call!(cuCtxPopCurrent_v2(out)));
            }
            result
        }
    }

    /// The driver's form of `op`, if it has one. Its `>=` is cyclic, so it misses a word that is
    /// 2^63 or more ahead.
    fn encode(&self, op: MemOp) -> Option<sys::CUstreamBatchMemOpParams> {
        const HALF: u64 = 1 << 63;
        let mut params = sys::CUstreamBatchMemOpParams { pad: [0; 6] };
        let (test, value) = match (op.wait, op.value) {
            (None, value) => (None, value),
            (Some(Cmp::Eq), value) => (Some(WaitFor::CU_STREAM_WAIT_VALUE_EQ), value),
            (Some(Cmp::Ne | Cmp::Gt), 0) | (Some(Cmp::Ge), 1) => {
                (Some(WaitFor::CU_STREAM_WAIT_VALUE_AND), u64::MAX)
            }
            (Some(cmp @ (Cmp::Ge | Cmp::Gt)), value @ 1..HALF) => {
                (Some(WaitFor::CU_STREAM_WAIT_VALUE_GEQ), value + u64::from(cmp == Cmp::Gt))
            }
            _ => return None,
        };
        // Waits and writes have one layout, and a 32-bit value is the low half of a 64-bit one.
        params.waitValue.operation = match (test, op.width) {
            (None, 4) => OpType::CU_STREAM_MEM_OP_WRITE_VALUE_32,
            (None, _) => OpType::CU_STREAM_MEM_OP_WRITE_VALUE_64,
            (_, 4) => OpType::CU_STREAM_MEM_OP_WAIT_VALUE_32,
            _ => OpType::CU_STREAM_MEM_OP_WAIT_VALUE_64,
        };
        let flush = u32::from(self.capabilities.flushes_remote_writes)
            * WaitFor::CU_STREAM_WAIT_VALUE_FLUSH as u32;
        params.waitValue.address = address(op.word);
        params.waitValue.__bindgen_anon_1.value64 = value;
        params.waitValue.flags = test.map_or(0, |test| test as u32 | flush);
        Some(params)
    }
}

#[expect(clippy::undocumented_unsafe_blocks, reason = "the trait's contract covers each")]
impl Driver for Cuda {
    forward! {
        free(base: *mut u8) = cuMemFree_v2(address(base));
        close(base: *mut u8) = cuIpcCloseMemHandle(address(base));
        unregister(base: *mut u8) = cuMemHostUnregister(base.cast());
        unload(module: RawHandle) = cuModuleUnload(module.0.cast());
        destroy_stream(stream: RawHandle) = cuStreamDestroy_v2(stream.0.cast());
        synchronize(stream: RawHandle) = cuStreamSynchronize(stream.0.cast());
        record_event(stream: RawHandle, event: RawHandle) =
            cuEventRecord(event.0.cast(), stream.0.cast());
        wait_event(stream: RawHandle, event: RawHandle) =
            cuStreamWaitEvent(stream.0.cast(), event.0.cast(), 0);
        destroy_event(event: RawHandle) = cuEventDestroy_v2(event.0.cast());
        launch_graph(stream: RawHandle, graph: RawHandle) =
            cuGraphLaunch(graph.0.cast(), stream.0.cast());
        destroy_graph(graph: RawHandle) = cuGraphExecDestroy(graph.0.cast());
        copy(stream: RawHandle, to: *mut u8, from: *const u8, len: usize) =
            cuMemcpyAsync(address(to), address(from), len, stream.0.cast());
        zero(stream: RawHandle, at: *mut u8, len: usize) =
            cuMemsetD8Async(address(at), 0, len, stream.0.cast());
    }

    forward! {
        export(base: *mut u8) -> IpcHandle =
            |out| cuIpcGetMemHandle(out, address(base)) => |handle| bytemuck::cast(handle.reserved);
        load(image: &[u8]) -> RawHandle =
            |out| cuModuleLoadData(out, image.as_ptr().cast()) => RawHandle::of;
        kernel(module: RawHandle, name: &CStr) -> RawHandle =
            |out| cuModuleGetFunction(out, module.0.cast(), name.as_ptr()) => RawHandle::of;
        variable(module: RawHandle, name: &CStr) -> *mut u8 =
            |out| cuModuleGetGlobal_v2(out, ptr::null_mut(), module.0.cast(), name.as_ptr()) => pointer;
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn bus_id(&self) -> Result<CString> {
        let id: [u8; 32] = output(|out: *mut [u8; 32]| unsafe {
            call!(cuDeviceGetPCIBusId(out.cast(), 32, self.device))
        })?;
        Ok(CStr::from_bytes_until_nul(&id).unwrap_or_default().to_owned())
    }

    fn has_atomics_on(&self, bus_id: &CStr) -> bool {
        let native = sys::CUdevice_P2PAttribute::CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
        match output(|out| unsafe { call!(cuDeviceGetByPCIBusId(out, bus_id.as_ptr())) }) {
            Ok(peer) => output(|out| unsafe {
                call!(cuDeviceGetP2PAttribute(out, native, self.device, peer))
            })
            .is_ok_and(|answer| answer != 0),
            Err(_) => {
                self.bus_id().is_ok_and(|own| has_atomics_by_nvml([&own, bus_id]) == Some(true))
            }
        }
    }

    fn select(&self) -> Result<()> {
        unsafe { call!(cuCtxSetCurrent(self.context.0.cast())) }
    }

    fn ordinal(&self) -> i32 {
        self.device
    }

    fn context(&self) -> RawHandle {
        self.context
    }

    fn allocate(&self, len: usize) -> Result<*mut u8> {
        output(|out| unsafe { call!(self, cuMemAlloc_v2(out, len)) }).map(pointer)
    }

    fn import(&self, handle: &IpcHandle) -> Result<*mut u8> {
        let handle = sys::CUipcMemHandle { reserved: bytemuck::cast(*handle) };
        let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        output(|out| unsafe { call!(self, cuIpcOpenMemHandle_v2(out, handle, flags)) }).map(pointer)
    }

    unsafe fn register(&self, base: *mut u8, len: usize) -> Result<*mut u8> {
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        unsafe { call!(self, cuMemHostRegister_v2(base.cast(), len, flags))? };
        output(|out| unsafe { call!(self, cuMemHostGetDevicePointer_v2(out, base.cast(), 0)) })
            .map(pointer)
    }

    fn pointer_info(&self, ptr: *mut u8) -> Option<PointerInfo> {
        use sys::CUpointer_attribute::*;
        let (mut on_gpu, mut kind): (CUdeviceptr, u32) = (0, 0);
        let mut which = [CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_MEMORY_TYPE];
        let mut out = [(&raw mut on_gpu).cast(), (&raw mut kind).cast()];
        // Unlike its singular form, this call takes ordinary host memory without an error.
        let (which, out) = (which.as_mut_ptr(), out.as_mut_ptr());
        unsafe { call!(self, cuPointerGetAttributes(2, which, out, address(ptr))).ok()? };
        let on_device = kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;
        (kind != 0 && on_gpu != 0).then(|| PointerInfo { ptr: pointer(on_gpu), on_device })
    }

    fn target(&self) -> Result<String> {
        Ok(format!("{} {}", compiler()?.version()?, self.architecture))
    }

    fn compile(&self, source: &SourceCode) -> Result<Vec<u8>> {
        compile(source, &self.architecture)
    }

    fn create_stream(&self, _: bool) -> Result<RawHandle> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        Ok(RawHandle(output(|out| unsafe { call!(self, cuStreamCreate(out, flags)) })?.cast()))
    }

    unsafe fn is_idle(&self, stream: RawHandle) -> Result<bool> {
        self.within(|| is_ready("cuStreamQuery", unsafe { sys::cuStreamQuery(stream.0.cast()) }))
    }

    fn create_event(&self) -> Result<RawHandle> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        Ok(RawHandle(output(|out| unsafe { call!(self, cuEventCreate(out, flags)) })?.cast()))
    }

    unsafe fn is_complete(&self, event: RawHandle) -> Result<bool> {
        self.within(|| is_ready("cuEventQuery", unsafe { sys::cuEventQuery(event.0.cast()) }))
    }

    /// Every driver has the first version of this call. cudarc binds only its toolkit's version.
    unsafe fn capture_id(&self, stream: RawHandle) -> Result<Option<u64>> {
        const NAME: &str = "cuStreamGetCaptureInfo";
        type Ask = unsafe extern "C" fn(*mut c_void, *mut c_int, *mut u64) -> CUresult;
        static ASK: LazyLock<Option<Ask>> =
            LazyLock::new(|| unsafe { sys::culib().get(NAME).ok().map(|ask| *ask) });
        let ask = ASK.ok_or_else(|| failure(format!("the driver has no {NAME}")))?;
        let (mut status, mut id) = (0, 0);
        self.within(|| check(NAME, unsafe { ask(stream.0, &mut status, &mut id) }))?;
        Ok((status != 0).then_some(id))
    }

    unsafe fn begin_capture(&self, stream: RawHandle) -> Result<()> {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        unsafe { call!(self, cuStreamBeginCapture_v2(stream.0.cast(), mode)) }
    }

    unsafe fn keep_with_capture(&self, stream: RawHandle, value: GraphOwned) -> Result<()> {
        self.within(|| unsafe { user_object::keep_with_capture(sys::culib(), "cu", stream, value) })
    }

    unsafe fn end_capture(&self, stream: RawHandle) -> Result<RawHandle> {
        let graph = output(|out| unsafe { call!(self, cuStreamEndCapture(stream.0.cast(), out)) })?;
        let made = output(|out| unsafe { call!(self, cuGraphInstantiateWithFlags(out, graph, 0)) });
        unsafe { call!(self, cuGraphDestroy(graph)) }.and(made).map(|made| RawHandle(made.cast()))
    }

    /// The driver gives a short upload to the compute engine, which needs a time slice, but rows with
    /// gaps to a copy engine. So the run goes as its first and third quarter, and then the other two.
    unsafe fn upload(&self, on: RawHandle, to: *mut u8, from: *const u8, len: usize) -> Result<()> {
        if !(6..=INLINE_LIMIT).contains(&len) {
            return unsafe { self.copy(on, to, from, len) };
        }
        let (pitch, width) = (len / 2, len.div_ceil(2).div_ceil(2));
        [0, len - pitch - width].into_iter().try_for_each(|start| {
            let rows = sys::CUDA_MEMCPY2D {
                srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED,
                srcDevice: address(from.wrapping_add(start)),
                srcPitch: pitch,
                dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED,
                dstDevice: address(to.wrapping_add(start)),
                dstPitch: pitch,
                WidthInBytes: width,
                Height: 2,
                srcXInBytes: 0,
                srcY: 0,
                srcHost: ptr::null(),
                srcArray: ptr::null_mut(),
                dstXInBytes: 0,
                dstY: 0,
                dstHost: ptr::null_mut(),
                dstArray: ptr::null_mut(),
            };
            unsafe { call!(self, cuMemcpy2DAsync_v2(&rows, on.0.cast())) }
        })
    }

    unsafe fn launch(&self, on: RawHandle, (kernel, shape, arguments): KernelLaunch) -> Result<()> {
        let LaunchShape { grid: [x, y, z], block: [u, v, w], shared_bytes: shared } = shape;
        let (f, on) = (kernel.0.cast(), on.0.cast());
        let (args, extra) = (arguments.as_ptr().cast_mut().cast(), ptr::null_mut());
        unsafe { call!(self, cuLaunchKernel(f, x, y, z, u, v, w, shared, on, args, extra)) }
    }

    unsafe fn mem_ops(&self, stream: RawHandle, ops: &[MemOp]) -> Result<bool> {
        let mut batch: [sys::CUstreamBatchMemOpParams; MemOp::BATCH] = unsafe { mem::zeroed() };
        for (index, &op) in ops.iter().enumerate() {
            let Some(params) = self.encode(op) else { return Ok(false) };
            batch[index] = params;
        }
        let (count, batch) = (ops.len() as u32, batch.as_mut_ptr());
        unsafe { call!(self, cuStreamBatchMemOp_v2(stream.0.cast(), count, batch, 0)) }
            .map(|()| true)
    }
}
