// For tests only: the HIP and hiprtc calls that symheap makes, forwarded to CUDA and NVRTC, so that
// the HIP back end runs on an NVIDIA card. It checks the flags that the real runtime demands.
//
// With HIP_ON_CUDA_CARDS=N the one card poses as N, of which only the first two have atomics on each
// other's memory. That takes the engine down its paths for several cards.
//
// The two APIs agree on every code, flag and layout that passes through here unchanged.
#include <cuda.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

thread_local int current_device = 0;

// HIP needs no initialisation, and its threads always have a device.
CUresult enter() {
  static const CUresult started = cuInit(0);
  thread_local CUcontext context = nullptr;
  if (started != CUDA_SUCCESS || context) return started;
  if (CUresult code = cuDevicePrimaryCtxRetain(&context, 0)) return code;
  return cuCtxSetCurrent(context);
}

int cards() {
  const char *count = getenv("HIP_ON_CUDA_CARDS");
  return count ? atoi(count) : 1;
}

CUresult capability(int *major, int *minor) {
  cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  return cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);
}

constexpr unsigned FINE_GRAINED = 1, COPY_DEFAULT = 4;
constexpr int IS_LARGE_BAR = 10011, HAS_NATIVE_ATOMICS = 2;
constexpr CUresult INVALID = CUDA_ERROR_INVALID_VALUE;

}  // namespace

#define FORWARD(name, parameters, call)        \
  extern "C" int name parameters {             \
    if (CUresult code = enter()) return code;  \
    return call;                               \
  }

FORWARD(hipGetDeviceCount, (int *count), (*count = cards(), 0))
FORWARD(hipGetDevice, (int *device), (*device = current_device, 0))
FORWARD(hipSetDevice, (int device), device < cards() ? (current_device = device, CUDA_SUCCESS) : INVALID)
FORWARD(hipRuntimeGetVersion, (int *version), cuDriverGetVersion(version))
FORWARD(hipDeviceGetName, (char *name, int len, int), cuDeviceGetName(name, len, 0))
FORWARD(hipDeviceGetPCIBusId, (char *id, int len, int device), (snprintf(id, len, "%d", device), 0))
FORWARD(hipDeviceGetByPCIBusId, (int *device, const char *id), (*device = atoi(id), 0))
FORWARD(hipDeviceGetP2PAttribute, (int *value, int which, int from, int to),
        (*value = from < 2 && to < 2, which == HAS_NATIVE_ATOMICS ? CUDA_SUCCESS : INVALID))
FORWARD(hipDeviceGetAttribute, (int *value, int which, int), (*value = 0, which == IS_LARGE_BAR ? CUDA_SUCCESS : INVALID))
FORWARD(hipDeviceComputeCapability, (int *major, int *minor, int), capability(major, minor))

FORWARD(hipExtMallocWithFlags, (CUdeviceptr *base, size_t len, unsigned flags),
        flags == FINE_GRAINED ? cuMemAlloc(base, len) : INVALID)
FORWARD(hipFree, (CUdeviceptr base), cuMemFree(base))
FORWARD(hipIpcGetMemHandle, (CUipcMemHandle *handle, CUdeviceptr base), cuIpcGetMemHandle(handle, base))
FORWARD(hipIpcOpenMemHandle, (CUdeviceptr *base, CUipcMemHandle handle, unsigned flags),
        cuIpcOpenMemHandle(base, handle, flags))
FORWARD(hipIpcCloseMemHandle, (CUdeviceptr base), cuIpcCloseMemHandle(base))
FORWARD(hipHostRegister, (void *base, size_t len, unsigned flags), cuMemHostRegister(base, len, flags))
FORWARD(hipHostUnregister, (void *base), cuMemHostUnregister(base))
FORWARD(hipHostGetDevicePointer, (CUdeviceptr *found, void *base, unsigned flags),
        cuMemHostGetDevicePointer(found, base, flags))
FORWARD(hipPointerGetAttribute, (void *found, CUpointer_attribute which, CUdeviceptr ptr),
        cuPointerGetAttribute(found, which, ptr))

FORWARD(hipModuleLoadData, (CUmodule *module, const void *image), cuModuleLoadData(module, image))
FORWARD(hipModuleUnload, (CUmodule module), cuModuleUnload(module))
FORWARD(hipModuleGetFunction, (CUfunction *kernel, CUmodule module, const char *name),
        cuModuleGetFunction(kernel, module, name))
FORWARD(hipModuleGetGlobal, (CUdeviceptr *found, size_t *len, CUmodule module, const char *name),
        cuModuleGetGlobal(found, len, module, name))
FORWARD(hipModuleLaunchKernel,
        (CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
         unsigned shared, CUstream stream, void **arguments, void **extra),
        cuLaunchKernel(kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra))

FORWARD(hipStreamCreateWithFlags, (CUstream *stream, unsigned flags), cuStreamCreate(stream, flags))
FORWARD(hipStreamDestroy, (CUstream stream), cuStreamDestroy(stream))
FORWARD(hipStreamQuery, (CUstream stream), cuStreamQuery(stream))
FORWARD(hipStreamSynchronize, (CUstream stream), cuStreamSynchronize(stream))
FORWARD(hipEventCreateWithFlags, (CUevent *event, unsigned flags), cuEventCreate(event, flags))
FORWARD(hipEventRecord, (CUevent event, CUstream stream), cuEventRecord(event, stream))
FORWARD(hipEventQuery, (CUevent event), cuEventQuery(event))
FORWARD(hipEventDestroy, (CUevent event), cuEventDestroy(event))
FORWARD(hipMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t len, unsigned kind, CUstream stream),
        kind == COPY_DEFAULT ? cuMemcpyAsync(to, from, len, stream) : INVALID)
FORWARD(hipMemsetAsync, (CUdeviceptr at, int value, size_t len, CUstream stream),
        cuMemsetD8Async(at, value, len, stream))
FORWARD(hipStreamWriteValue32, (CUstream stream, CUdeviceptr word, uint32_t value, unsigned flags),
        cuStreamWriteValue32(stream, word, value, flags))
FORWARD(hipStreamWriteValue64, (CUstream stream, CUdeviceptr word, uint64_t value, unsigned flags),
        cuStreamWriteValue64(stream, word, value, flags))

extern "C" {

const char *hipGetErrorString(CUresult code) {
  const char *text = nullptr;
  cuGetErrorString(code, &text);
  return text ? text : "unknown error";
}

int hipGetLastError() { return 0; }

int hiprtcVersion(int *major, int *minor) { return nvrtcVersion(major, minor); }
int hiprtcCreateProgram(nvrtcProgram *program, const char *text, const char *name, int count,
                        const char **texts, const char **names) {
  return nvrtcCreateProgram(program, text, name, count, texts, names);
}
int hiprtcDestroyProgram(nvrtcProgram *program) { return nvrtcDestroyProgram(program); }
int hiprtcGetProgramLogSize(nvrtcProgram program, size_t *len) { return nvrtcGetProgramLogSize(program, len); }
int hiprtcGetProgramLog(nvrtcProgram program, char *log) { return nvrtcGetProgramLog(program, log); }
int hiprtcGetCodeSize(nvrtcProgram program, size_t *len) { return nvrtcGetCUBINSize(program, len); }
int hiprtcGetCode(nvrtcProgram program, char *code) { return nvrtcGetCUBIN(program, code); }

// hiprtc compiles for the current device, which NVRTC has to be told.
int hiprtcCompileProgram(nvrtcProgram program, int count, const char **options) {
  int major, minor;
  capability(&major, &minor);
  std::string target = "--gpu-architecture=sm_" + std::to_string(10 * major + minor);
  std::vector<const char *> all(options, options + count);
  all.push_back(target.c_str());
  return nvrtcCompileProgram(program, count + 1, all.data());
}

}  // extern "C"
