// The arithmetic of reductions and scans. Each element is combined by one thread, in the order of
// the members, so every PE gets the same bits and a destination may be its own source.
#ifndef SYMHEAP_DEVICE_REDUCE_HPP
#define SYMHEAP_DEVICE_REDUCE_HPP

#include <symheap/device/number.hpp>

namespace symheap {
namespace engine {

constexpr u32 MAX_LOCAL_PES = 128;

// Which members' elements a member's result holds: all, those up to its own, or those before it.
enum class Extent : int { All, Inclusive, Exclusive };

template <class Bits> SYMHEAP_DEVICE Bits read(const char *at, bool aligned) {
  if (aligned) return *reinterpret_cast<const Bits *>(at);
  Bits value;
  memcpy(&value, at, sizeof value);
  return value;
}

template <class Bits> SYMHEAP_DEVICE void write(char *at, Bits value, bool aligned) {
  if (aligned) *reinterpret_cast<Bits *>(at) = value;
  else memcpy(at, &value, sizeof value);
}

// Combines the elements that two `Pack`s hold, one by one.
template <class N, class Pack> SYMHEAP_DEVICE Pack combine_packs(Operator op, Pack left, Pack right) {
  constexpr int COUNT = sizeof(Pack) / N::width;
  struct Elements {
    typename N::Bits at[COUNT];
  };
  Elements a = bit_cast<Elements>(left), b = bit_cast<Elements>(right);
#pragma unroll
  for (int i = 0; i < COUNT; i++) a.at[i] = N::combine(op, a.at[i], b.at[i]);
  return bit_cast<Pack>(a);
}

// Reduces the `Pack` at `offset`. `members.to(i)` is null for a member that wants no result.
template <class N, class Pack, class Members>
SYMHEAP_DEVICE void reduce_pack(const Members &members, Operator op, Extent extent, u64 offset,
                                bool aligned) {
  auto give = [&](u32 member, Pack value) {
    if (char *to = members.to(member)) write(to + offset, value, aligned);
  };
  Pack total = read<Pack>(members.from(0) + offset, aligned);
  if (extent != Extent::All) give(0, extent == Extent::Inclusive ? total : Pack{});
#pragma unroll 1
  for (u32 member = 1; member < members.size; member++) {
    Pack before = total;
    total = combine_packs<N>(op, total, read<Pack>(members.from(member) + offset, aligned));
    if (extent != Extent::All) give(member, extent == Extent::Inclusive ? total : before);
  }
  if (extent != Extent::All) return;
#pragma unroll 1
  for (u32 member = 0; member < members.size; member++) give(member, total);
}

// Thread `rank` of `threads` reduces its share of the bytes from `begin` to `end`. `addresses` is
// the bitwise or of `begin` and all the members' pointers.
template <class N, class Members>
SYMHEAP_DEVICE void reduce_range(const Members &members, Operator op, Extent extent, u64 begin, u64 end,
                                 u64 addresses, u64 rank, u64 threads) {
  u64 packed = addresses % 16 == 0 ? end - (end - begin) % 16 : begin;
  for (u64 at = begin + rank * 16; at < packed; at += threads * 16)
    reduce_pack<N, u128>(members, op, extent, at, true);
  for (u64 at = packed + rank * N::width; at < end; at += threads * N::width)
    reduce_pack<N, typename N::Bits>(members, op, extent, at, addresses % N::width == 0);
}

}  // namespace engine
}  // namespace symheap

#endif
