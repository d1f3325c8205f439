// What a kernel knows of its job, and how it finds a peer's memory.
//
// Each translation unit has its own copy of the state, in constant memory, which the library fills
// in whenever a GPU heap is made. So nothing needs relocatable device code or a device link step.
#ifndef SYMHEAP_DEVICE_STATE_HPP
#define SYMHEAP_DEVICE_STATE_HPP

#include <symheap/device/inbox.hpp>

namespace symheap {
namespace engine {

// layout.rs describes these structures, and has their twins.
constexpr u32 MAX_TEAMS = 2048, MAX_DOMAINS = MAX_LOCAL_PES + 1, WORD_GROUPS = 512, GATE_THREADS = 32;

struct HeapRecord {
  u64 base, size, needs_claim;
  i64 shifts[MAX_LOCAL_PES];
  u8 domains[MAX_LOCAL_PES];
};

struct TeamMember {
  u64 *counter;
  u64 start;
};

// How a team runs its collectives.
enum class TeamRoute : u32 { None, Counters, Proxy };

struct TeamRecord {
  u64 name, barriers;
  int size, rank, slot;
  TeamRoute route;
  const int *world_pes;
  const TeamMember *members;
};

// Each thread's mark has a cache line. The twin is in memory/gate.rs.
struct AtomicGate {
  u8 closed[WORD_GROUPS];
  u64 busy[GATE_THREADS][8];
};

struct ControlBlock {
  AtomicGate gate;
  u64 mistake[8];
  u8 claims[2][WORD_GROUPS][MAX_DOMAINS][4];
  u64 kernel_barriers[MAX_TEAMS][8], stream_barriers[MAX_TEAMS];
  u8 calls[256][128];
};

struct JobState {
  int my_pe, n_pes;
  u32 first_pe, consecutive, local_pes, domain_count;
  struct DeviceTable *table;
  ControlBlock *blocks, *own_block;
  struct ProxyQueue *proxy;
  Inbox *inbox;
  InboxLock *inbox_lock;
  int world_pes[MAX_LOCAL_PES];
  HeapRecord heaps[2];
};

struct DeviceTable {
  JobState state;
  u64 team_count, tickets[16], known_freed, known_completed, has_reader;
  u8 gates_closed[WORD_GROUPS], claimed[2][MAX_LOCAL_PES][WORD_GROUPS][2];
  // The first is the world's.
  TeamRecord teams[MAX_TEAMS];
};

static_assert(sizeof(HeapRecord) == 1176 && sizeof(TeamMember) == 16 && sizeof(TeamRecord) == 48 && sizeof(AtomicGate) == 2560 &&
                  sizeof(ControlBlock) == 711232 && sizeof(JobState) == 2936 && sizeof(DeviceTable) == 364056,
              "layout.rs has other sizes");

}  // namespace engine
}  // namespace symheap

#ifdef SYMHEAP_RUNTIME_COMPILED
extern "C" {
__constant__ symheap::engine::JobState symheap_state;
}
#else
static __constant__ symheap::engine::JobState symheap_state;

extern "C" void symheap_add_kernels(void *(*find_state)());
extern "C" void symheap_remove_kernels(void *(*find_state)());

namespace {
struct SymheapKernels {
  static void *find_state() {
    void *address = nullptr;
#ifdef __HIP__
    return hipGetSymbolAddress(&address, HIP_SYMBOL(symheap_state)) == hipSuccess ? address : nullptr;
#else
    return cudaGetSymbolAddress(&address, symheap_state) == cudaSuccess ? address : nullptr;
#endif
  }
  SymheapKernels() { symheap_add_kernels(find_state); }
  ~SymheapKernels() { symheap_remove_kernels(find_state); }
} symheap_kernels;
}  // namespace
#endif

namespace symheap {
namespace engine {

// mistakes.rs has the message for each, and the words for each kind of call.
enum class Mistake : int {
  Pe, TeamPe, Address, Misaligned, TeamUnknown, TooManyTeams, Context, Comparison, Signal, Domain, Alltoallv, OneNode, Mismatch
};
enum class Access : int { Put, Get, Store, Load, Atomic, Root, Other };

// Waits for a number of the GPU's clock cycles, of which there are one to three in a nanosecond.
SYMHEAP_DEVICE void delay(u64 cycles) {
  for (const u64 began = clock64(); clock64() - began < cycles;) long_pause();
}

static __device__ u32 reporting;

// Hands one mistake to the host, however many threads have gone wrong. The host's watchdog then
// ends the job with its message. The trap is for a job that has none, or is over.
[[noreturn]] SYMHEAP_OUT_OF_LINE void refuse(Mistake mistake, i64 a = 0, i64 b = 0, i64 c = 0, i64 d = 0) {
  ControlBlock *block = symheap_state.own_block;
  if (atomicExch(&reporting, 1u) == 0) {
    if (block) {
      store_relaxed(block->mistake + 1, a), store_relaxed(block->mistake + 2, b);
      store_relaxed(block->mistake + 3, c), store_relaxed(block->mistake + 4, d);
      // Pairs with the watchdog's acquiring load.
      fence_acq_rel();
      store_relaxed(block->mistake, u64(mistake) + 1);
    }
#ifndef __HIP__
    else printf("symheap: a kernel communicates, but the job has no device or pinned heap\n");
#endif
  }
  delay(block ? 1ll << 34 : 1ll << 26);
  trap();
}

// A program may define SYMHEAP_ONE_NODE, which spares its kernels the registers of calls to other nodes.
#ifdef SYMHEAP_ONE_NODE
constexpr bool MAY_LEAVE_NODE = false;
#else
constexpr bool MAY_LEAVE_NODE = true;
#endif

SYMHEAP_DEVICE bool has_proxy() { return MAY_LEAVE_NODE && symheap_state.proxy; }

// In place of the local rank of a PE that is not on this node.
constexpr u32 ELSEWHERE = MAX_LOCAL_PES;

// The local rank of world PE `pe`.
SYMHEAP_DEVICE u32 find_local_rank(int pe) {
  u32 local_rank = u32(pe) - symheap_state.first_pe;
  if (local_rank < symheap_state.consecutive) return local_rank;
#pragma unroll 1
  for (local_rank = symheap_state.consecutive; local_rank < symheap_state.local_pes; local_rank++)
    if (symheap_state.world_pes[local_rank] == pe) return local_rank;
  return ELSEWHERE;
}

// Whether `heap` has all `count` elements at `at`.
template <class T> SYMHEAP_DEVICE bool has(const HeapRecord &heap, const T *at, u64 count) {
  u64 offset = u64(at) - heap.base;
  // An aligned element cannot straddle the end.
  bool is_single = count == 1 && sizeof(T) == alignof(T);
  return (offset < heap.size) & (is_single || count <= (heap.size - offset) / sizeof(T));
}

// The heap that has `at`, if either does.
SYMHEAP_DEVICE const HeapRecord &heap_of(const void *at) {
  return symheap_state.heaps[u64(at) - symheap_state.heaps[0].base < symheap_state.heaps[0].size ? 0 : 1];
}

template <class T> SYMHEAP_DEVICE T *on_local_pe(const T *at, u32 local_rank) {
  return reinterpret_cast<T *>(reinterpret_cast<char *>(const_cast<T *>(at)) + heap_of(at).shifts[local_rank]);
}

// For what fails the one check in `remote`: gives the local rank, or words the refusal.
SYMHEAP_OUT_OF_LINE u32 locate(const void *at, u64 len, bool is_symmetric, int pe, Access access) {
  if (u32(pe) >= u32(symheap_state.n_pes) || symheap_state.local_pes == 0) refuse(Mistake::Pe, i64(access), pe, symheap_state.n_pes);
  if (!is_symmetric && len > 0) refuse(Mistake::Address, i64(access), pe, i64(at), i64(len));
  const u32 local_rank = find_local_rank(pe);
  if (!MAY_LEAVE_NODE && local_rank == ELSEWHERE) refuse(Mistake::OneNode);
  return local_rank;
}

// Symmetric elements on some PE.
template <class T> struct Target {
  // Whether the PE is on this node. Only then is there an address.
  bool is_near;
  T *at;
};

template <class T> SYMHEAP_DEVICE Target<T> target_on(const T *at, u32 local_rank) {
  return {!MAY_LEAVE_NODE || local_rank != ELSEWHERE, on_local_pe(at, local_rank % MAX_LOCAL_PES)};
}

// Checks `count` symmetric elements on world PE `pe`. With none, any address will do.
//
// The fast path has one branch and no side effect, so a loop computes all that is invariant once.
template <class T> SYMHEAP_DEVICE Target<T> remote(const T *at, u64 count, int pe, Access access) {
  const u32 local_rank = u32(pe) - symheap_state.first_pe;
  const bool is_symmetric = has(heap_of(at), at, count);
  T *there = on_local_pe(at, local_rank % MAX_LOCAL_PES);
  if (__builtin_expect(is_symmetric & (local_rank < symheap_state.consecutive), true)) return {true, there};
  const u64 len = count > ~0ull / sizeof(T) ? ~0ull : count * sizeof(T);
  return target_on(at, locate(at, len, is_symmetric, pe, access));
}

}  // namespace engine

// A team, as a kernel sees it. `Team{}` is the world. It is cheap to copy.
class Team {
 public:
  Team() = default;
  __host__ __device__ constexpr explicit Team(engine::TeamRecord *record) : record_(record) {}

  // The team that the host program knows by `name`.
  static SYMHEAP_DEVICE Team named(const void *name) {
    engine::DeviceTable *table = symheap_state.table;
    for (engine::u64 i = 0; name && table && i < table->team_count; i++)
      if (table->teams[i].name == engine::u64(name)) return Team(i == 0 ? nullptr : table->teams + i);
    engine::refuse(engine::Mistake::TeamUnknown);
  }

  SYMHEAP_DEVICE int my_pe() const { return record_ ? record_->rank : symheap_state.my_pe; }
  SYMHEAP_DEVICE int n_pes() const { return record_ ? record_->size : symheap_state.n_pes; }

  // The number in the world of member `pe`.
  SYMHEAP_DEVICE int world_pe(int pe, engine::Access access = engine::Access::Other) const {
    if (!record_) return pe;
    if (engine::u32(pe) >= engine::u32(record_->size)) engine::refuse(engine::Mistake::TeamPe, int(access), pe, record_->size);
    if (!record_->world_pes) engine::refuse(engine::Mistake::TooManyTeams, record_->size);
    return record_->world_pes[pe];
  }

  // The number in `other` of member `pe`, or -1.
  SYMHEAP_DEVICE int translate(int pe, Team other) const {
    if (pe < 0 || pe >= n_pes()) return -1;
    if (!other.record_) return world_pe(pe);
    for (int member = 0; member < other.n_pes(); member++)
      if (other.world_pe(member) == world_pe(pe)) return member;
    return -1;
  }

  SYMHEAP_DEVICE engine::TeamRecord *record() const { return record_; }

  SYMHEAP_DEVICE bool spans_nodes() const { return engine::has_proxy() && collective_record().route == engine::TeamRoute::Proxy; }

  // The record of a team that can run collectives.
  SYMHEAP_DEVICE engine::TeamRecord &collective_record() const {
    engine::TeamRecord *record = record_ ? record_ : symheap_state.table ? symheap_state.table->teams : nullptr;
    if (!record || record->route == engine::TeamRoute::None) engine::refuse(engine::Mistake::TooManyTeams, n_pes());
    return *record;
  }

 private:
  engine::TeamRecord *record_;
};

}  // namespace symheap

#endif
