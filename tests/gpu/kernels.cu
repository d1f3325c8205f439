// The kernels of the hand-written GPU tests.
#include <symheap/device.hpp>

using namespace symheap;

__device__ inline int next_pe() { return (my_pe() + 1) % n_pes(); }
__device__ inline unsigned grid_rank() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct Piece {
  size_t to, from, len;
};

template <class Group> __device__ void move(char *to, const char *from, Piece piece, bool gets) {
  if (Workgroup::rank() >= Group::size() || Group::rank() != Workgroup::rank()) return;
  if (gets) get<Group>(to + piece.to, from + piece.from, piece.len, next_pe());
  else put<Group>(to + piece.to, from + piece.from, piece.len, next_pe());
}

extern "C" __global__ void move_pieces(char *to, const char *from, const Piece *pieces, int group, int gets) {
  if (group == 0) move<Thread>(to, from, pieces[blockIdx.x], gets);
  if (group == 1) move<Wave>(to, from, pieces[blockIdx.x], gets);
  if (group == 2) move<Workgroup>(to, from, pieces[blockIdx.x], gets);
}

extern "C" __global__ void crowd(unsigned *counter, unsigned *tickets, unsigned char *bytes, float *sums) {
  tickets[grid_rank()] = atomic_fetch_inc(counter, 0);
  atomic_add(bytes + grid_rank() % 7, 3, 0);
  atomic_add(sums, 0.5f, 0);
  atomic_add(sums + 1, 0x1p-149f, 0);
}

// The block goes round the PEs `laps` times, and each adds one to every element.
extern "C" __global__ void relay(int *block, size_t len, uint64_t *flag, int laps) {
  for (int lap = 0; lap < laps; lap++) {
    if (threadIdx.x == 0) signal_wait_until(flag, Cmp::Ge, lap + (my_pe() != 0));
    __syncthreads();
    for (size_t i = threadIdx.x; i < len; i += blockDim.x) block[i]++;
    put_signal<Workgroup>(block, block, len, flag, 1, Signal::Add, next_pe());
  }
}

extern "C" __global__ void describe(int *facts, int *mailbox, Team team) {
  int private_word = 0;
  *ptr(mailbox, (team.my_pe() + 1) % team.n_pes(), team) = my_pe();
  const int found[] = {my_pe(), n_pes(), team.my_pe(), team.n_pes(), team.translate(0, Team{}),
                       Team{}.translate(0, team), !ptr(&private_word, 0), !ptr(mailbox, n_pes())};
  for (int i = 0; i < 8; i++) facts[i] = found[i];
}

extern "C" __global__ void sum_twice(double *data, size_t len, Team team) {
  sum_reduce(data, data, len, team);
  sum_reduce(data, data, len, team);
}

extern "C" __global__ void flip_until_told(uint64_t *word, uint64_t *stop) {
  for (uint64_t bits = 0; test(stop, Cmp::Eq, 0);)
    for (int i = 0; i < 1001; i++) p(word, bits = ~bits, my_pe());
}

extern "C" __global__ void await_count(uint64_t *count, uint64_t last) {
  if (threadIdx.x == 0) wait_until(count, Cmp::Eq, last);
  __syncthreads();
}

extern "C" __global__ void store_at(long *at, size_t index, int pe) { p(at + index, 1, pe); }

// Adds to words[0], and then counts its adds in words[1].
extern "C" __global__ void add_until_told(uint64_t *words, uint64_t *stop) {
  uint64_t adds = 0;
  for (; test(stop, Cmp::Eq, 0); adds++) atomic_inc(words, my_pe());
  atomic_add(words + 1, adds, my_pe());
}

extern "C" __global__ void sum_or_max(int *data) {
  if (my_pe() == 0) sum_reduce(data, data, 1);
  else max_reduce(data, data, 1);
}

extern "C" __global__ void least(float *data, size_t len) { min_reduce(data, data, len); }

// Word `i` goes to place `i * 7919 % len` of the next PE, so that no two neighbours are stored together.
extern "C" __global__ void scatter(uint64_t *table, size_t len, uint64_t *arrived) {
  for (size_t i = grid_rank(); i < len; i += gridDim.x * blockDim.x) p(table + i * 7919 % len, ~(i + my_pe()), next_pe());
  __syncthreads();
  if (threadIdx.x == 0) fence(), signal_add(arrived, 1, next_pe());
}

// The first threads of each workgroup draw a ticket from each PE, while the others keep the GPU full.
extern "C" __global__ void draw_everywhere(uint64_t *counter, uint64_t *total) {
  for (int pe = 0; threadIdx.x < 2 && pe < n_pes(); pe++) atomic_add(total, atomic_fetch_inc(counter, pe), my_pe());
  __syncthreads();
}

// Each workgroup waits for the signal, and then counts the bytes that are not as expected.
extern "C" __global__ void await_bytes(const unsigned char *bytes, const unsigned char *expected, size_t len, uint64_t *words) {
  if (threadIdx.x == 0) atomic_inc(words + 2, my_pe()), signal_wait_until(words, Cmp::Eq, 1);
  __syncthreads();
  for (size_t i = threadIdx.x; i < len; i += blockDim.x)
    if (bytes[i] != expected[i]) atomic_inc(words + 1, my_pe());
}

// The data passes through memory that the host cannot reach, and comes back into the heap with no wait.
extern "C" __global__ void pass_through(int *data, int *back, size_t len) {
  __shared__ int staged[10000];
  for (size_t i = threadIdx.x; i < len; i += blockDim.x) staged[i] = my_pe() * 100000 + i;
  put<Workgroup>(data, staged, len, next_pe());
  barrier();
  get<Workgroup>(staged, data, len, next_pe());
  int own[3];
  get(own, data + threadIdx.x, 3, next_pe());
  for (size_t i = threadIdx.x; i < len; i += blockDim.x) staged[i] += own[2] - own[0];
  barrier();
  put_nbi<Workgroup>(data, staged, len, next_pe());
  barrier();
  get_nbi<Workgroup>(back, data, len, next_pe());
  if (threadIdx.x == 0) quiet();
  __syncthreads();
  for (size_t i = threadIdx.x; i < len; i += blockDim.x) back[i] += 1;
}

// Each thread puts a run of its own length, and gets it back, for several laps of the queue.
extern "C" __global__ void echo_runs(unsigned char *area, size_t share, int laps, unsigned *wrong) {
  unsigned char own[600];
  for (int lap = 0; lap < laps; lap++) {
    const size_t len = (grid_rank() * 37 + lap * 101) % share;
    for (size_t i = 0; i < len; i++) own[i] = i + lap + grid_rank();
    put(area + grid_rank() * share, own, len, next_pe());
    quiet();
    for (size_t i = 0; i < len; i++) own[i] = 0;
    get(own, area + grid_rank() * share, len, next_pe());
    for (size_t i = 0; i < len; i++)
      if (own[i] != (unsigned char)(i + lap + grid_rank())) atomic_inc(wrong, my_pe());
  }
}

extern "C" __global__ void store_and_end(long *at, long value) { p(at, value, next_pe()); }
