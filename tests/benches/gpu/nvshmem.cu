// NVSHMEM's side of the GPU benchmark: two PEs on one GPU. It takes the sizes of main.rs, and
// prints a name and the median time in seconds on each line.
#include <nvshmem.h>
#include <nvshmemx.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define PUT_BY_WORKGROUP nvshmemx_putmem_block
#define QUIET nvshmem_quiet
#define P nvshmem_long_p
#define FETCH_ADD nvshmem_long_atomic_fetch_add
#include "kernels.cu"

namespace {

constexpr size_t GIB = 1 << 30, WORDS = 1 << 27, CHAIN = 100000, ROWS = 1 << 20, PITCH = 128;
constexpr int BARRIERS = 50, MESSAGES = 200, RUN = 1000;
constexpr std::chrono::microseconds PAUSE(100);

struct Shared {
  pthread_barrier_t barrier;
  nvshmemx_uniqueid_t id;
};

void check(int code, const char *what) {
  if (code == 0) return;
  fprintf(stderr, "nvshmem benchmark: %s failed with %d\n", what, code);
  exit(1);
}

template <class Work> double median_seconds(int samples, Work work, std::chrono::microseconds pause = {}) {
  std::vector<double> times;
  work();
  for (int i = 0; i < samples; i++) {
    for (auto until = std::chrono::steady_clock::now() + pause; std::chrono::steady_clock::now() < until;) {}
    auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[samples / 2];
}

void words_to(int pe, char *to, int count) {
  for (int i = 0; i < count; i++) {
    nvshmem_long_p(reinterpret_cast<long *>(to), 1, pe);
    nvshmem_quiet();
  }
}

void one_sided(char *to, char *from, cudaStream_t stream) {
  auto kernel = [&](auto launch) {
    return median_seconds(15, [&] {
      launch();
      check(cudaStreamSynchronize(stream), "a kernel");
    });
  };
  auto host = [&](int samples, auto issue) {
    return median_seconds(samples, [&] {
      issue();
      nvshmem_quiet();
    });
  };
  long *words = reinterpret_cast<long *>(to);
  printf("host_put %g\n", host(15, [&] { nvshmem_putmem(to, from, GIB, 1); }));

  double best = 1;
  for (size_t share : {4 << 10, 8 << 10, 16 << 10, 64 << 10, 1 << 20})
    for (int threads : {256, 1024})
      best = std::min(best, kernel([&] { put_by_workgroups<<<GIB / share, threads, 0, stream>>>(to, from, share, 1); }));
  printf("kernel_put %g\n", best);

  for (size_t len : {4 << 10, 64 << 10, 512 << 10, 4 << 20}) {
    const size_t share = std::min<size_t>(len, 16 << 10);
    printf("kernel_%zu %g\n", len, kernel([&] { put_messages<<<len / share, 256, 0, stream>>>(to, from, share, MESSAGES, 1); }) / MESSAGES);
    printf("stream_%zu %g\n", len, kernel([&] {
             for (int i = 0; i < MESSAGES; i++) nvshmemx_putmem_on_stream(to + i * len, from + i * len, len, 1, stream);
           }) / MESSAGES);
  }

  printf("p %g\n", kernel([&] { store_words<<<16384, 256, 0, stream>>>(words, WORDS, 1); }));
  printf("fetch_add %g\n", kernel([&] { chain_fetch_adds<<<1, 1, 0, stream>>>(words, CHAIN, 1); }) / CHAIN);
  printf("word %g\n", median_seconds(9, [&] { words_to(1, to, RUN); }) / RUN);
  printf("word_alone %g\n", median_seconds(RUN, [&] { words_to(1, to, 1); }, PAUSE));
  printf("column %g\n", host(51, [&] {
           nvshmem_double_iput(reinterpret_cast<double *>(to), reinterpret_cast<double *>(from), PITCH, PITCH, ROWS, 1);
         }));
}

void run(int me, Shared *shared) {
  check(cudaSetDevice(0), "cudaSetDevice");
  if (me == 0) check(nvshmemx_get_uniqueid(&shared->id), "nvshmemx_get_uniqueid");
  pthread_barrier_wait(&shared->barrier);
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  nvshmemx_set_attr_uniqueid_args(me, 2, &shared->id, &attributes);
  check(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes), "nvshmemx_init_attr");

  char *to = static_cast<char *>(nvshmem_malloc(GIB)), *from = static_cast<char *>(nvshmem_malloc(GIB));
  check(!to || !from, "nvshmem_malloc");
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  check(cudaMemset(from, 0x5a, GIB) || cudaDeviceSynchronize(), "cudaMemset");

  // PE 1 waits on the host, since a kernel of its own would take turns with those under test.
  pthread_barrier_wait(&shared->barrier);
  if (me == 0) one_sided(to, from, stream);
  pthread_barrier_wait(&shared->barrier);

  double both = median_seconds(3, [&] { words_to(1 - me, to, RUN); }) / RUN;
  if (me == 0) printf("word_both %g\n", both);

  double on_host = median_seconds(21, nvshmem_barrier_all);
  double on_stream = median_seconds(5, [&] {
    for (int i = 0; i < BARRIERS; i++) nvshmemx_barrier_all_on_stream(stream);
    check(cudaStreamSynchronize(stream), "a barrier");
  });
  if (me == 0) printf("host_barrier %g\nstream_barrier %g\n", on_host, on_stream / BARRIERS);
  fflush(stdout);

  // It comes last because NVSHMEM may end the process when PEs share a GPU.
  double sum = median_seconds(3, [&] {
    float *total = reinterpret_cast<float *>(to), *parts = reinterpret_cast<float *>(from);
    check(nvshmem_float_sum_reduce(NVSHMEM_TEAM_WORLD, total, parts, GIB / 16), "a reduction");
  });
  if (me == 0) printf("reduce %g\n", sum);
  nvshmem_finalize();
}

}  // namespace

int main() {
  setenv("NVSHMEM_SYMMETRIC_SIZE", "2560M", 1);
  setenv("NVSHMEM_REMOTE_TRANSPORT", "none", 1);
  setenv("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "lo", 1);
  void *memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check(memory == MAP_FAILED, "mmap");
  Shared *shared = static_cast<Shared *>(memory);
  shared->id = NVSHMEMX_UNIQUEID_INITIALIZER;
  pthread_barrierattr_t across_processes;
  pthread_barrierattr_init(&across_processes);
  pthread_barrierattr_setpshared(&across_processes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared->barrier, &across_processes, 2);

  int me = fork() == 0;
  alarm(30);
  run(me, shared);
  if (me == 0) wait(nullptr);
}
