// Puts, gets, atomics and waits. A PE of this node is a pointer away, so a call to it has done its
// loads and issued its stores when it returns. A call to any other PE becomes a request to the proxy.
#ifndef SYMHEAP_DEVICE_ONE_SIDED_HPP
#define SYMHEAP_DEVICE_ONE_SIDED_HPP

#include <symheap/device/claim.hpp>
#include <symheap/device/proxy.hpp>

namespace symheap {

// What a put-with-signal does to its signal.
enum class Signal : int { Set, Add };

SYMHEAP_DEVICE int my_pe() { return Team{}.my_pe(); }
SYMHEAP_DEVICE int n_pes() { return Team{}.n_pes(); }

// Has this thread's later operations take effect after its earlier ones, and after those of any
// group call that it took part in. It is the release that a peer's wait or fetch pairs with.
SYMHEAP_DEVICE void fence() {
  engine::fence_acq_rel();
  engine::order_requests(engine::Command::Fence);
}

// Completes those operations: of two PEs that each put, quiet and get, one sees the other's put.
SYMHEAP_DEVICE void quiet() {
  engine::order_requests(engine::Command::Quiet);
  engine::fence_seq_cst();
}

// A pointer for plain loads and stores to `at` on `pe`, or null if there is none.
template <class T> SYMHEAP_DEVICE T *ptr(T *at, int pe, Team team = {}) {
  engine::u32 local_rank = engine::find_local_rank(team.world_pe(pe));
  bool is_symmetric = engine::has(engine::heap_of(at), reinterpret_cast<const char *>(at), 1);
  return is_symmetric && local_rank != engine::ELSEWHERE ? engine::on_local_pe(at, local_rank) : nullptr;
}

namespace engine {

// `T`, where it must not be deduced from an argument.
template <class T> struct Same { using Type = T; };
template <class T> using Value = typename Same<T>::Type;

// The spec's entry for an element type: its `Number`, and its classes.
template <class T> struct Element;
template <class T> using NumberOf = typename Element<T>::Number;

template <class T> constexpr bool IS_WORD = sizeof(T) <= 8 && sizeof(T) == alignof(T);

template <class T> SYMHEAP_DEVICE Word<sizeof(T)> *word(const T *at) {
  // The GPU itself refuses a wider word that is misaligned.
  if (sizeof(T) == 2 && u64(at) % 2 != 0) refuse(Mistake::Misaligned, i64(at), 2);
  return reinterpret_cast<Word<sizeof(T)> *>(const_cast<T *>(at));
}

template <class T> SYMHEAP_DEVICE Word<sizeof(T)> bits(T value) { return bit_cast<Word<sizeof(T)>>(value); }

template <class T> SYMHEAP_DEVICE T whole(int n) {
  using N = NumberOf<T>;
  if constexpr (N::is_integer) return bit_cast<T>(i64(n));
  else return bit_cast<T>(N::narrow(n));
}

template <class Group, bool BLOCKS = true, class T> SYMHEAP_DEVICE void put(Team team, T *dest, const T *source, u64 count, int pe) {
  pe = team.world_pe(pe, Access::Put);
  const Target<T> target = remote(dest, count, pe, Access::Put);
  if (target.is_near) copy<Group>(target.at, source, count * sizeof(T));
  else request_transfer<Group>(BLOCKS * IS_AWAITED, source, dest, count * sizeof(T), pe);
}

template <class Group, bool BLOCKS = true, class T> SYMHEAP_DEVICE void get(Team team, T *dest, const T *source, u64 count, int pe) {
  pe = team.world_pe(pe, Access::Get);
  const Target<T> target = remote(source, count, pe, Access::Get);
  if (target.is_near) copy<Group>(dest, target.at, count * sizeof(T));
  else request_transfer<Group>(FETCHES | BLOCKS * IS_AWAITED, dest, source, count * sizeof(T), pe);
}

// An atomic on world PE `pe`, which is on another node. Gives the old bits if `flags` has FETCHES.
template <class N, class T>
SYMHEAP_DEVICE typename N::Bits request_atomic(const T *at, int pe, u64 flags, Primitive primitive, u64 value = 0, u64 compare = 0,
                                               Operator op = Operator::Sum) {
  return typename N::Bits(submit(head(Command::Atomic, pe) | flags | detail<N>(u32(primitive), op), heap_address(at), value, compare));
}

template <class T> using BitsOf = Number<Kind::Unsigned, sizeof(T)>;

template <class T> SYMHEAP_DEVICE void store(Team team, T *dest, Value<T> value, int pe) {
  pe = team.world_pe(pe, Access::Store);
  const Target<T> target = remote(dest, 1, pe, Access::Store);
  if constexpr (IS_WORD<T>) {
    if (target.is_near) store_relaxed(word(target.at), bits(value));
    else submit(head(Command::Store, pe) | detail<BitsOf<T>>(0), heap_address(dest), bits(value), 0);
  } else if (target.is_near) {
    *target.at = value;
  } else {
    T own = value;
    request_transfer<Thread>(IS_AWAITED, &own, dest, sizeof(T), pe);
  }
}

template <class T> SYMHEAP_DEVICE T load(Team team, const T *source, int pe) {
  pe = team.world_pe(pe, Access::Load);
  const Target<T> target = remote(source, 1, pe, Access::Load);
  if constexpr (IS_WORD<T>) {
    return bit_cast<T>(target.is_near ? load_acquire(word(target.at)) : request_atomic<BitsOf<T>>(source, pe, FETCHES, Primitive::Fetch));
  } else {
    if (target.is_near) return *target.at;
    T own;
    request_transfer<Thread>(FETCHES | IS_AWAITED, &own, source, sizeof(T), pe);
    return own;
  }
}

template <class T> SYMHEAP_DEVICE void set(Team team, T *dest, Value<T> value, int pe, u64 flags = 0) {
  const Target<T> target = claimed<false>(dest, pe = team.world_pe(pe, Access::Atomic));
  if (target.is_near) store_relaxed(word(target.at), bits(value));
  else request_atomic<BitsOf<T>>(dest, pe, flags, Primitive::Set, bits(value));
}

template <class T> SYMHEAP_DEVICE T swap(Team team, T *dest, Value<T> value, int pe) {
  const Target<T> target = claimed<true>(dest, pe = team.world_pe(pe, Access::Atomic));
  if (target.is_near) return bit_cast<T>(swap_word(word(target.at), bits(value)));
  return bit_cast<T>(request_atomic<BitsOf<T>>(dest, pe, FETCHES, Primitive::Swap, bits(value)));
}

template <class T> SYMHEAP_DEVICE T compare_swap(Team team, T *dest, Value<T> compare, Value<T> value, int pe) {
  const Target<T> target = claimed<true>(dest, pe = team.world_pe(pe, Access::Atomic));
  if (target.is_near) return bit_cast<T>(compare_swap_word(word(target.at), bits(compare), bits(value)));
  return bit_cast<T>(request_atomic<BitsOf<T>>(dest, pe, FETCHES, Primitive::CompareSwap, bits(value), bits(compare)));
}

template <class N, bool FETCH, class T> SYMHEAP_DEVICE T update(Team team, T *dest, Operator op, T value, int pe, u64 flags = 0) {
  const Target<T> target = claimed<true>(dest, pe = team.world_pe(pe, Access::Atomic));
  if (target.is_near) return bit_cast<T>(combine_crowded_word<N, FETCH>(word(target.at), op, bits(value)));
  return bit_cast<T>(request_atomic<N>(dest, pe, flags | (FETCH ? FETCHES : 0), Primitive::Combine, bits(value), 0, op));
}

template <Operator OP, class T> SYMHEAP_DEVICE T fetch_combine(Team team, T *dest, Value<T> value, int pe) {
  return update<NumberOf<T>, true>(team, dest, OP, value, pe);
}

template <Operator OP, class T> SYMHEAP_DEVICE void combine(Team team, T *dest, Value<T> value, int pe) {
  update<NumberOf<T>, false>(team, dest, OP, value, pe);
}

// Applies a signal that follows all the group's earlier operations on its PE.
template <class Group, class Flag> SYMHEAP_DEVICE void signal(Team team, Flag *flag, u64 value, Signal op, int pe) {
  static_assert(sizeof(Flag) == 8, "a signal has 64 bits");
  if (op != Signal::Set && op != Signal::Add) refuse(Mistake::Signal, i64(op));
  if (Group::rank() != 0) return;
  // The group's sync has ordered the other threads' stores before this release.
  fence_acq_rel();
  if (op == Signal::Set) set(team, flag, Flag(value), pe, IS_FENCED);
  else update<BitsOf<Flag>, false>(team, flag, Operator::Sum, Flag(value), pe, IS_FENCED);
}

template <class Group, bool BLOCKS = true, class T, class Flag>
SYMHEAP_DEVICE void put_signal(Team team, T *dest, const T *source, u64 count, Flag *flag, u64 value, Signal op, int pe) {
  put<Group, BLOCKS>(team, dest, source, count, pe);
  signal<Group>(team, flag, value, op, pe);
}

// One of this PE's words: the same value for the whole group.
template <class Group, class T> SYMHEAP_DEVICE T peek(const T *at) {
  if (Group::rank() == 0) help_now_and_then();
  u64 seen = Group::from_first(Group::rank() == 0 ? load_acquire(word(at)) : 0);
  // Passes the first thread's acquire on to the others.
  Group::sync();
  return bit_cast<T>(seen);
}

SYMHEAP_DEVICE Cmp checked(Cmp cmp) {
  if (u32(cmp) > u32(Cmp::Le)) refuse(Mistake::Comparison, i64(cmp));
  return cmp;
}

template <class T> SYMHEAP_DEVICE bool test(const T *at, Cmp cmp, Value<T> value) {
  const bool holds = NumberOf<T>::holds(load_acquire(word(at)), checked(cmp), bits(value));
  if (!holds) help_now_and_then();
  return holds;
}

template <class T> SYMHEAP_DEVICE T wait(const T *at, Cmp cmp, Value<T> value) {
  return bit_cast<T>(await_word<NumberOf<T>>(word(at), checked(cmp), bits(value), [] { idle(); }));
}

// A cache of the index at which the next search of each wait set starts, so that repeated calls
// come to every element. An entry holds the low half of the set's address, and then that index.
constexpr u64 CURSORS = 61;
static __device__ u64 cursors[CURSORS];

// Consecutive words, each with a comparison. A nonzero status leaves a word out.
template <class T> struct WaitSet {
  const T *words;
  size_t count;
  const int *status;
  Cmp cmp;
  // One for each word, or null to compare all with `value`.
  const T *values;
  T value;

  SYMHEAP_DEVICE bool includes(size_t i) const { return !status || status[i] == 0; }
  SYMHEAP_DEVICE bool holds(size_t i) const { return engine::test(words + i, cmp, values ? values[i] : value); }

  template <bool BLOCK> SYMHEAP_DEVICE bool all() const {
    for (size_t i = 0; i < count; i++)
      for (; includes(i) && !holds(i); pause())
        if (!BLOCK) return false;
    return true;
  }

  // Stores up to `most` indices that hold, from `start` round, and gives how many.
  template <bool BLOCK> SYMHEAP_DEVICE size_t find(size_t *indices, size_t most, size_t start) const {
    for (;; pause()) {
      size_t found = 0;
      bool is_empty = true;
      for (size_t step = 0; step < count && found < most; step++) {
        size_t i = start + step < count ? start + step : start + step - count;
        is_empty &= !includes(i);
        if (includes(i) && holds(i)) indices[found++] = i;
      }
      if (found > 0 || is_empty || !BLOCK) return found;
    }
  }

  template <bool BLOCK> SYMHEAP_DEVICE size_t some(size_t *indices) const { return find<BLOCK>(indices, count, 0); }

  template <bool BLOCK> SYMHEAP_DEVICE size_t any() const {
    u64 *cursor = &cursors[u64(words) % CURSORS], key = u64(words) << 32, last = load_relaxed(cursor);
    // A set that has lost its entry to another starts at a random index.
    u32 start = last >> 32 == key >> 32 ? u32(last) : u32(u64(clock64()) * 0x9e3779b97f4a7c15ull >> 32);
    size_t index = ~size_t(0);
    if (count > 0 && find<BLOCK>(&index, 1, start % count) > 0) store_relaxed(cursor, key | u32(index + 1));
    return index;
  }
};

template <class T>
SYMHEAP_DEVICE WaitSet<T> wait_set(const T *words, size_t count, const int *status, Cmp cmp, Value<T> value) {
  return {words, count, status, cmp, nullptr, value};
}

template <class T>
SYMHEAP_DEVICE WaitSet<T> wait_vector(const T *words, size_t count, const int *status, Cmp cmp, const T *values) {
  return {words, count, status, cmp, values, T{}};
}

}  // namespace engine
}  // namespace symheap

#endif
