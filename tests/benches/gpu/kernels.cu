// The benchmark's kernels. symheap and NVSHMEM run this same source, each with its own definitions
// of PUT_BY_WORKGROUP, QUIET, P and FETCH_ADD.

extern "C" __global__ void put_by_workgroups(char *to, const char *from, size_t share, int pe) {
  PUT_BY_WORKGROUP(to + blockIdx.x * share, from + blockIdx.x * share, share, pe);
}

// The grid sends one message after the other, each to a place of its own.
extern "C" __global__ void put_messages(char *to, const char *from, size_t share, int count, int pe) {
  for (size_t at = blockIdx.x * share; count-- > 0; at += gridDim.x * share) {
    PUT_BY_WORKGROUP(to + at, from + at, share, pe);
    if (threadIdx.x == 0) QUIET();
  }
}

extern "C" __global__ void store_words(long *to, size_t count, int pe) {
  size_t threads = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += threads)
    P(to + i, long(i), pe);
}

// Each operand depends on the last result, so the time is latency. That varies with the way from
// the multiprocessor to the word's part of the L2 cache, so the chain visits words all over it.
extern "C" __global__ void chain_fetch_adds(long *counters, size_t count, int pe) {
  constexpr size_t COUNTERS = 1000, APART = 528;
  long seen = 0;
  for (long *counter = counters; counter < counters + COUNTERS * APART; counter += APART)
    for (size_t i = 0; i < count / COUNTERS; i++) seen = FETCH_ADD(counter, (seen & 1) + 1, pe);
  counters[1] = seen;
}
