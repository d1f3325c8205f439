// For tests only: the HIP and hiprtc calls that symheap makes, forwarded to CUDA and NVRTC, so that
// the HIP back end runs on an NVIDIA GPU. The two APIs agree on every code, flag and layout that
// passes through here unchanged.
//
// It is as strict as ROCm's runtime, where that is stricter than CUDA:
//
// - The streams of one priority share four queues, so one that waits holds up the others in its queue.
// - A graph does not capture a stream write, which runs at once.
// - The GPU's address for registered memory is not the host's, unless HIP_ON_CUDA_SAME_ADDRESSES is set.
// - The last error stays until it is read, as in ROCm 7.
// - The GPU has atomics on host memory only if the real one has.
// - A kernel that traps aborts the process.
// - The compiler must be told the architecture.
//
// With HIP_ON_CUDA_GPUS=N the one GPU poses as N, of which only the first two have atomics on each
// other's memory. With HIP_ON_CUDA_COARSE set, it has no fine-grained memory.
#include <cuda.h>
#include <nvrtc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr unsigned FINE_GRAINED = 1, COPY_DEFAULT = 4, QUEUES = 4;
constexpr int HOST_ATOMICS = 15, IS_LARGE_BAR = 10011, HAS_FINE_GRAIN = 10016, PEER_ATOMICS = 2;
constexpr size_t PROPERTIES_LEN = 792, ARCHITECTURE_AT = 396;
constexpr CUresult OK = CUDA_SUCCESS, INVALID = CUDA_ERROR_INVALID_VALUE;

thread_local int current_device = 0, last_error = 0;
std::mutex tables;

// HIP needs no initialisation, and its threads always have a device.
CUresult enter() {
  static const CUresult started = cuInit(0);
  thread_local CUcontext context = nullptr;
  if (started != OK || context) return started;
  if (CUresult code = cuDevicePrimaryCtxRetain(&context, 0)) return code;
  return cuCtxSetCurrent(context);
}

int leave(int code) {
  if (code == CUDA_ERROR_LAUNCH_FAILED || code == CUDA_ERROR_ILLEGAL_ADDRESS) abort();
  if (code != OK && code != CUDA_ERROR_NOT_READY) last_error = code;
  return code;
}

int gpus() {
  const char *count = getenv("HIP_ON_CUDA_GPUS");
  return count ? atoi(count) : 1;
}

CUresult attribute(int *value, int which) {
  if (which == HOST_ATOMICS) return cuDeviceGetAttribute(value, CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED, 0);
  *value = which == HAS_FINE_GRAIN && !getenv("HIP_ON_CUDA_COARSE");
  return which == HAS_FINE_GRAIN || which == IS_LARGE_BAR ? OK : INVALID;
}

CUresult properties(char *bytes) {
  int major = 0, minor = 0;
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);
  memset(bytes, 0, PROPERTIES_LEN);
  sprintf(bytes + ARCHITECTURE_AT, "sm_%d%d", major, minor);
  return OK;
}

// Registered memory, by the host's address. The GPU gets a second mapping of the same pages.
struct Registered {
  char *on_gpu;
  size_t len;
};
std::map<char *, Registered> &registered = *new std::map<char *, Registered>;

CUresult register_memory(char *base, size_t len, unsigned flags) {
  // Only a shared mapping can be mapped twice.
  void *second = getenv("HIP_ON_CUDA_SAME_ADDRESSES") ? MAP_FAILED : mremap(base, 0, len, MREMAP_MAYMOVE);
  std::lock_guard<std::mutex> lock(tables);
  registered[base] = {second == MAP_FAILED ? base : static_cast<char *>(second), len};
  return cuMemHostRegister(registered[base].on_gpu, len, flags);
}

CUresult unregister_memory(char *base) {
  std::unique_lock<std::mutex> lock(tables);
  auto entry = registered.extract(base);
  lock.unlock();
  if (!entry) return INVALID;
  CUresult code = cuMemHostUnregister(entry.mapped().on_gpu);
  if (entry.mapped().on_gpu != base) munmap(entry.mapped().on_gpu, entry.mapped().len);
  return code;
}

char *on_gpu(char *ptr) {
  std::lock_guard<std::mutex> lock(tables);
  for (auto &[base, entry] : registered)
    if (size_t(ptr - base) < entry.len) return entry.on_gpu + (ptr - base);
  return ptr;
}

struct PointerAttributes {
  int type, device;
  void *on_gpu, *on_host, *rest;
};

CUresult describe(PointerAttributes *out, char *ptr) {
  unsigned type = 0;
  CUpointer_attribute which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void *answer = &type;
  CUresult code = cuPointerGetAttributes(1, &which, &answer, CUdeviceptr(on_gpu(ptr)));
  *out = {int(type), 0, type ? on_gpu(ptr) : nullptr, type == CU_MEMORYTYPE_HOST ? ptr : nullptr, nullptr};
  return ptr ? code : INVALID;
}

struct Queue {
  CUstream stream;
  int users;
};
Queue queues[2][QUEUES];

// A stream that was made here. Any other handle is a stream of CUDA's, from a program that nvcc built.
struct Stream {
  Queue *queue;
  CUevent end;
  // Where its work goes during a capture.
  CUstream capture;
};
std::vector<Stream *> &streams = *new std::vector<Stream *>;

Stream *find(void *handle) {
  std::lock_guard<std::mutex> lock(tables);
  return std::count(streams.begin(), streams.end(), handle) ? static_cast<Stream *>(handle) : nullptr;
}

CUresult create_stream(Stream **out, unsigned flags, int priority) {
  std::lock_guard<std::mutex> lock(tables);
  Queue *pool = queues[priority < 0];
  Queue *queue = std::min_element(pool, pool + QUEUES, [](Queue a, Queue b) { return a.users < b.users; });
  if (CUresult code = queue->stream ? OK : cuStreamCreate(&queue->stream, flags)) return code;
  queue->users++;
  streams.push_back(*out = new Stream{queue, nullptr, nullptr});
  return cuEventCreate(&(*out)->end, CU_EVENT_DISABLE_TIMING);
}

CUresult destroy_stream(Stream *stream) {
  std::lock_guard<std::mutex> lock(tables);
  streams.erase(std::find(streams.begin(), streams.end(), stream));
  stream->queue->users--;
  CUresult code = cuEventDestroy(stream->end);
  delete stream;
  return code;
}

CUstream target(void *handle) {
  Stream *stream = find(handle);
  return !stream ? CUstream(handle) : stream->capture ? stream->capture : stream->queue->stream;
}

template <class Work> CUresult enqueue(void *handle, Work work) {
  if (CUresult code = work(target(handle))) return code;
  Stream *stream = find(handle);
  return stream && !stream->capture ? cuEventRecord(stream->end, stream->queue->stream) : OK;
}

CUresult await(void *handle, bool blocks) {
  Stream *stream = find(handle);
  if (stream && !stream->capture) return (blocks ? cuEventSynchronize : cuEventQuery)(stream->end);
  return (blocks ? cuStreamSynchronize : cuStreamQuery)(target(handle));
}

CUresult begin_capture(void *handle, CUstreamCaptureMode mode) {
  Stream *stream = find(handle);
  if (CUresult code = stream ? cuStreamCreate(&stream->capture, CU_STREAM_NON_BLOCKING) : OK) return code;
  return cuStreamBeginCapture(target(handle), mode);
}

CUresult end_capture(void *handle, CUgraph *graph) {
  CUresult code = cuStreamEndCapture(target(handle), graph);
  if (Stream *stream = find(handle)) cuStreamDestroy(std::exchange(stream->capture, nullptr));
  return code;
}

CUresult capture_info(void *handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph = nullptr) {
#if CUDA_VERSION >= 13000
  return cuStreamGetCaptureInfo(target(handle), status, id, graph, nullptr, nullptr, nullptr);
#else
  return cuStreamGetCaptureInfo(target(handle), status, id, graph, nullptr, nullptr);
#endif
}

// Where a stream write goes.
CUstream uncaptured(void *handle) {
  CUstreamCaptureStatus status;
  bool is_captured = cuStreamIsCapturing(target(handle), &status) == OK && status != CU_STREAM_CAPTURE_STATUS_NONE;
  return is_captured ? CU_STREAM_PER_THREAD : target(handle);
}

}  // namespace

#define FORWARD(name, parameters, ...)                \
  extern "C" int name parameters {                    \
    if (CUresult code = enter()) return leave(code);  \
    return leave((__VA_ARGS__));                      \
  }

// `stream` is the handle, and `queue` where its work goes.
#define ENQUEUE(name, parameters, ...) FORWARD(name, parameters, enqueue(stream, [&](CUstream queue) { return __VA_ARGS__; }))

FORWARD(hipGetDeviceCount, (int *count), *count = gpus(), OK)
FORWARD(hipGetDevice, (int *device), *device = current_device, OK)
FORWARD(hipSetDevice, (int device), device < gpus() ? (current_device = device, OK) : CUDA_ERROR_INVALID_DEVICE)
FORWARD(hipRuntimeGetVersion, (int *version), cuDriverGetVersion(version))
FORWARD(hipGetDeviceProperties, (char *bytes, int), properties(bytes))
FORWARD(hipDeviceGetPCIBusId, (char *id, int len, int device), snprintf(id, len, "%d", device), OK)
FORWARD(hipDeviceGetP2PAttribute, (int *value, int which, int from, int to), *value = from < 2 && to < 2,
        which == PEER_ATOMICS && from != to ? OK : INVALID)
FORWARD(hipDeviceGetAttribute, (int *value, int which, int), attribute(value, which))
FORWARD(hipDeviceGetStreamPriorityRange, (int *least, int *greatest), *least = 1, *greatest = -1, OK)
FORWARD(hipThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode), cuThreadExchangeStreamCaptureMode(mode))

FORWARD(hipExtMallocWithFlags, (CUdeviceptr *base, size_t len, unsigned flags),
        flags == FINE_GRAINED ? cuMemAlloc(base, len) : INVALID)
FORWARD(hipFree, (CUdeviceptr base), cuMemFree(base))
FORWARD(hipIpcGetMemHandle, (CUipcMemHandle *handle, CUdeviceptr base), cuIpcGetMemHandle(handle, base))
FORWARD(hipIpcOpenMemHandle, (CUdeviceptr *base, CUipcMemHandle handle, unsigned flags),
        cuIpcOpenMemHandle(base, handle, flags))
FORWARD(hipIpcCloseMemHandle, (CUdeviceptr base), cuIpcCloseMemHandle(base))
FORWARD(hipHostRegister, (char *base, size_t len, unsigned flags), register_memory(base, len, flags))
FORWARD(hipHostUnregister, (char *base), unregister_memory(base))
FORWARD(hipHostGetDevicePointer, (CUdeviceptr *found, char *base, unsigned flags),
        cuMemHostGetDevicePointer(found, on_gpu(base), flags))
FORWARD(hipPointerGetAttributes, (PointerAttributes *out, char *ptr), describe(out, ptr))

FORWARD(hipModuleLoadData, (CUmodule *module, const void *image), cuModuleLoadData(module, image))
FORWARD(hipModuleUnload, (CUmodule module), cuModuleUnload(module))
FORWARD(hipModuleGetFunction, (CUfunction *kernel, CUmodule module, const char *name),
        cuModuleGetFunction(kernel, module, name))
FORWARD(hipModuleGetGlobal, (CUdeviceptr *found, size_t *len, CUmodule module, const char *name),
        cuModuleGetGlobal(found, len, module, name))

FORWARD(hipStreamCreateWithPriority, (Stream **stream, unsigned flags, int priority), create_stream(stream, flags, priority))
FORWARD(hipStreamDestroy, (Stream *stream), destroy_stream(stream))
FORWARD(hipStreamQuery, (void *stream), await(stream, false))
FORWARD(hipStreamSynchronize, (void *stream), await(stream, true))
FORWARD(hipEventCreateWithFlags, (CUevent *event, unsigned flags), cuEventCreate(event, flags))
FORWARD(hipEventRecord, (CUevent event, void *stream), cuEventRecord(event, target(stream)))
FORWARD(hipEventQuery, (CUevent event), cuEventQuery(event))
FORWARD(hipEventDestroy, (CUevent event), cuEventDestroy(event))

FORWARD(hipStreamBeginCapture, (void *stream, CUstreamCaptureMode mode), begin_capture(stream, mode))
FORWARD(hipStreamEndCapture, (void *stream, CUgraph *graph), end_capture(stream, graph))
FORWARD(hipStreamGetCaptureInfo, (void *stream, CUstreamCaptureStatus *status, cuuint64_t *id), capture_info(stream, status, id))
FORWARD(hipStreamGetCaptureInfo_v2, (void *stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph),
        capture_info(stream, status, id, graph))
FORWARD(hipUserObjectCreate, (CUuserObject *object, void *value, CUhostFn destroy, unsigned count, unsigned flags),
        cuUserObjectCreate(object, value, destroy, count, flags))
FORWARD(hipGraphRetainUserObject, (CUgraph graph, CUuserObject object, unsigned count, unsigned flags),
        cuGraphRetainUserObject(graph, object, count, flags))
FORWARD(hipGraphInstantiateWithFlags, (CUgraphExec *made, CUgraph graph, unsigned long long flags),
        cuGraphInstantiateWithFlags(made, graph, flags))
FORWARD(hipGraphDestroy, (CUgraph graph), cuGraphDestroy(graph))
FORWARD(hipGraphExecDestroy, (CUgraphExec graph), cuGraphExecDestroy(graph))

ENQUEUE(hipGraphLaunch, (CUgraphExec graph, void *stream), cuGraphLaunch(graph, queue))
ENQUEUE(hipStreamWaitEvent, (void *stream, CUevent event, unsigned flags), cuStreamWaitEvent(queue, event, flags))
ENQUEUE(hipModuleLaunchKernel,
        (CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
         unsigned shared, void *stream, void **arguments, void **extra),
        cuLaunchKernel(kernel, gx, gy, gz, bx, by, bz, shared, queue, arguments, extra))
ENQUEUE(hipMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t len, unsigned kind, void *stream),
        kind == COPY_DEFAULT ? cuMemcpyAsync(to, from, len, queue) : INVALID)
ENQUEUE(hipMemsetAsync, (CUdeviceptr at, int value, size_t len, void *stream), cuMemsetD8Async(at, value, len, queue))
ENQUEUE(hipStreamWriteValue32, (void *stream, CUdeviceptr word, uint32_t value, unsigned flags),
        cuStreamWriteValue32(uncaptured(stream), word, value, flags))
ENQUEUE(hipStreamWriteValue64, (void *stream, CUdeviceptr word, uint64_t value, unsigned flags),
        cuStreamWriteValue64(uncaptured(stream), word, value, flags))

extern "C" {

const char *hipGetErrorString(CUresult code) {
  const char *text = nullptr;
  cuGetErrorString(code, &text);
  return text ? text : "unknown error";
}

int hipPeekAtLastError() { return last_error; }
int hipGetLastError() { return std::exchange(last_error, 0); }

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

int hiprtcCompileProgram(nvrtcProgram program, int count, const char **options) {
  const std::string option = "--offload-arch=";
  std::vector<const char *> all(options, options + count);
  auto named = std::find_if(all.begin(), all.end(), [&](std::string given) { return given.rfind(option, 0) == 0; });
  if (named == all.end()) return NVRTC_ERROR_INVALID_OPTION;
  const std::string architecture = std::string("--gpu-architecture=") + (*named + option.size());
  *named = architecture.c_str();
  return nvrtcCompileProgram(program, count, all.data());
}

}  // extern "C"
