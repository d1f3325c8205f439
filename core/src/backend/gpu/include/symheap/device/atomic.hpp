// Atomic operations on words of 1 to 8 bytes. Those that fetch acquire: they pair with the fence
// or quiet that came before the update that they read.
#ifndef SYMHEAP_DEVICE_ATOMIC_HPP
#define SYMHEAP_DEVICE_ATOMIC_HPP

#include <symheap/device/number.hpp>

namespace symheap {
namespace engine {

// Replaces the word by `change` of it, and gives the old bits. GPUs exchange 4 bytes at least, so
// a narrower word goes with its neighbours.
template <class Bits, class Change> SYMHEAP_DEVICE Bits replace(Bits *at, Change change) {
  using Cell = Word<sizeof(Bits) == 8 ? 8 : 4>;
  u32 offset = sizeof(Bits) < 4 ? u32(u64(at) & 3) : 0, shift = 8 * offset;
  Cell *cell = reinterpret_cast<Cell *>(reinterpret_cast<char *>(at) - offset);
  for (Cell seen = load_acquire(cell);;) {
    Bits old = Bits(seen >> shift);
    Cell wanted = seen ^ (Cell(old ^ change(old)) << shift);
    Cell found = wanted == seen ? seen : compare_exchange(cell, seen, wanted);
    if (found == seen) return old;
    seen = found;
  }
}

template <class Bits> SYMHEAP_DEVICE Bits swap_word(Bits *at, Bits value) {
  if constexpr (sizeof(Bits) >= 4) return exchange(at, value);
  else return replace(at, [=](Bits) { return value; });
}

template <class Bits> SYMHEAP_DEVICE Bits compare_swap_word(Bits *at, Bits compare, Bits value) {
  if constexpr (sizeof(Bits) >= 4) return compare_exchange(at, compare, value);
  else return replace(at, [=](Bits old) { return old == compare ? value : old; });
}

// Combines the word with `value`. The old bits come back if FETCH is set.
template <class N, bool FETCH, class Bits>
SYMHEAP_DEVICE Bits combine_word(Bits *at, Operator op, Bits value) {
  if constexpr (N::is_integer && N::width >= 4) {
    using Signed = typename Width<N::width>::Signed;
    Signed *as_signed = reinterpret_cast<Signed *>(at);
    constexpr bool SIGNED = N::kind == Kind::Signed;
    if (op == Operator::Sum) return native_add<FETCH>(at, value);
    switch (ALL_NATIVE ? op : Operator::Product) {
      case Operator::And: return native_and<FETCH>(at, value);
      case Operator::Or: return native_or<FETCH>(at, value);
      case Operator::Xor: return native_xor<FETCH>(at, value);
      case Operator::Min:
        return SIGNED ? Bits(native_min<FETCH>(as_signed, Signed(value))) : native_min<FETCH>(at, value);
      case Operator::Max:
        return SIGNED ? Bits(native_max<FETCH>(as_signed, Signed(value))) : native_max<FETCH>(at, value);
      default: break;
    }
  }
  return replace(at, [=](Bits old) { return N::combine(op, old, value); });
}

// As combine_word, for words that thousands of threads may share: a floating-point sum is one
// instruction where that gives the same number. Only a NaN's payload may differ.
template <class N, bool FETCH, class Bits>
SYMHEAP_DEVICE Bits combine_crowded_word(Bits *at, Operator op, Bits value) {
  if constexpr (ALL_NATIVE && N::kind == Kind::Float && N::width >= 4) {
    using Float = typename Width<N::width>::Float;
    // The 4-byte instruction flushes subnormal numbers, which cannot matter beside 2^-100.
    bool exact = N::width == 8 || (value & N::MAGNITUDE) >= (127 - 100) << 23;
    if (op == Operator::Sum && exact)
      return bit_cast<Bits>(native_add<FETCH>(reinterpret_cast<Float *>(at), bit_cast<Float>(value)));
  }
  return combine_word<N, FETCH>(at, op, value);
}

// Waits until `*at cmp value` holds, and gives what it saw. It calls `idle` between two looks.
template <class N, class Bits, class Idle> SYMHEAP_DEVICE Bits await_word(const Bits *at, Cmp cmp, Bits value, Idle idle) {
  for (;; idle()) {
    Bits seen = load_acquire(at);
    if (N::holds(seen, cmp, value)) return seen;
  }
}

}  // namespace engine
}  // namespace symheap

#endif
