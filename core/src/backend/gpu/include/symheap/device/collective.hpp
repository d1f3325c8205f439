// Collectives. One group on each member calls, and a team runs one collective at a time. The host runs
// those of a team that spans nodes.
//
// Within a node, each member counts its barriers in pinned memory that it alone writes, and waits for
// the others' counts to get as far. With the count it writes a tag of its call, which the others compare
// with their own. Odd and even counts go to different words, so a member that is one barrier ahead does
// not overwrite its tag. Data moves between two barriers, straight between the buffers.
#ifndef SYMHEAP_DEVICE_COLLECTIVE_HPP
#define SYMHEAP_DEVICE_COLLECTIVE_HPP

#include <symheap/device/one_sided.hpp>

namespace symheap {
namespace engine {

constexpr int TAG_BITS = 20;

// A hash of what the members of a collective must agree on. A plain barrier's is zero.
SYMHEAP_DEVICE u64 tag_of(u32 collective, u32 size, u64 count, u32 detail = 0) {
  constexpr u64 ODD = 0x9e3779b97f4a7c15ull;
  return (count * ODD + (u64(detail) << 32 | size << 8 | collective)) * ODD >> (64 - TAG_BITS);
}

template <class N = BitsOf<char>> SYMHEAP_DEVICE u64 detail(ProxyCollective collective, Operator op = Operator::Sum) {
  return detail<N>(u32(collective), op);
}

template <class Group> SYMHEAP_OUT_OF_LINE void tagged_barrier(Team team, u64 tag) {
  TeamRecord &record = team.collective_record();
  if (record.route == TeamRoute::Proxy) {
    if (!MAY_LEAVE_NODE) refuse(Mistake::OneNode);
    return request_collective<Group>(record.slot, detail(ProxyCollective::Barrier), 0, 0, 0, tag);
  }
  const u64 count = load_relaxed(&record.barriers) + 1;
  Group::sync();
  if (Group::rank() == 0) {
    order_requests(Command::Quiet);
    const u64 mine = record.members[record.rank].start + count;
    store_relaxed(&record.barriers, count);
    // Pairs with the other members' acquires below.
    fence_acq_rel();
    store_relaxed(own_words(record.slot) + mine % 2, mine << TAG_BITS | tag);
  }
  // Threads of one wave that began to poll could keep the first from its store.
  Group::sync();
  for (int member = Group::rank(); member < record.size; member += Group::size()) {
    if (member == record.rank) continue;
    const u64 theirs = record.members[member].start + count;
    i64 ahead;
    while ((ahead = load_acquire(record.members[member].counter + theirs % 2) - (theirs << TAG_BITS)) < 0) idle();
    // A later count is that of the next team in the member's slot.
    if (ahead >> TAG_BITS == 0 && u64(ahead) != tag) refuse(Mistake::Mismatch, team.world_pe(member));
  }
  Group::sync();
}

}  // namespace engine

// Returns once every member has called, and has completed the earlier operations of its group.
template <class Group = Workgroup> SYMHEAP_DEVICE void barrier(Team team = {}) { engine::tagged_barrier<Group>(team, 0); }

// The same as a barrier.
template <class Group = Workgroup> SYMHEAP_DEVICE void sync(Team team = {}) { barrier<Group>(team); }

namespace engine {

// Checks `count` symmetric elements of this PE, and gives their address for the host.
template <class T> SYMHEAP_DEVICE u64 own_buffer(const T *at, u64 count) {
  remote(at, count, my_pe(), Access::Other);
  return count > 0 ? heap_address(at) : 0;
}

template <class Group, class T> SYMHEAP_DEVICE void broadcast(Team team, T *dest, const T *source, u64 count, int root) {
  const T *from = remote(source, count, team.world_pe(root, Access::Root), Access::Root).at;
  if (team.spans_nodes())
    return request_collective<Group>(team.collective_record().slot, detail(ProxyCollective::Broadcast), own_buffer(dest, count),
                                     own_buffer(source, count), count, sizeof(T), root);
  tagged_barrier<Group>(team, tag_of(1, sizeof(T), count, root));
  if (team.my_pe() != root || dest != source) copy_share<Group>(dest, from, count * sizeof(T));
  barrier<Group>(team);
}

// Part `i` of `dest` comes from member `i`: its whole `source`, or in an all-to-all the part for this
// member. Each member begins with its own part, so that they do not all turn to the same one at once.
template <class Group, class T> SYMHEAP_DEVICE void gather(Team team, T *dest, const T *source, u64 count, ProxyCollective collective) {
  const bool has_parts = collective == ProxyCollective::Alltoall;
  if (team.spans_nodes())
    return request_collective<Group>(team.collective_record().slot, detail(collective), own_buffer(dest, count * team.n_pes()),
                                     own_buffer(source, has_parts ? count * team.n_pes() : count), count, sizeof(T));
  tagged_barrier<Group>(team, tag_of(has_parts ? 3 : 2, sizeof(T), count));
  if (has_parts) source += team.my_pe() * count;
#pragma unroll 1
  for (int step = 0; step < team.n_pes(); step++) {
    int member = (team.my_pe() + step) % team.n_pes();
    copy_share<Group>(dest + member * count, remote(source, count, team.world_pe(member), Access::Other).at, count * sizeof(T));
  }
  barrier<Group>(team);
}

template <class Group, class T> SYMHEAP_DEVICE void fcollect(Team team, T *dest, const T *source, u64 count) {
  gather<Group>(team, dest, source, count, ProxyCollective::Fcollect);
}

template <class Group, class T> SYMHEAP_DEVICE void alltoall(Team team, T *dest, const T *source, u64 count) {
  gather<Group>(team, dest, source, count, ProxyCollective::Alltoall);
}

// Two symmetric buffers that have been checked, on each member of a team.
struct Members {
  u32 size;
  Team team;
  char *dest;
  const char *source;

  SYMHEAP_DEVICE u32 local_rank(u32 member) const { return find_local_rank(team.world_pe(member)); }
  SYMHEAP_DEVICE const char *from(u32 member) const { return on_local_pe(source, local_rank(member)); }
  SYMHEAP_DEVICE char *to(u32 member) const { return on_local_pe(dest, local_rank(member)); }
};

// Each member reduces one slice, for all.
template <class Group, Operator OP, Extent EXTENT = Extent::All, class T>
SYMHEAP_DEVICE void reduce(Team team, T *dest, const T *source, u64 count) {
  const u64 to = own_buffer(dest, count), from = own_buffer(source, count);
  if (team.spans_nodes()) {
    const u64 how = detail<NumberOf<T>>(u32(ProxyCollective::Reduce) + u32(EXTENT), OP);
    return request_collective<Group>(team.collective_record().slot, how, to, from, count, sizeof(T));
  }
  tagged_barrier<Group>(team, tag_of(4, sizeof(T), count, u32(NumberOf<T>::kind) << 16 | u32(EXTENT) << 8 | u32(OP)));
  const Members members = {u32(team.n_pes()), team, reinterpret_cast<char *>(dest), reinterpret_cast<const char *>(source)};
  const u64 len = count * sizeof(T), slice = (len / members.size + 128) & ~127ull;
  const u64 begin = slice * team.my_pe(), end = begin + slice < len ? begin + slice : len;
  if (begin < end) reduce_range<NumberOf<T>>(members, OP, EXTENT, begin, end, u64(dest) | u64(source), Group::rank(), Group::size());
  barrier<Group>(team);
}

}  // namespace engine
}  // namespace symheap
#endif
