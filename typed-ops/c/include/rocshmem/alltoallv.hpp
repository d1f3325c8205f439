// An all-to-all with a count and a displacement for each pair of PEs, in a kernel. rocshmem.hpp
// includes this file, inside its namespace, when a GPU compiler reads it.
//
// Only the receiver knows where a part belongs, and its lists are not symmetric. So the members take
// steps: in step `s` each one publishes the place for the member `s` ranks below it, learns that of the
// member `s` ranks above it, and puts its part there.

namespace detail {

// A barrier in which each member publishes two words. Gives those of member `other` to the group's first
// thread. Within a node they lie behind the member's barrier counter. The steps alternate between two
// such pairs, since a slow member may still be reading the pair of the step before.
template <class Group>
SYMHEAP_DEVICE const symheap::engine::u64 *exchange(symheap::Team team, size_t tag, int step, int other, size_t first, size_t second)
{
    using namespace symheap::engine;
    const TeamRecord &record = team.collective_record();
    if (step > 0 && team.spans_nodes()) {
        const u64 how = symheap::engine::detail(ProxyCollective::Exchange);
        request_collective<Group>(record.slot, how, 0, first, second, tag, other);
        return own_words(record.slot) + EXCHANGED;
    }
    const int pair = EXCHANGED + step % 2 * 2;
    if (Group::rank() == 0) store_relaxed(own_words(record.slot) + pair, first), store_relaxed(own_words(record.slot) + pair + 1, second);
    if (step == 0) return own_words(record.slot) + pair;
    // The barrier's release and acquire order these stores before the other member's loads.
    tagged_barrier<Group>(team, tag);
    return record.members[other].counter + pair;
}

template <class Group, class T>
SYMHEAP_DEVICE void alltoallv(T *dest, const size_t *dest_nelems, const size_t *dest_displs, const T *source,
                              const size_t *source_nelems, const size_t *source_displs, symheap::Team team)
{
    using namespace symheap::engine;
    const int me = team.my_pe(), size = team.n_pes();
    Group::sync();
#pragma unroll 1
    for (int step = 0; step < size; step++) {
        const int from = (me + size - step) % size, to = (me + step) % size;
        const u64 *theirs = exchange<Group>(team, tag_of(ALLTOALLV, sizeof(T), 0), step, to, dest_displs[from], dest_nelems[from]);
        const u64 count = source_nelems[to];
        u64 place = 0;
        if (Group::rank() == 0) {
            place = load_relaxed(theirs);
            const u64 room = load_relaxed(theirs + 1);
            if (count > room) refuse(Mistake::Alltoallv, count, team.world_pe(to), room);
        }
        place = Group::from_first(place);
        symheap::engine::put<Group, false>(team, dest + place, source + source_displs[to], count, to);
    }
    symheap::barrier<Group>(team);
}

} // namespace detail
