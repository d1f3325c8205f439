/* Allocations of unequal size, their addresses, and local buffers. */
#include "check.h"

static void unequal_sizes(void) {
    void *all[MOST_RANKS], *exchanged[MOST_RANKS];
    OK(ARMCI_Malloc(all, 1000 * me));
    CHECK(all[0] == NULL);
    for (int at = 0; at < 1000 * me; at++) CHECK(((char *)all[me])[at]++ == 0);
    exchanged[me] = all[me];
    armci_exchange_address(exchanged, n);
    ARMCI_Barrier();
    for (int rank = 1; rank < n; rank++) {
        char last = 0;
        CHECK(exchanged[rank] == all[rank] && (size_t)all[rank] % 64 == 0);
        OK(ARMCI_Get((char *)all[rank] + 1000 * rank - 1, &last, 1, rank));
        CHECK(last == 1 && (!ARMCI_Same_node(rank) || *(char *)all[rank] == 1));
    }
    OK(ARMCI_Free(all[me]));
}

/* More blocks than the library remembers without a look-up, freed out of order. */
static void many_blocks(void) {
    enum { BLOCKS = 20 };
    void *all[BLOCKS][MOST_RANKS];
    for (int i = 0; i < BLOCKS; i++) OK(ARMCI_Malloc(all[i], i % 5 == me % 5 ? 0 : sizeof(long)));
    for (int i = 0; i < BLOCKS; i++)
        if (all[i][right]) OK(ARMCI_PutValueLong(100 * me + i, all[i][right], right));
    ARMCI_Barrier();
    for (int step = 0; step < BLOCKS; step++) {
        int i = step * 7 % BLOCKS;
        CHECK(!all[i][right] || ARMCI_GetValueLong(all[i][right], right) == 100 * me + i);
        OK(ARMCI_Free(all[i][me]));
    }
}

static void freed_memory_comes_back_zeroed(void) {
    void *first[MOST_RANKS], *again[MOST_RANKS];
    OK(ARMCI_Malloc_memdev(first, 4096, "dram"));
    memset(first[me], 1, 4096);
    OK(ARMCI_Free_memdev(first[me]));
    OK(ARMCI_Malloc(again, 4096));
    CHECK(again[me] == first[me] && ((char *)again[me])[4095] == 0);
    OK(ARMCI_Free(again[me]));
    OK(ARMCI_Malloc(again, 0));
    CHECK(again[right] == NULL);
    OK(ARMCI_Free(NULL));
}

/* Each number fits an int, and the span does not. */
static void spans_past_2_gib(void) {
    void *all[MOST_RANKS];
    long sent[] = {me + 1, me + 2, me + 3}, back[3];
    int near = sizeof(long), far = 1500 << 20, counts[] = {sizeof(long), 3};
    OK(ARMCI_Malloc(all, 2L * far + sizeof(long)));
    OK(ARMCI_PutS(sent, &near, all[right], &far, counts, 1, right));
    OK(ARMCI_GetS(all[right], &far, back, &near, counts, 1, right));
    ARMCI_Barrier();
    CHECK(!memcmp(sent, back, sizeof sent) && *(long *)((char *)all[me] + 2L * far) == left + 3);
    OK(ARMCI_Free(all[me]));
}

static void local_buffers(void) {
    int grid[3][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10, 11, 12}}, packed[6];
    int stride = sizeof grid[0], counts[] = {2 * sizeof(int), 3};
    char *small = ARMCI_Malloc_local(5), *large = ARMCI_Malloc_local(5 << 20);
    CHECK(ARMCI_Malloc_local(0) == NULL);
    ARMCI_Copy("four", large + (5 << 20) - 5, 5);
    ARMCI_Copy(large + (5 << 20) - 5, small, 5);
    CHECK(!strcmp(small, "four"));
    OK(ARMCI_Free_local(small) + ARMCI_Free_local(large) + ARMCI_Free_local(NULL));

    armci_write_strided(&grid[0][2], 1, &stride, counts, (char *)packed);
    CHECK(!memcmp(packed, (int[]){3, 4, 7, 8, 11, 12}, sizeof packed));
    armci_read_strided(grid, 1, &stride, counts, (char *)packed);
    CHECK(!memcmp(grid, (int[]){3, 4, 3, 4, 7, 8, 7, 8, 11, 12, 11, 12}, sizeof grid));
}

int main(void) {
    start();
    CHECK(ARMCI_Uses_shm() == 1);
    unequal_sizes();
    many_blocks();
    freed_memory_comes_back_zeroed();
    spans_past_2_gib();
    local_buffers();
    return stop();
}
