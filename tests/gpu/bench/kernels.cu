// The benchmark's kernels. symheap and NVSHMEM run this same source, each with its own definitions
// of PUT_BY_WORKGROUP, P and FETCH_ADD.

extern "C" __global__ void put_by_workgroups(char *to, const char *from, size_t share, int pe) {
  PUT_BY_WORKGROUP(to + blockIdx.x * share, from + blockIdx.x * share, share, pe);
}

extern "C" __global__ void store_words(long *to, size_t count, int pe) {
  size_t threads = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += threads)
    P(to + i, long(i), pe);
}

// Each operand depends on the last result, so the time is latency.
extern "C" __global__ void chain_fetch_adds(long *counter, size_t count, int pe) {
  long seen = 0;
  for (size_t i = 0; i < count; i++) seen = FETCH_ADD(counter, (seen & 1) + 1, pe);
  counter[1] = seen;
}
