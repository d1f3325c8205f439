// Collectives. One group on each member calls, and a team runs one collective at a time.
//
// Each member counts its barriers in a word of pinned memory that it alone writes, and waits for
// the others' words to get as far. Data moves between two barriers, straight between the buffers.
#ifndef SYMHEAP_DEVICE_COLLECTIVE_HPP
#define SYMHEAP_DEVICE_COLLECTIVE_HPP

#include <symheap/device/fold.hpp>
#include <symheap/device/one_sided.hpp>

namespace symheap {

// Returns once every member has called, and has completed the earlier operations of its group.
template <class Group = Workgroup> SYMHEAP_OUT_OF_LINE void barrier(Team team = {}) {
  using namespace engine;
  TeamRecord *record = team.record() ? team.record() : symheap_state.teams;
  if (!record || !record->can_meet) refuse(Mistake::TeamSpread, team.n_pes());
  const u64 count = load_relaxed(&record->barriers) + 1;
  Group::sync();
  if (Group::rank() == 0) {
    store_relaxed(&record->barriers, count);
    // Pairs with the other members' acquires below.
    fence_acq_rel();
    store_relaxed(record->counters[record->rank], record->starts[record->rank] + count);
  }
  // Threads of one wave that began to poll could keep the first from its store.
  Group::sync();
  for (int member = Group::rank(); member < record->size; member += Group::size())
    if (member != record->rank)
      await_word<Number<Kind::Unsigned, 8>>(record->counters[member], Cmp::Ge, record->starts[member] + count);
  Group::sync();
}

// The same as a barrier, since operations from a kernel have nothing left to complete.
template <class Group = Workgroup> SYMHEAP_DEVICE void sync(Team team = {}) { barrier<Group>(team); }

namespace engine {

template <class Group, class T>
SYMHEAP_DEVICE void broadcast(Team team, T *dest, const T *source, u64 count, int root, bool to_root) {
  const T *from = remote(source, count, team.world_pe(root));
  barrier<Group>(team);
  if (team.my_pe() != root || (to_root && dest != source)) copy_share<Group>(dest, from, count * sizeof(T));
  barrier<Group>(team);
}

// Part `i` of `dest` comes from `source` on member `i`. Each member begins with its own part, so
// that they do not all turn to the same one at once.
template <class Group, class T> SYMHEAP_DEVICE void gather(Team team, T *dest, const T *source, u64 count) {
  barrier<Group>(team);
#pragma unroll 1
  for (int step = 0; step < team.n_pes(); step++) {
    int member = (team.my_pe() + step) % team.n_pes();
    copy_share<Group>(dest + member * count, remote(source, count, team.world_pe(member)), count * sizeof(T));
  }
  barrier<Group>(team);
}

template <class Group, class T> SYMHEAP_DEVICE void fcollect(Team team, T *dest, const T *source, u64 count) {
  gather<Group>(team, dest, source, count);
}

template <class Group, class T> SYMHEAP_DEVICE void alltoall(Team team, T *dest, const T *source, u64 count) {
  gather<Group>(team, dest, source + team.my_pe() * count, count);
}

// Two symmetric buffers that have been checked, on each member of a team.
struct Members {
  u32 size;
  Team team;
  char *dest;
  const char *source;

  SYMHEAP_DEVICE u32 seat(u32 member) const { return find_seat(team.world_pe(member)); }
  SYMHEAP_DEVICE const char *from(u32 member) const { return on_seat(source, seat(member)); }
  SYMHEAP_DEVICE char *to(u32 member) const { return on_seat(dest, seat(member)); }
};

// Each member folds one slice, for all.
template <class Group, Operator OP, Extent EXTENT = Extent::All, class T>
SYMHEAP_DEVICE void reduce(Team team, T *dest, const T *source, u64 count) {
  remote(dest, count, my_pe());
  remote(source, count, my_pe());
  barrier<Group>(team);
  const Members members = {u32(team.n_pes()), team, reinterpret_cast<char *>(dest),
                           reinterpret_cast<const char *>(source)};
  const u64 len = count * sizeof(T), slice = (len / members.size + 128) & ~127ull;
  const u64 begin = slice * team.my_pe(), end = begin + slice < len ? begin + slice : len;
  if (begin < end)
    fold<NumberOf<T>>(members, OP, EXTENT, begin, end, u64(dest) | u64(source), Group::rank(), Group::size());
  barrier<Group>(team);
}

}  // namespace engine
}  // namespace symheap

#endif
