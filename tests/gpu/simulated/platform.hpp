// The device library's platform.hpp, and the built-ins that kernels use, for g++ and the simulated GPU.
#define SYMHEAP_DEVICE_PLATFORM_HPP
#define SYMHEAP_RUNTIME_COMPILED 1

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tuple>
#include <utility>

#include "threads.hpp"

#define __host__
#define __device__
#define __constant__
#define __shared__ static thread_local
#define SYMHEAP_DEVICE inline
#define SYMHEAP_OUT_OF_LINE static

#define threadIdx simulated::position().thread
#define blockIdx simulated::position().workgroup
#define blockDim simulated::position().threads
#define gridDim simulated::position().workgroups

inline void __syncthreads() { simulated::sync_workgroup(true); }
inline bool __syncthreads_and(bool vote) { return simulated::sync_workgroup(vote); }
inline long long clock64() { return __builtin_ia32_rdtsc(); }
inline int __ffsll(unsigned long long bits) { return __builtin_ffsll(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline unsigned atomicExch(unsigned *at, unsigned value) { return __atomic_exchange_n(at, value, __ATOMIC_RELAXED); }

namespace simulated {

template <class... Parameters, size_t... I>
Body with_arguments(void (*kernel)(Parameters...), void **arguments, std::index_sequence<I...>) {
  return [kernel, values = std::tuple<Parameters...>(*static_cast<Parameters *>(arguments[I])...)] { std::apply(kernel, values); };
}

template <class... Parameters> Body with_arguments(void (*kernel)(Parameters...), void **arguments) {
  return with_arguments(kernel, arguments, std::index_sequence_for<Parameters...>{});
}

}  // namespace simulated

namespace symheap {
namespace engine {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;
using simulated::active_lanes, simulated::from_lane, simulated::sync_lanes;

template <class T> using Operand = std::enable_if_t<true, T>;

// A thread that polls must let the others have their turns.
template <class Word> Word load_acquire(const Word *at) {
  static thread_local unsigned loads;
  if (++loads % 8 == 0) simulated::yield(true);
  return __atomic_load_n(at, __ATOMIC_ACQUIRE);
}
template <class Word> Word load_relaxed(const Word *at) { return __atomic_load_n(at, __ATOMIC_RELAXED); }
template <class Word> void store_relaxed(Word *at, Operand<Word> value) { __atomic_store_n(at, value, __ATOMIC_RELAXED); }
template <class Word> Word exchange(Word *at, Operand<Word> value) { return __atomic_exchange_n(at, value, __ATOMIC_ACQUIRE); }
template <class Word> Word compare_exchange(Word *at, Word expected, Word value) {
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE);
  return expected;
}

// As on AMD, the other atomics are loops.
constexpr bool ALL_NATIVE = false;
template <bool FETCH, class Word> Word native_add(Word *at, Word value) { return __atomic_fetch_add(at, value, __ATOMIC_ACQUIRE); }
#define UNUSED_ATOMIC(name) \
  template <bool FETCH, class Word> Word native_##name(Word *, Word) { abort(); }
UNUSED_ATOMIC(and) UNUSED_ATOMIC(or) UNUSED_ATOMIC(xor) UNUSED_ATOMIC(min) UNUSED_ATOMIC(max)

template <class T> T &on_stack(T &variables) { return variables; }

inline void fence_acq_rel() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }
inline void fence_within_gpu() { fence_acq_rel(); }
inline void fence_seq_cst() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void pause() { simulated::yield(true); }
inline void long_pause() { pause(); }
[[noreturn]] inline void trap() { abort(); }
inline u32 workgroup_len(int axis) { return axis == 0 ? blockDim.x : axis == 1 ? blockDim.y : blockDim.z; }
inline u32 wave_width() { return 32; }
inline float widen_half(u16 bits) { return __builtin_bit_cast(_Float16, bits); }
inline u16 narrow_half(float value) { return __builtin_bit_cast(u16, _Float16(value)); }
template <class F> F rounded_product(F left, F right) { return left * right; }

}  // namespace engine
}  // namespace symheap
