// Keeps a kernel's atomics in each word's atomicity domain. peers/atomics.rs describes the protocol.
#ifndef SYMHEAP_DEVICE_CLAIM_HPP
#define SYMHEAP_DEVICE_CLAIM_HPP

#include <symheap/device/state.hpp>

namespace symheap {
namespace engine {

// Stops the processors' atomics on a group of the pinned heap's words, as `AtomicGate::close_all` does.
SYMHEAP_DEVICE void close_gates(u32 group) {
  u8 *is_done = symheap_state.table->gates_closed + group;
  if (load_acquire(is_done)) return;
  for (u32 pe = 0; pe < symheap_state.local_pes; pe++) store_relaxed(symheap_state.blocks[pe].gate.closed + group, 1);
  fence_seq_cst();
  delay(1 << 17);
  for (u32 i = 0; i < symheap_state.local_pes * GATE_THREADS && !load_acquire(is_done); i++)
    while (load_acquire(symheap_state.blocks[i / GATE_THREADS].gate.busy[i % GATE_THREADS])) pause();
  fence_acq_rel();
  store_relaxed(is_done, 1);
}

// Claims the word `at` on `pe` for a set, or for an atomic that also `reads`, and gives the local rank.
SYMHEAP_OUT_OF_LINE u32 claim(const void *at, u32 width, bool is_symmetric, int pe, bool reads) {
  const u32 target = locate(at, width, is_symmetric, pe, Access::Atomic);
  if (target == ELSEWHERE) return target;
  const HeapRecord &heap = heap_of(at);
  const u64 index = &heap - symheap_state.heaps, offset = u64(at) - heap.base, group = u64(at) / 8 % WORD_GROUPS;
  u8 *is_claimed = &symheap_state.table->claimed[index][target][group][reads];
  if (!(heap.needs_claim & (reads ? 1 : 2)) || load_acquire(is_claimed)) return target;
  if (heap.needs_claim & 2) {
    auto &claims = symheap_state.blocks[target].claims[index][group];
    store_relaxed(&claims[heap.domains[target]][reads], 1);
    // Pairs with the fence in every other claim: of two at once, one sees the other.
    fence_seq_cst();
    // The odd bytes are the marks of atomics that read, the only ones that a set conflicts with.
    for (u32 other = 0; other < symheap_state.domain_count; other++)
      if (other != heap.domains[target] && (load_relaxed(reinterpret_cast<u32 *>(claims[other])) & (reads ? ~0u : 0xff00ff00)))
        refuse(Mistake::Domain, index, pe, offset);
  }
  if (reads && index == 1) close_gates(group);
  // Pairs with the acquire above, in the threads that come later.
  fence_acq_rel();
  store_relaxed(is_claimed, 1);
  return target;
}

// As `remote`, for the word of an atomic that writes. It too has one branch on its fast path.
template <bool READS, class T> SYMHEAP_DEVICE Target<T> claimed(const T *at, int pe) {
  const u32 local_rank = u32(pe) - symheap_state.first_pe;
  const bool is_symmetric = has(heap_of(at), at, 1), is_free = !(heap_of(at).needs_claim & (READS ? 1 : 2));
  T *there = on_local_pe(at, local_rank % MAX_LOCAL_PES);
  if (__builtin_expect(is_symmetric & is_free & (local_rank < symheap_state.consecutive), true)) return {true, there};
  return target_on(at, claim(at, sizeof(T), is_symmetric, pe, READS));
}

}  // namespace engine
}  // namespace symheap

#endif
