// The transfers and atomics that the host asks its GPU for. layout.rs describes the structures, and
// has their twins.
#ifndef SYMHEAP_DEVICE_WORK_HPP
#define SYMHEAP_DEVICE_WORK_HPP

#include <symheap/device/atomic.hpp>
#include <symheap/device/reduce.hpp>

namespace symheap {
namespace engine {

struct Stride {
  u64 count;
  i64 to, from;
};

struct BlockOffsets {
  i64 to, from;
};

// Units `begin` to `end` of a transfer, counted block by block. The blocks lie along `strides`, or
// else at `offsets`, where those with one destination are neighbours.
struct TransferArgs {
  char *to;
  const char *from;
  const BlockOffsets *offsets;
  u64 begin, end, block, rank, aligned;
  u64 scale[2];
  Stride strides[16];
};

// Visits the share of thread `thread` of `threads`.
template <int UNIT, class Visit> SYMHEAP_DEVICE void each_unit(const TransferArgs &args, u64 thread, u64 threads, Visit visit) {
  for (u64 unit = args.begin + thread; unit < args.end; unit += threads) {
    u64 block = args.block == 1 ? unit : unit < args.block ? 0 : unit / args.block;
    u64 within = (unit - block * args.block) * UNIT;
    char *to = args.to + within;
    const char *from = args.from + within;
    if (args.offsets) {
      // One thread takes all the blocks with one destination, so that they apply in order.
      i64 target = args.offsets[block].to;
      if (block > 0 && args.offsets[block - 1].to == target) continue;
      do visit(to + target, from + args.offsets[block].from);
      while (++block * args.block < args.end && args.offsets[block].to == target);
      continue;
    }
#pragma unroll 1
    for (u32 dim = 0; dim < args.rank; dim++) {
      u64 outer = dim + 1 == args.rank ? 0 : block / args.strides[dim].count;
      i64 step = i64(block - outer * args.strides[dim].count);
      to += step * args.strides[dim].to;
      from += step * args.strides[dim].from;
      block = outer;
    }
    visit(to, from);
  }
}

template <int UNIT> SYMHEAP_DEVICE void copy_blocks(const TransferArgs &args, u64 thread, u64 threads) {
  each_unit<UNIT>(args, thread, threads, [](char *to, const char *from) { write(to, read<Word<UNIT>>(from, true), true); });
}

enum class Primitive : int { Fetch, Set, Swap, CompareSwap, Combine };

// An atomic operation. Its last four members are a Kind, a width, a Primitive and an Operator.
struct AtomicRequest {
  void *word;
  u64 value, compare;
  u16 kind, width, primitive, op;
};

// Gives the old bits, or 0 for a Set.
template <class N> SYMHEAP_DEVICE typename N::Bits apply(const AtomicRequest &request) {
  using Bits = typename N::Bits;
  Bits *word = static_cast<Bits *>(request.word), value = Bits(request.value);
  switch (Primitive(request.primitive)) {
    case Primitive::Fetch: return load_acquire(word);
    case Primitive::Set: store_relaxed(word, value); return 0;
    case Primitive::Swap: return swap_word(word, value);
    case Primitive::CompareSwap: return compare_swap_word(word, Bits(request.compare), value);
    default: return combine_word<N, true>(word, Operator(request.op), value);
  }
}

template <int WIDTH> SYMHEAP_DEVICE u64 apply_any_kind(const AtomicRequest &request) {
  const Kind kind = Kind(request.kind);
  if (kind == Kind::Signed) return apply<Number<Kind::Signed, WIDTH>>(request);
  if constexpr (WIDTH >= 2)
    if (kind == Kind::Float) return apply<Number<Kind::Float, WIDTH>>(request);
  if constexpr (WIDTH == 2)
    if (kind == Kind::Bfloat) return apply<Number<Kind::Bfloat, WIDTH>>(request);
  if constexpr (WIDTH == 8)
    if (kind == Kind::Complex) return apply<Number<Kind::Complex, WIDTH>>(request);
  return apply<Number<Kind::Unsigned, WIDTH>>(request);
}

SYMHEAP_DEVICE u64 apply_any(const AtomicRequest &request) {
  switch (request.width) {
    case 1: return apply_any_kind<1>(request);
    case 2: return apply_any_kind<2>(request);
    case 4: return apply_any_kind<4>(request);
    default: return apply_any_kind<8>(request);
  }
}

static_assert(sizeof(Stride) == 24 && sizeof(BlockOffsets) == 16 && sizeof(TransferArgs) == 464 && sizeof(AtomicRequest) == 32,
              "layout.rs has other sizes");

}  // namespace engine
}  // namespace symheap
#endif
