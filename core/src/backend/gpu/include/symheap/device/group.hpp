// The threads that make a call together: all of them call, with the same arguments.
#ifndef SYMHEAP_DEVICE_GROUP_HPP
#define SYMHEAP_DEVICE_GROUP_HPP

#include <symheap/device/number.hpp>

namespace symheap {

struct Thread {
  static SYMHEAP_DEVICE unsigned rank() { return 0; }
  static SYMHEAP_DEVICE unsigned size() { return 1; }
  static SYMHEAP_DEVICE void sync() {}
  static SYMHEAP_DEVICE engine::u64 from_first(engine::u64 value) { return value; }
};

struct Workgroup {
  static SYMHEAP_DEVICE unsigned rank() {
    return threadIdx.x + engine::workgroup_len(0) * (threadIdx.y + engine::workgroup_len(1) * threadIdx.z);
  }
  static SYMHEAP_DEVICE unsigned size() { return engine::workgroup_len(0) * engine::workgroup_len(1) * engine::workgroup_len(2); }
  static SYMHEAP_DEVICE void sync() { __syncthreads(); }
  static SYMHEAP_DEVICE engine::u64 from_first(engine::u64 value) {
    __shared__ engine::u64 first;
    sync();
    if (rank() == 0) first = value;
    sync();
    return first;
  }
};

// A warp or wavefront. The last one of a workgroup may be short.
struct Wave {
  static SYMHEAP_DEVICE unsigned rank() { return Workgroup::rank() % engine::wave_width(); }
  static SYMHEAP_DEVICE unsigned size() {
    unsigned rest = Workgroup::size() - (Workgroup::rank() - rank());
    return rest < engine::wave_width() ? rest : engine::wave_width();
  }
  static SYMHEAP_DEVICE void sync() { engine::sync_lanes(~0ull >> (64 - size())); }
  static SYMHEAP_DEVICE engine::u64 from_first(engine::u64 value) {
    return engine::from_lane(~0ull >> (64 - size()), value, 0);
  }
};

namespace engine {

template <class Group, class Unit> SYMHEAP_DEVICE void copy_units(char *to, const char *from, u64 len) {
  // Loading a batch before storing it keeps several requests in flight.
  constexpr u64 BATCH = sizeof(Unit) == 16 ? 4 : 2;
  Unit *out = reinterpret_cast<Unit *>(to);
  const Unit *in = reinterpret_cast<const Unit *>(from);
  const u64 count = len / sizeof(Unit), threads = Group::size();
  u64 at = Group::rank();
#pragma unroll 1
  for (; at + (BATCH - 1) * threads < count; at += BATCH * threads) {
    Unit batch[BATCH];
#pragma unroll
    for (u64 i = 0; i < BATCH; i++) batch[i] = in[at + i * threads];
#pragma unroll
    for (u64 i = 0; i < BATCH; i++) out[at + i * threads] = batch[i];
  }
#pragma unroll 1
  for (; at < count; at += threads) out[at] = in[at];
}

template <class Group> SYMHEAP_OUT_OF_LINE void copy_unaligned(char *to, const char *from, u64 len) {
  const u64 skew = (u64(to) ^ u64(from)) | 16, widest = skew & -skew;
  // Up to three parts: as far as the first wide unit, the wide units, and the rest.
#pragma unroll 1
  while (len > 0) {
    u64 head = -u64(to) & (widest - 1), body = len & -widest;
    u64 part = head > 0 && head < len ? head : head == 0 && body > 0 ? body : len;
    u64 bits = u64(to) | u64(from) | part;
    if (bits % 16 == 0) copy_units<Group, u128>(to, from, part);
    else if (bits % 8 == 0) copy_units<Group, u64>(to, from, part);
    else if (bits % 4 == 0) copy_units<Group, u32>(to, from, part);
    else if (bits % 2 == 0) copy_units<Group, u16>(to, from, part);
    else copy_units<Group, u8>(to, from, part);
    to += part, from += part, len -= part;
  }
}

// This thread's share of a copy, in the widest units that both ends allow.
template <class Group> SYMHEAP_DEVICE void copy_share(void *destination, const void *source, u64 len) {
  char *to = static_cast<char *>(destination);
  const char *from = static_cast<const char *>(source);
  if ((u64(to) | u64(from) | len) % 16 == 0) copy_units<Group, u128>(to, from, len);
  else copy_unaligned<Group>(to, from, len);
}

// A copy that sees what any thread of the group wrote before, and that all of them see after.
template <class Group> SYMHEAP_DEVICE void copy(void *to, const void *from, u64 len) {
  Group::sync();
  copy_share<Group>(to, from, len);
  Group::sync();
}

}  // namespace engine
}  // namespace symheap

#endif
