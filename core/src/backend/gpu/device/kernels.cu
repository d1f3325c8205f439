// The built-in kernels, behind the operations of the host and of streams. kernels.rs appends one
// instantiation for each kind and width. layout.rs describes the arguments, and has their twins.
#include <symheap/device/inbox.hpp>

using namespace symheap;
using namespace symheap::engine;

SYMHEAP_DEVICE u64 grid_rank() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
SYMHEAP_DEVICE u64 grid_size() { return u64(gridDim.x) * blockDim.x; }

template <class N> SYMHEAP_DEVICE void accumulate(const TransferArgs &args) {
  using Bits = typename N::Bits;
  Bits scale = bit_cast<Bits>(u128{args.scale[0], args.scale[1]});
  bool aligned = args.aligned;
  each_unit<N::width>(args, grid_rank(), grid_size(), [=](char *to, const char *from) {
    write(to, N::sum(read<Bits>(to, aligned), N::product(scale, read<Bits>(from, aligned))), aligned);
  });
}

struct AtomicArgs {
  AtomicRequest request;
  void *old;
  u64 *completed;
  u64 sequence;
};

template <class N> SYMHEAP_DEVICE void update(const AtomicArgs &args) {
  // Releases the stream's earlier work to whoever acquires this word.
  if (Primitive(args.request.primitive) != Primitive::Fetch) fence_acq_rel();
  typename N::Bits old = apply<N>(args.request);
  if (args.old) write(static_cast<char *>(args.old), old, u64(args.old) % N::width == 0);
  if (args.completed) {
    // Pairs with the host's acquiring load of the completion counter.
    fence_acq_rel();
    store_relaxed(args.completed, args.sequence);
  }
}

struct ReduceArgs {
  u64 size, begin, end, addresses;
  Operator op;
  Extent extent;
  const char *sources[MAX_LOCAL_PES];
  char *destinations[MAX_LOCAL_PES];

  SYMHEAP_DEVICE const char *from(u32 member) const { return sources[member]; }
  SYMHEAP_DEVICE char *to(u32 member) const { return destinations[member]; }
};

struct WordOp {
  void *word;
  u64 value;
  u32 width;
  int cmp;
};

struct WordOpsArgs {
  u64 count;
  WordOp ops[32];
};

static_assert(sizeof(AtomicArgs) == 56 && sizeof(ReduceArgs) == 2088 && sizeof(WordOp) == 24 && sizeof(WordOpsArgs) == 776,
              "layout.rs has other sizes");

template <int WIDTH> SYMHEAP_DEVICE void write_or_wait(const WordOp &op) {
  Word<WIDTH> *word = static_cast<Word<WIDTH> *>(op.word), value = Word<WIDTH>(op.value);
  if (op.cmp >= 0) {
    await_word<Number<Kind::Unsigned, WIDTH>>(word, Cmp(op.cmp), value, [] { pause(); });
  } else {
    // Releases the stream's earlier work to whoever waits for this word.
    fence_acq_rel();
    store_relaxed(word, value);
  }
}

extern "C" __global__ void word_ops(WordOpsArgs args) {
  for (u64 i = 0; i < args.count; i++) args.ops[i].width == 4 ? write_or_wait<4>(args.ops[i]) : write_or_wait<8>(args.ops[i]);
}

// It does nothing, but on NVIDIA it links `printf`, as the device library's kernels do.
extern "C" __global__ void warm_up(u64 never) {
#ifndef __HIP__
  if (never) printf("%llu\n", never);
#endif
}

struct InboxArgs {
  Inbox *inbox;
  InboxLock *lock;
};

// Serves the inbox until that has been empty for a while, and in any case ends within about 5 ms. The
// packets of a long transfer follow each other more slowly than atomics do.
extern "C" __global__ void serve_inbox(InboxArgs args) {
  constexpr u64 AFTER_AN_ATOMIC = 1 << 16, AFTER_A_COPY = 1 << 20, LIFETIME = 1 << 23;
  const u64 began = clock64();
  Inbox &inbox = *args.inbox;
  for (u64 idle_until = AFTER_AN_ATOMIC, age = 0; age < idle_until && age < LIFETIME;) {
    const bool has_request = Workgroup::from_first(threadIdx.x == 0 ? take_request(inbox, *args.lock) : 0);
    const u64 unit = has_request ? inbox.unit : 0, threads = has_request && inbox.is_serial ? 1 : blockDim.x;
    if (has_request && threadIdx.x < threads) {
      switch (unit) {
        case 0: store_relaxed(&inbox.old, apply_any(inbox.atomic)); break;
        case 1: copy_blocks<1>(inbox.transfer, threadIdx.x, threads); break;
        case 2: copy_blocks<2>(inbox.transfer, threadIdx.x, threads); break;
        case 4: copy_blocks<4>(inbox.transfer, threadIdx.x, threads); break;
        default: copy_blocks<8>(inbox.transfer, threadIdx.x, threads);
      }
    }
    age = Workgroup::from_first(clock64() - began);
    if (!has_request) continue;
    if (threadIdx.x == 0) end_request(inbox, *args.lock);
    idle_until = age + (unit == 0 ? AFTER_AN_ATOMIC : AFTER_A_COPY);
  }
  if (threadIdx.x == 0) store_relaxed(&args.inbox->has_kernel, 0);
}

#define COPY(unit) \
  extern "C" __global__ void copy_##unit(TransferArgs args) { copy_blocks<unit>(args, grid_rank(), grid_size()); }

#define ATOMIC(kind, width) \
  extern "C" __global__ void atomic_##kind##_##width(AtomicArgs args) { update<Number<Kind::kind, width>>(args); }

#define ACCUMULATE(kind, width)                                               \
  extern "C" __global__ void accumulate_##kind##_##width(TransferArgs args) { \
    accumulate<Number<Kind::kind, width>>(args);                              \
  }

#define REDUCE(kind, width)                                                                                      \
  extern "C" __global__ void reduce_##kind##_##width(ReduceArgs a) {                                             \
    reduce_range<Number<Kind::kind, width>>(a, a.op, a.extent, a.begin, a.end, a.addresses, grid_rank(), grid_size()); \
  }
