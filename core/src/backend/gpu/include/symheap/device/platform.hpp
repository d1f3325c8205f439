// What differs between NVIDIA's and AMD's GPUs. The rest of the device library is one source.
//
// Every access and fence here but `fence_within_gpu` has system scope, the only one that includes the threads
// of another GPU and of the host. The PTX is that of NVIDIA's "Atomics Application Binary Interface" for the
// C++ orderings; on AMD the compiler applies its own mapping.
#ifndef SYMHEAP_DEVICE_PLATFORM_HPP
#define SYMHEAP_DEVICE_PLATFORM_HPP

#if defined(__CUDACC_RTC__) || defined(__HIPCC_RTC__)
#define SYMHEAP_RUNTIME_COMPILED 1
// The run-time compilers have no <stdint.h>. These agree with the few that hiprtc declares.
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long long;
#else
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#endif

#define SYMHEAP_DEVICE __device__ inline __attribute__((always_inline))
#define SYMHEAP_OUT_OF_LINE static __device__ __attribute__((noinline, unused))

namespace symheap {
namespace engine {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#ifdef __HIP__

#define SYMHEAP_ACCESSES(Word, ...)                                              \
  SYMHEAP_DEVICE Word load_acquire(const Word *at) {                             \
    return __hip_atomic_load(at, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);   \
  }                                                                              \
  SYMHEAP_DEVICE Word load_relaxed(const Word *at) {                             \
    return __hip_atomic_load(at, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);   \
  }                                                                              \
  SYMHEAP_DEVICE void store_relaxed(Word *at, Word value) {                      \
    __hip_atomic_store(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);  \
  }

#define SYMHEAP_UPDATE(name, Word, ...)                                                         \
  template <bool FETCH> SYMHEAP_DEVICE Word native_##name(Word *at, Word value) {               \
    return __hip_atomic_fetch_##name(at, value, FETCH ? __ATOMIC_ACQUIRE : __ATOMIC_RELAXED,    \
                                     __HIP_MEMORY_SCOPE_SYSTEM);                                \
  }

#define SYMHEAP_EXCHANGES(Word, ...)                                                     \
  SYMHEAP_DEVICE Word exchange(Word *at, Word value) {                                   \
    return __hip_atomic_exchange(at, value, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM); \
  }                                                                                      \
  SYMHEAP_DEVICE Word compare_exchange(Word *at, Word expected, Word value) {            \
    __hip_atomic_compare_exchange_strong(at, &expected, value, __ATOMIC_ACQUIRE,         \
                                         __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);   \
    return expected;                                                                     \
  }

// PCIe carries no atomics but integer add, swap and compare-and-swap, and a GPU does not report
// the others failing. So those are loops.
constexpr bool ALL_NATIVE = false;

template <class T> SYMHEAP_DEVICE T &on_stack(T &variables) { return variables; }

SYMHEAP_DEVICE void fence_acq_rel() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, ""); }
SYMHEAP_DEVICE void fence_within_gpu() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent"); }
SYMHEAP_DEVICE void fence_seq_cst() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
SYMHEAP_DEVICE void pause() { __builtin_amdgcn_s_sleep(1); }
SYMHEAP_DEVICE void long_pause() { __builtin_amdgcn_s_sleep(32); }
[[noreturn]] SYMHEAP_DEVICE void trap() { __builtin_trap(); }

// With `blockDim` in a function that is not inlined, the compiler has the kernel ask for the buffer
// that `printf` needs. A GPU without atomics on host memory then refuses to launch it.
SYMHEAP_DEVICE u32 workgroup_len(int axis) {
  return axis == 0 ? __builtin_amdgcn_workgroup_size_x() : axis == 1 ? __builtin_amdgcn_workgroup_size_y() : __builtin_amdgcn_workgroup_size_z();
}

SYMHEAP_DEVICE u32 wave_width() { return warpSize; }
SYMHEAP_DEVICE void sync_lanes(u64) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
SYMHEAP_DEVICE u64 active_lanes() { return __ballot(1); }
SYMHEAP_DEVICE u64 from_lane(u64, u64 value, u32 lane) { return __shfl(value, lane); }

SYMHEAP_DEVICE float widen_half(u16 bits) { return __builtin_bit_cast(_Float16, bits); }
SYMHEAP_DEVICE u16 narrow_half(float value) { return __builtin_bit_cast(u16, _Float16(value)); }

// A product is rounded before it is added, as on the host.
template <class F> SYMHEAP_DEVICE F rounded_product(F left, F right) {
  F product = left * right;
#ifdef __HIP_DEVICE_COMPILE__
  asm("" : "+v"(product));
#endif
  return product;
}

#else

// PTX has no 8-bit registers, so `Register` may be wider than `Word`.
#define SYMHEAP_ACCESSES(Word, Register, type, reg)                                               \
  SYMHEAP_DEVICE Word load_acquire(const Word *at) {                                              \
    Register value;                                                                               \
    asm volatile("ld.acquire.sys.global." type " %0, [%1];" : "=" reg(value) : "l"(at) : "memory"); \
    return Word(value);                                                                           \
  }                                                                                               \
  SYMHEAP_DEVICE Word load_relaxed(const Word *at) {                                              \
    Register value;                                                                               \
    asm volatile("ld.relaxed.sys.global." type " %0, [%1];" : "=" reg(value) : "l"(at) : "memory"); \
    return Word(value);                                                                           \
  }                                                                                               \
  SYMHEAP_DEVICE void store_relaxed(Word *at, Word value) {                                       \
    asm volatile("st.relaxed.sys.global." type " [%0], %1;" ::"l"(at), reg(Register(value))       \
                 : "memory");                                                                     \
  }

#define SYMHEAP_UPDATE(name, Word, type, reg)                                              \
  template <bool FETCH> SYMHEAP_DEVICE Word native_##name(Word *at, Word value) {          \
    Word old = 0;                                                                          \
    if constexpr (FETCH)                                                                   \
      asm volatile("atom.acquire.sys.global." #name "." type " %0, [%1], %2;"              \
                   : "=" reg(old) : "l"(at), reg(value) : "memory");                       \
    else                                                                                   \
      asm volatile("red.relaxed.sys.global." #name "." type " [%0], %1;"                   \
                   ::"l"(at), reg(value) : "memory");                                      \
    return old;                                                                            \
  }

#define SYMHEAP_EXCHANGES(Word, type, reg)                                         \
  SYMHEAP_DEVICE Word exchange(Word *at, Word value) {                             \
    asm volatile("atom.acquire.sys.global.exch." type " %0, [%1], %0;"             \
                 : "+" reg(value) : "l"(at) : "memory");                           \
    return value;                                                                  \
  }                                                                                \
  SYMHEAP_DEVICE Word compare_exchange(Word *at, Word expected, Word value) {      \
    asm volatile("atom.acquire.sys.global.cas." type " %0, [%1], %0, %2;"          \
                 : "+" reg(expected) : "l"(at), reg(value) : "memory");            \
    return expected;                                                               \
  }

constexpr bool ALL_NATIVE = true;

// A kernel gets the registers that it has in use at a call, and those of the callee on top, whether or not it
// ever makes the call. So a slow path keeps its variables on the stack. The compiler must not see through this.
template <class T> SYMHEAP_DEVICE volatile T &on_stack(T &variables) {
  T *address = &variables;
  asm volatile("" : "+l"(address));
  return *address;
}

SYMHEAP_DEVICE void fence_acq_rel() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
SYMHEAP_DEVICE void fence_within_gpu() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
SYMHEAP_DEVICE void fence_seq_cst() { asm volatile("fence.sc.sys;" ::: "memory"); }
SYMHEAP_DEVICE void pause() { __nanosleep(32); }
SYMHEAP_DEVICE void long_pause() { __nanosleep(1024); }
[[noreturn]] SYMHEAP_DEVICE void trap() {
  __trap();
  __builtin_unreachable();
}

SYMHEAP_DEVICE u32 workgroup_len(int axis) { return axis == 0 ? blockDim.x : axis == 1 ? blockDim.y : blockDim.z; }

SYMHEAP_DEVICE u32 wave_width() { return 32; }
// The lanes of the wave that happen to be here together, as a bit set.
SYMHEAP_DEVICE u64 active_lanes() { return __activemask(); }
SYMHEAP_DEVICE void sync_lanes(u64 lanes) { __syncwarp(u32(lanes)); }
SYMHEAP_DEVICE u64 from_lane(u64 lanes, u64 value, u32 lane) { return __shfl_sync(u32(lanes), value, lane); }

SYMHEAP_DEVICE float widen_half(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
SYMHEAP_DEVICE u16 narrow_half(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// A product is rounded before it is added, as on the host.
SYMHEAP_DEVICE float rounded_product(float left, float right) { return __fmul_rn(left, right); }
SYMHEAP_DEVICE double rounded_product(double left, double right) { return __dmul_rn(left, right); }

#endif

SYMHEAP_ACCESSES(u8, u16, "u8", "h")
SYMHEAP_ACCESSES(u16, u16, "u16", "h")
SYMHEAP_ACCESSES(u32, u32, "u32", "r")
SYMHEAP_ACCESSES(u64, u64, "u64", "l")

#define SYMHEAP_UPDATES(Unsigned, Signed, bits, reg) \
  SYMHEAP_EXCHANGES(Unsigned, "b" bits, reg)         \
  SYMHEAP_UPDATE(add, Unsigned, "u" bits, reg)       \
  SYMHEAP_UPDATE(min, Unsigned, "u" bits, reg)       \
  SYMHEAP_UPDATE(max, Unsigned, "u" bits, reg)       \
  SYMHEAP_UPDATE(min, Signed, "s" bits, reg)         \
  SYMHEAP_UPDATE(max, Signed, "s" bits, reg)         \
  SYMHEAP_UPDATE(and, Unsigned, "b" bits, reg)       \
  SYMHEAP_UPDATE(or, Unsigned, "b" bits, reg)        \
  SYMHEAP_UPDATE(xor, Unsigned, "b" bits, reg)
SYMHEAP_UPDATES(u32, int, "32", "r")
SYMHEAP_UPDATES(u64, i64, "64", "l")
SYMHEAP_UPDATE(add, float, "f32", "f")
SYMHEAP_UPDATE(add, double, "f64", "d")

#undef SYMHEAP_ACCESSES
#undef SYMHEAP_EXCHANGES
#undef SYMHEAP_UPDATE
#undef SYMHEAP_UPDATES

}  // namespace engine
}  // namespace symheap

#endif
