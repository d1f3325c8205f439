/* Groups: their ranks, communicators, allocations and collectives. */
#include "check.h"

/* Collective over `group`, whose members must be the world's `ranks`, in order. */
static void has_members(ARMCI_Group *group, int size, const int *ranks) {
    int rank = -1, got, by_mpi[MOST_RANKS], root = ranks[size - 1], word = me;
    void *all[MOST_RANKS], *more[MOST_RANKS], *exchanged[MOST_RANKS];
    OK(ARMCI_Group_rank(group, &rank));
    ARMCI_Group_size(group, &got);
    CHECK(got == size && ranks[rank] == me && ARMCI_Uses_shm_grp(group) == 1);
    MPI_Allgather(&me, 1, MPI_INT, by_mpi, 1, MPI_INT, group->comm);
    for (int i = 0; i < size; i++)
        CHECK(ARMCI_Absolute_id(group, i) == ranks[i] && by_mpi[i] == ranks[i]);

    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    OK(ARMCI_Malloc_group(all, sizeof(int), group));
    OK(ARMCI_Malloc_group_memdev(more, rank == size - 1 ? 64 : 0, group, "dram"));
    OK(ARMCI_PutValueInt(me + 1, all[next], ranks[next]));
    armci_msg_group_barrier(group);
    CHECK(*(int *)all[rank] == ranks[previous] + 1 && (more[next] != NULL) == (next == size - 1));
    exchanged[rank] = all[rank];
    armci_exchange_address_grp(exchanged, size, group);
    CHECK(!memcmp(exchanged, all, size * sizeof *all));
    OK(ARMCI_Free_group(more[rank], group) + ARMCI_Free_group(all[rank], group));

    armci_msg_group_bcast_scope(SCOPE_ALL, &word, sizeof word, root, group);
    CHECK(word == root);
#define COUNTS(T, name)                          \
    T name##_count = 1;                          \
    armci_msg_group_##name(&name##_count, 1, "+", group); \
    CHECK(name##_count == size)
    COUNTS(int, igop);
    COUNTS(long, lgop);
    COUNTS(long long, llgop);
    COUNTS(float, fgop);
    COUNTS(double, dgop);

    int neighbours = 0, first = -1, count = 1;
    for (int i = size - 1; i >= 0; i--)
        if (ARMCI_Same_node(ranks[i])) neighbours++, first = ranks[i];
    armci_msg_group_gop_scope(SCOPE_NODE, &count, 1, "+", ARMCI_INT, group);
    word = me;
    armci_grp_clus_brdcst(&word, sizeof word, first, neighbours, group);
    CHECK(count == neighbours && word == first);
}

static void is_outside(ARMCI_Group *group) {
    int rank, size;
    ARMCI_Group_size(group, &size);
    CHECK(ARMCI_Group_rank(group, &rank) == 1 && rank == -1 && size == 0);
    CHECK(group->comm == MPI_COMM_NULL);
    ARMCI_Group_free(group);
}

int main(void) {
    ARMCI_Group world, half, child, current;
    int everyone[MOST_RANKS], ranks[MOST_RANKS], size = 0, first = 0;
    start();
    for (int rank = 0; rank < n; rank++) everyone[rank] = rank;
    for (int rank = n - 1; rank >= 0; rank--)
        if (rank % 2 == me % 2) ranks[size++] = rank;
    ARMCI_Group_get_world(&world);
    has_members(&world, n, everyone);

    ARMCI_Group_create(size, ranks, &half);
    has_members(&half, size, ranks);
    ARMCI_Group_set_default(&half);
    ARMCI_Group_get_default(&current);
    has_members(&current, size, ranks);
    ARMCI_Group_create(1, &first, &child);
    me == ranks[0] ? has_members(&child, 1, ranks) : is_outside(&child);
    ARMCI_Group_free(&child);

    OK(ARMCIX_Group_dup(&half, &child));
    ARMCI_Group_free(&half);
    has_members(&child, size, ranks);
    ARMCI_Group_get_default(&current);
    has_members(&current, n, everyone);

    OK(ARMCIX_Group_split(&world, me % 2, -me, &half));
    has_members(&half, size, ranks);
    OK(ARMCIX_Group_split(&world, me ? 5 : MPI_UNDEFINED, 0, &child));
    me ? has_members(&child, n - 1, everyone + 1) : is_outside(&child);

    /* Only the members call. */
    if (me == ranks[0]) {
        ARMCI_Group_create_child(1, &first, &child, &half);
        has_members(&child, 1, ranks);
    }
    ARMCI_Group_create_child(0, NULL, &child, &world);
    is_outside(&child);
    return stop();
}
