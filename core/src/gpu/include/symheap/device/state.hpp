// What a kernel knows of its job, and how it finds a peer's memory.
//
// Each translation unit has its own copy of the state, in constant memory, which the library fills
// in whenever a GPU heap is made. So nothing needs relocatable device code or a device link step.
#ifndef SYMHEAP_DEVICE_STATE_HPP
#define SYMHEAP_DEVICE_STATE_HPP

#include <symheap/device/platform.hpp>

namespace symheap {
namespace engine {

// These layouts have their twins in state.rs.
constexpr u32 MAX_SEATS = 64;

struct Heap {
  u64 base, size;
  // What to add to an address in this PE's part to get that in the part of each seat.
  i64 shifts[MAX_SEATS];
};

struct TeamRecord {
  // What the host program calls the team, if it has said.
  u64 name;
  // This PE's barriers in kernels so far.
  u64 barriers;
  int size, rank;
  // Whether all members are on this node, and have counters.
  u64 can_meet;
  int world_pes[MAX_SEATS];
  // Each member's count of barriers, and where that began.
  u64 *counters[MAX_SEATS];
  u64 starts[MAX_SEATS];
};

struct State {
  int my_pe, n_pes;
  // The node's first `consecutive` PEs have the numbers from `first_pe` on.
  u32 first_pe, consecutive;
  u64 seats;
  // The first record is the world's.
  TeamRecord *teams;
  const u64 *team_count;
  int world_pes[MAX_SEATS];
  // The device heap, and the pinned one.
  Heap heaps[2];
};

}  // namespace engine
}  // namespace symheap

#ifdef SYMHEAP_RUNTIME_COMPILED
extern "C" {
__constant__ symheap::engine::State symheap_state;
}
#else
static __constant__ symheap::engine::State symheap_state;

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

enum class Mistake : int { Pe, OtherNode, Address, Misaligned, TeamUnknown, TeamSpread, Context, Comparison, Signal };

static __device__ u32 reporting;

// Prints one message, however many threads have gone wrong, and ends the kernel.
[[noreturn]] SYMHEAP_OUT_OF_LINE void refuse(Mistake mistake, i64 a = 0, i64 b = 0) {
  const int me = symheap_state.my_pe;
  if (atomicExch(&reporting, 1u) != 0) {
    // To trap at once could cut the message off.
    for (int i = 0; i < 1 << 20; i++) pause();
  } else if (symheap_state.n_pes == 0) {
    printf("symheap: a kernel communicates, but the job has no device or pinned heap\n");
  } else if (symheap_state.seats == 0) {
    printf("symheap: PE %d: a kernel communicates, but its node has more than %u PEs\n", me, MAX_SEATS);
  } else if (mistake == Mistake::Pe) {
    printf("symheap: PE %d: a kernel addresses PE %lld, but there are %lld PEs\n", me, a, b);
  } else if (mistake == Mistake::OtherNode) {
    printf("symheap: PE %d: a kernel addresses PE %lld, which is on another node\n", me, a);
  } else if (mistake == Mistake::Address) {
    printf("symheap: PE %d: a kernel addresses %llu elements at 0x%llx, which is not within the device or pinned heap\n",
           me, u64(b), u64(a));
  } else if (mistake == Mistake::Misaligned) {
    printf("symheap: PE %d: a kernel uses a misaligned word of %lld bytes at 0x%llx\n", me, b, u64(a));
  } else if (mistake == Mistake::TeamUnknown) {
    printf("symheap: PE %d: a kernel uses a team that is invalid or has been destroyed\n", me);
  } else if (mistake == Mistake::TeamSpread) {
    printf("symheap: PE %d: a kernel uses a team of %lld PEs that spans nodes, or is one too many\n", me, a);
  } else if (mistake == Mistake::Context) {
    printf("symheap: PE %d: a kernel uses a context that is invalid or that the host made\n", me);
  } else {
    printf("symheap: PE %d: a kernel passes %lld, which is no %s\n", me, a,
           mistake == Mistake::Signal ? "signal operation" : "comparison");
  }
  trap();
}

// The seat of world PE `pe`, or MAX_SEATS if it is not on this node.
SYMHEAP_DEVICE u32 find_seat(int pe) {
  u32 seat = u32(pe) - symheap_state.first_pe;
  if (seat < symheap_state.consecutive) return seat;
#pragma unroll 1
  for (seat = symheap_state.consecutive; seat < symheap_state.seats; seat++)
    if (symheap_state.world_pes[seat] == pe) return seat;
  return MAX_SEATS;
}

// Whether `heap` has all `count` elements at `at`.
template <class T> SYMHEAP_DEVICE bool has(const Heap &heap, const T *at, u64 count) {
  u64 offset = u64(at) - heap.base;
  // An aligned element cannot straddle the end.
  bool is_single = count == 1 && sizeof(T) == alignof(T);
  return (offset < heap.size) & (is_single || count <= (heap.size - offset) / sizeof(T));
}

// The heap that has `at`, if either does.
SYMHEAP_DEVICE const Heap &heap_of(const void *at) {
  return symheap_state.heaps[u64(at) - symheap_state.heaps[0].base < symheap_state.heaps[0].size ? 0 : 1];
}

template <class T> SYMHEAP_DEVICE T *on_seat(const T *at, u32 seat) {
  return reinterpret_cast<T *>(reinterpret_cast<char *>(const_cast<T *>(at)) + heap_of(at).shifts[seat]);
}

// For what fails the one check in `remote`: gives the seat, or words the refusal.
SYMHEAP_OUT_OF_LINE u32 locate(const void *at, u64 count, bool is_symmetric, int pe) {
  u32 seat = find_seat(pe);
  if (seat == MAX_SEATS)
    refuse(u32(pe) < u32(symheap_state.n_pes) ? Mistake::OtherNode : Mistake::Pe, pe, symheap_state.n_pes);
  if (!is_symmetric && count > 0) refuse(Mistake::Address, i64(at), i64(count));
  return seat;
}

// The address on world PE `pe` of `count` symmetric elements. With none, any address will do.
//
// The fast path has one branch and no side effect, so a loop computes all that is invariant once.
template <class T> SYMHEAP_DEVICE T *remote(const T *at, u64 count, int pe) {
  const u32 seat = u32(pe) - symheap_state.first_pe;
  const bool is_symmetric = has(heap_of(at), at, count);
  T *there = on_seat(at, seat % MAX_SEATS);
  if (__builtin_expect(is_symmetric & (seat < symheap_state.consecutive), true)) return there;
  return on_seat(at, locate(at, count, is_symmetric, pe));
}

}  // namespace engine

// A team, as a kernel sees it. `Team{}` is the world. It is cheap to copy.
class Team {
 public:
  Team() = default;
  __host__ __device__ constexpr explicit Team(engine::TeamRecord *record) : record_(record) {}

  // The team that the host program knows by `name`.
  static SYMHEAP_DEVICE Team named(const void *name) {
    engine::TeamRecord *teams = symheap_state.teams;
    for (engine::u64 i = 0; name && teams && i < *symheap_state.team_count; i++)
      if (teams[i].name == engine::u64(name)) return Team(i == 0 ? nullptr : teams + i);
    engine::refuse(engine::Mistake::TeamUnknown);
  }

  SYMHEAP_DEVICE int my_pe() const { return record_ ? record_->rank : symheap_state.my_pe; }
  SYMHEAP_DEVICE int n_pes() const { return record_ ? record_->size : symheap_state.n_pes; }

  // The number in the world of member `pe`.
  SYMHEAP_DEVICE int world_pe(int pe) const {
    if (!record_) return pe;
    if (engine::u32(pe) >= engine::u32(record_->size)) engine::refuse(engine::Mistake::Pe, pe, record_->size);
    if (record_->size > int(engine::MAX_SEATS)) engine::refuse(engine::Mistake::TeamSpread, record_->size);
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

 private:
  engine::TeamRecord *record_;
};

}  // namespace symheap

#endif
