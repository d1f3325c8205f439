// rocSHMEM's tile routines. rocshmem.hpp includes this file, inside its namespace, when a GPU compiler
// reads it.
//
// A tensor is any type with `element_type`, `ndim`, `data_handle()` and `stride(dim)`, which counts
// elements. A coordinate is any type with `get(dim)`. A tile is the box from `start` up to, but not
// including, `boundary`, at the same coordinates in both tensors. Each routine is complete when it
// returns, and gives ROCSHMEM_ERROR for a boundary that lies before the start.

// Inlining several of these routines into one kernel can crash the back end of clang 15.
#define SYMHEAP_NOT_INLINED __device__ __attribute__((noinline))

namespace detail {

// A tile in two tensors. Its rows are the runs along the last dimension.
template <class T, int DIMS> struct Tile {
    using u64 = symheap::engine::u64;
    using i64 = symheap::engine::i64;
    using Access = symheap::engine::Access;

    // The tile's first element in one tensor, and that tensor's strides.
    struct Side {
        T *first;
        i64 strides[DIMS];
    };

    Side dest, source;
    u64 extents[DIMS], count;
    bool is_valid;

    template <class Dest, class Source, class Coordinate>
    SYMHEAP_DEVICE Tile(const Dest &to, const Source &from, const Coordinate &start, const Coordinate &boundary)
        : dest{to.data_handle(), {}}, source{const_cast<T *>(from.data_handle()), {}}, count(1), is_valid(true)
    {
        static_assert(Dest::ndim == Source::ndim, "both tensors must have the same number of dimensions");
#pragma unroll
        for (int dim = 0; dim < DIMS; dim++) {
            const i64 first = i64(start.get(dim)), end = i64(boundary.get(dim));
            dest.strides[dim] = i64(to.stride(dim)), source.strides[dim] = i64(from.stride(dim));
            dest.first += first * dest.strides[dim], source.first += first * source.strides[dim];
            is_valid &= end >= first;
            extents[dim] = end > first ? u64(end - first) : 0;
            count *= extents[dim];
        }
    }

    SYMHEAP_DEVICE int status() const { return is_valid ? ROCSHMEM_SUCCESS : ROCSHMEM_ERROR; }

    // Element number `index` of the tile, counted row by row.
    SYMHEAP_DEVICE T *element(const Side &side, u64 index) const
    {
        T *at = side.first;
#pragma unroll
        for (int dim = DIMS - 1; dim > 0; index /= extents[dim--]) at += i64(index % extents[dim]) * side.strides[dim];
        return at + i64(index) * side.strides[0];
    }

    // Gives the tile's first element on a PE of the world. It is refused unless the whole tile lies in a heap.
    SYMHEAP_DEVICE symheap::engine::Target<T> on_pe(const Side &side, int pe, Access access) const
    {
        i64 lowest = 0, highest = 0;
#pragma unroll
        for (int dim = 0; dim < DIMS && count > 0; dim++) {
            const i64 reach = i64(extents[dim] - 1) * side.strides[dim];
            (reach < 0 ? lowest : highest) += reach;
        }
        const u64 span = count > 0 ? u64(highest - lowest) + 1 : 0;
        const auto target = symheap::engine::remote(side.first + lowest, span, pe, access);
        return {target.is_near, target.at - lowest};
    }

    // This thread's share of a put to a PE of the world, or of a get. Contiguous rows go in wide units if
    // they have work for all threads.
    template <class Group, Access ACCESS> SYMHEAP_DEVICE void move(Side to, Side from, int pe) const
    {
        namespace engine = symheap::engine;
        Side &remote = ACCESS == Access::Put ? to : from;
        const auto target = on_pe(remote, pe, ACCESS);
        if (target.is_near) remote.first = target.at;
        const u64 row = extents[DIMS - 1];
        if (to.strides[DIMS - 1] == 1 && from.strides[DIMS - 1] == 1 && row * sizeof(T) >= 16 * Group::size()) {
            for (u64 index = 0; index < count; index += row) {
                char *out = reinterpret_cast<char *>(element(to, index)), *in = reinterpret_cast<char *>(element(from, index));
                if (target.is_near) engine::copy_share<Group>(out, in, row * sizeof(T));
                else if (ACCESS == Access::Put) engine::request_transfer<Group>(engine::IS_AWAITED, in, out, row * sizeof(T), pe);
                else engine::request_transfer<Group>(engine::FETCHES | engine::IS_AWAITED, out, in, row * sizeof(T), pe);
            }
            return;
        }
        for (u64 index = Group::rank(); index < count; index += Group::size()) {
            T *out = element(to, index), *in = element(from, index);
            if (target.is_near) *out = *in;
            else if (ACCESS == Access::Put) engine::store(symheap::Team{}, out, *in, pe);
            else *out = engine::load(symheap::Team{}, in, pe);
        }
    }

    template <class Group> SYMHEAP_NOT_INLINED int put(symheap::Team team, int pe) const
    {
        Group::sync();
        move<Group, Access::Put>(dest, source, team.world_pe(pe, Access::Put));
        Group::sync();
        return status();
    }

    template <class Group> SYMHEAP_NOT_INLINED int get(symheap::Team team, int pe) const
    {
        Group::sync();
        move<Group, Access::Get>(dest, source, team.world_pe(pe, Access::Get));
        Group::sync();
        return status();
    }

    // A collective's first barrier, which ends the kernel if the members' calls differ.
    template <class Group> SYMHEAP_DEVICE void begin(symheap::Team team, unsigned collective, int root) const
    {
        symheap::engine::tagged_barrier<Group>(team, symheap::engine::tag_of(collective, sizeof(T), count, root));
    }

    // The members' tiles follow each other along the first dimension, in the order of their ranks.
    template <class Group> SYMHEAP_NOT_INLINED int allgather(symheap::Team team) const
    {
        begin<Group>(team, TILE_ALLGATHER, 0);
#pragma unroll 1
        for (int step = 0; step < team.n_pes(); step++) {
            const int member = (team.my_pe() + step) % team.n_pes();
            Side part = dest;
            part.first += member * i64(extents[0]) * dest.strides[0];
            move<Group, Access::Get>(part, source, team.world_pe(member));
        }
        symheap::barrier<Group>(team);
        return status();
    }

    // The root's own destination is not written.
    template <class Group> SYMHEAP_NOT_INLINED int broadcast(symheap::Team team, int root) const
    {
        on_pe(source, team.world_pe(root, Access::Root), Access::Root);
        begin<Group>(team, TILE_BROADCAST, root);
        if (team.my_pe() != root) move<Group, Access::Get>(dest, source, team.world_pe(root));
        symheap::barrier<Group>(team);
        return status();
    }

    // Only the root's destination is written. It may be the root's source.
    template <class Group, symheap::engine::Operator OPERATOR> SYMHEAP_NOT_INLINED int reduce(symheap::Team team, int root) const
    {
        using namespace symheap::engine;
        // This checks the root and the source, on every member.
        on_pe(source, team.world_pe(root), Access::Other);
        begin<Group>(team, TILE_REDUCE + 8 * unsigned(NumberOf<T>::kind) + unsigned(OPERATOR), root);
        for (u64 index = Group::rank(); team.my_pe() == root && index < count; index += Group::size()) {
            const T *own = element(source, index);
            auto of = [&](int member) {
                const Target<T> target = remote(own, 1, team.world_pe(member), Access::Get);
                return bits(target.is_near ? *target.at : load(team, own, member));
            };
            auto total = of(0);
#pragma unroll 1
            for (int member = 1; member < team.n_pes(); member++)
                total = NumberOf<T>::combine(OPERATOR, total, of(member));
            *element(dest, index) = symheap::engine::bit_cast<T>(total);
        }
        symheap::barrier<Group>(team);
        return status();
    }
};

template <class Tensor> using TileOf = Tile<typename Tensor::element_type, Tensor::ndim>;

} // namespace detail

#define SYMHEAP_TILE_ROUTINE template <class Dest, class Source, class Coordinate> SYMHEAP_DEVICE int
#define SYMHEAP_TILE_PARAMETERS Dest dst, Source src, Coordinate start_coord, Coordinate boundary
#define SYMHEAP_TILE detail::TileOf<Dest>(dst, src, start_coord, boundary)

#define SYMHEAP_TILE_TRANSFER(name, suffix, Group)                                                                \
    SYMHEAP_TILE_ROUTINE rocshmem_ctx_tile_##name##suffix(rocshmem_ctx_t ctx, SYMHEAP_TILE_PARAMETERS, int pe, uint64_t) { \
        return SYMHEAP_TILE.template name<symheap::Group>(detail::team_of(ctx), pe);                              \
    }                                                                                                             \
    SYMHEAP_TILE_ROUTINE rocshmem_tile_##name##suffix(SYMHEAP_TILE_PARAMETERS, int pe, uint64_t) {                \
        return SYMHEAP_TILE.template name<symheap::Group>(symheap::Team{}, pe);                                   \
    }

// A collective is the same with a context and without. After its name come its body, in parentheses,
// and its last parameters.
#define SYMHEAP_TILE_BODY(...) { __VA_ARGS__ }
#define SYMHEAP_TILE_COLLECTIVE(name, body, ...)                                                                  \
    SYMHEAP_TILE_ROUTINE rocshmem_tile_##name(rocshmem_team_t team, SYMHEAP_TILE_PARAMETERS, __VA_ARGS__)         \
        SYMHEAP_TILE_BODY body                                                                                    \
    SYMHEAP_TILE_ROUTINE rocshmem_ctx_tile_##name(rocshmem_ctx_t, rocshmem_team_t team, SYMHEAP_TILE_PARAMETERS, __VA_ARGS__) \
        SYMHEAP_TILE_BODY body

// A reduction takes the types of the spec's class `klass`.
#define SYMHEAP_TILE_REDUCTION(name, suffix, Group, Op, klass)                                                    \
    SYMHEAP_TILE_COLLECTIVE(name##_reduce##suffix,                                                                \
        (static_assert(symheap::engine::Element<typename Dest::element_type>::in_##klass, "this type has no " #name); \
         return SYMHEAP_TILE.template reduce<symheap::Group, symheap::engine::Operator::Op>(detail::team_of(team), root);), \
        int root, uint64_t)

#define SYMHEAP_TILES(suffix, Group)                                                                              \
    SYMHEAP_TILE_TRANSFER(put, suffix, Group)                                                                     \
    SYMHEAP_TILE_TRANSFER(get, suffix, Group)                                                                     \
    SYMHEAP_TILE_COLLECTIVE(allgather##suffix,                                                                    \
        (return SYMHEAP_TILE.template allgather<symheap::Group>(detail::team_of(team));), uint64_t)               \
    SYMHEAP_TILE_COLLECTIVE(broadcast##suffix,                                                                    \
        (return SYMHEAP_TILE.template broadcast<symheap::Group>(detail::team_of(team), pe_root);), int pe_root, uint64_t) \
    SYMHEAP_TILE_REDUCTION(sum, suffix, Group, Sum, sum)                                                          \
    SYMHEAP_TILE_REDUCTION(min, suffix, Group, Min, min_max)                                                      \
    SYMHEAP_TILE_REDUCTION(max, suffix, Group, Max, min_max)

SYMHEAP_TILES(, Thread)
SYMHEAP_TILES(_wave, Wave)
SYMHEAP_TILES(_wg, Workgroup)

#undef SYMHEAP_NOT_INLINED
#undef SYMHEAP_TILES
#undef SYMHEAP_TILE_REDUCTION
#undef SYMHEAP_TILE_COLLECTIVE
#undef SYMHEAP_TILE_BODY
#undef SYMHEAP_TILE_TRANSFER
#undef SYMHEAP_TILE
#undef SYMHEAP_TILE_PARAMETERS
#undef SYMHEAP_TILE_ROUTINE

// No tile collective is ever outstanding, so these only check the team.
SYMHEAP_DEVICE int rocshmem_tile_collective_wait(rocshmem_team_t team, uint64_t)
{
    detail::team_of(team);
    return ROCSHMEM_SUCCESS;
}

SYMHEAP_DEVICE int rocshmem_ctx_tile_collective_wait(rocshmem_ctx_t, rocshmem_team_t team, uint64_t flags)
{
    return rocshmem_tile_collective_wait(team, flags);
}
