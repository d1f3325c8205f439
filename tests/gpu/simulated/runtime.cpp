// For tests only: the HIP calls that symheap makes, carried out by the processor. It runs the engine's GPU
// code and the device library's protocols where there is no GPU. It says nothing of a real GPU's memory
// ordering or speed.
//
// Each process has a small GPU of its own, which a grid can fill, and all have one bus id. A stream is a
// thread. As on AMD, the GPU's address for registered memory is not the host's. As on PCIe, the GPU says
// that it has no atomics there. A capture follows only the stream that it began on.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "threads.hpp"

namespace {

using simulated::Body;
using Lock = std::unique_lock<std::mutex>;

enum Code { OK = 0, INVALID = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500, NOT_READY = 600 };
constexpr int HAS_FINE_GRAIN = 10016, ARCHITECTURE_AT = 396;

struct Allocation {
  size_t len;
  // A file for device memory, or else the GPU's second mapping of the host's.
  int file;
  char *on_gpu;
};
std::map<char *, Allocation> &allocations = *new std::map<char *, Allocation>;
std::mutex tables;

struct IpcHandle {
  size_t len;
  char path[56];
};

Code map_file(char **base, int file, size_t len) {
  *base = static_cast<char *>(mmap(nullptr, len, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  if (*base == MAP_FAILED) return OUT_OF_MEMORY;
  Lock lock(tables);
  allocations[*base] = {len, file, *base};
  return OK;
}

Code forget(char *base) {
  Lock lock(tables);
  const Allocation gone = allocations.extract(base).mapped();
  if (gone.file >= 0) close(gone.file);
  if (gone.file >= 0 || gone.on_gpu != base) munmap(gone.on_gpu, gone.len);
  return OK;
}

struct Graph {
  std::vector<Body> work;
  std::vector<std::shared_ptr<void>> user_objects;
};
using SharedGraph = std::shared_ptr<Graph>;

struct Stream {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Body> work;
  bool is_destroyed = false;
  SharedGraph *capture = nullptr;

  Stream() { std::thread([this] { run(), delete this; }).detach(); }

  void run() {
    for (Lock lock(mutex); changed.wait(lock, [&] { return !work.empty() || is_destroyed; }), !work.empty();) {
      const Body &next = work.front();
      lock.unlock(), next(), lock.lock();
      work.pop_front(), changed.notify_all();
    }
  }

  Code add(Body body) {
    Lock lock(mutex);
    if (capture) (*capture)->work.push_back(body);
    else work.push_back(body), changed.notify_all();
    return OK;
  }
};

// Whether the stream has passed the event's latest record.
using Event = std::shared_ptr<std::atomic<bool>>;

}  // namespace

extern "C" {

int hipGetDeviceCount(int *count) { return *count = 1, OK; }
int hipGetDevice(int *device) { return *device = 0, OK; }
int hipSetDevice(int device) { return device == 0 ? OK : INVALID; }
int hipRuntimeGetVersion(int *version) { return *version = 0, OK; }
int hipGetDeviceProperties(char *bytes, int) { return strcpy(bytes + ARCHITECTURE_AT, "simulated"), OK; }
int hipDeviceGetPCIBusId(char *id, int, int) { return strcpy(id, "0"), OK; }
int hipDeviceGetAttribute(int *value, int which, int) { return *value = which == HAS_FINE_GRAIN, OK; }
int hipDeviceGetStreamPriorityRange(int *least, int *greatest) { return *least = *greatest = 0, OK; }
int hipThreadExchangeStreamCaptureMode(int *) { return OK; }
int hipPeekAtLastError() { return OK; }
int hipGetLastError() { return OK; }
const char *hipGetErrorString(int code) { return code == OUT_OF_MEMORY ? "out of memory" : "invalid value"; }

int hipExtMallocWithFlags(char **base, size_t len, unsigned) {
  const int file = memfd_create("simulated-gpu", MFD_CLOEXEC);
  return len > 1ul << 36 || ftruncate(file, len) != 0 ? (close(file), OUT_OF_MEMORY) : map_file(base, file, len);
}

int hipIpcGetMemHandle(IpcHandle *handle, char *base) {
  Lock lock(tables);
  handle->len = allocations.at(base).len;
  return sprintf(handle->path, "/proc/%d/fd/%d", getpid(), allocations.at(base).file), OK;
}

int hipIpcOpenMemHandle(char **base, IpcHandle handle, unsigned) { return map_file(base, open(handle.path, O_RDWR | O_CLOEXEC), handle.len); }
int hipFree(char *base) { return forget(base); }
int hipIpcCloseMemHandle(char *base) { return forget(base); }
int hipHostUnregister(char *base) { return forget(base); }

int hipHostRegister(char *base, size_t len, unsigned) {
  // Only a shared mapping can be mapped twice.
  void *second = mremap(base, 0, len, MREMAP_MAYMOVE);
  Lock lock(tables);
  allocations[base] = {len, -1, second == MAP_FAILED ? base : static_cast<char *>(second)};
  return OK;
}

int hipHostGetDevicePointer(char **found, char *base, unsigned) {
  Lock lock(tables);
  return *found = allocations.at(base).on_gpu, OK;
}

// The second word is the address on the GPU, and the third that on the host.
int hipPointerGetAttributes(char **words, char *ptr) {
  Lock lock(tables);
  for (auto &[base, found] : allocations)
    if (size_t(ptr - base) < found.len) words[1] = found.on_gpu + (ptr - base), words[2] = found.file < 0 ? ptr : nullptr;
  return OK;
}

// The file stays open, so that no later module has its name.
int hipModuleLoadData(void **module, const size_t *image) {
  const int file = memfd_create("module", MFD_CLOEXEC);
  if (write(file, image + 1, image[0]) < 0) return INVALID;
  return (*module = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW)) ? OK : INVALID;
}

int hipModuleUnload(void *) { return OK; }
int hipModuleGetGlobal(void **found, size_t *, void *module, const char *name) { return (*found = dlsym(module, name)) ? OK : NOT_FOUND; }
int hipModuleGetFunction(void **kernel, void *module, const char *name) {
  return hipModuleGetGlobal(kernel, nullptr, module, (std::string("bind_") + name).c_str());
}

int hipStreamCreateWithPriority(Stream **stream, unsigned, int) { return *stream = new Stream, OK; }

int hipStreamDestroy(Stream *stream) {
  Lock lock(stream->mutex);
  return stream->is_destroyed = true, stream->changed.notify_all(), OK;
}

int hipStreamQuery(Stream *stream) {
  Lock lock(stream->mutex);
  return stream->work.empty() ? OK : NOT_READY;
}

int hipStreamSynchronize(Stream *stream) {
  Lock lock(stream->mutex);
  return stream->changed.wait(lock, [&] { return stream->work.empty(); }), OK;
}

int hipEventCreateWithFlags(Event **event, unsigned) { return *event = new Event(new std::atomic<bool>(true)), OK; }
int hipEventDestroy(Event *event) { return delete event, OK; }

// The processor is needed for the work that its caller polls for.
int hipEventQuery(Event *event) { return **event ? OK : (sched_yield(), NOT_READY); }

int hipEventRecord(Event *event, Stream *stream) {
  if (stream->capture) return OK;
  *event = std::make_shared<std::atomic<bool>>(false);
  return stream->add([passed = *event] { *passed = true; });
}

int hipStreamWaitEvent(Stream *stream, Event *event, unsigned) {
  return stream->add([passed = *event] { while (!*passed) usleep(20); });
}

int hipMemsetAsync(char *at, int value, size_t len, Stream *stream) { return stream->add([=] { memset(at, value, len); }); }
int hipMemcpyAsync(char *to, const char *from, size_t len, unsigned, Stream *stream) {
  return stream->add([=] { memmove(to, from, len); });
}

int hipModuleLaunchKernel(simulated::Bind kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                          unsigned, Stream *stream, void **arguments, void **) {
  if (bx * by * bz > 1024) return INVALID;
  return stream->add([=, body = kernel(arguments)] { simulated::run_grid(body, {gx, gy, gz}, {bx, by, bz}); });
}

int hipStreamBeginCapture(Stream *stream, int) { return stream->capture = new SharedGraph(new Graph), OK; }
int hipStreamEndCapture(Stream *stream, SharedGraph **graph) { return *graph = stream->capture, stream->capture = nullptr, OK; }
int hipStreamGetCaptureInfo(Stream *stream, int *status, size_t *id) { return *status = !!stream->capture, *id = size_t(stream->capture), OK; }
int hipStreamGetCaptureInfo_v2(Stream *stream, int *, size_t *, SharedGraph **graph) { return *graph = stream->capture, OK; }
int hipGraphInstantiateWithFlags(SharedGraph **made, SharedGraph *graph, size_t) { return *made = new SharedGraph(*graph), OK; }
int hipGraphDestroy(SharedGraph *graph) { return delete graph, OK; }
int hipGraphExecDestroy(SharedGraph *graph) { return delete graph, OK; }

int hipGraphLaunch(SharedGraph *graph, Stream *stream) {
  return stream->add([graph = *graph] { for (const Body &body : graph->work) body(); });
}

int hipUserObjectCreate(std::shared_ptr<void> **object, void *value, void (*destroy)(void *)) {
  return *object = new std::shared_ptr<void>(value, destroy), OK;
}

int hipGraphRetainUserObject(SharedGraph *graph, std::shared_ptr<void> *object) {
  return (*graph)->user_objects.push_back(*object), delete object, OK;
}

}  // extern "C"
