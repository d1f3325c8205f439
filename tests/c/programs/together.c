/* Teams, active sets, contexts, waits, locks and threads. */

#include <pthread.h>
#include <shmemx.h>

#include "scenario.h"

enum { THREADS = 3, ROUNDS = 20 };

static shmem_team_t world = SHMEM_TEAM_WORLD;
static long lock, counter;

static void teams(void)
{
    shmem_team_config_t config = {7}, seen = {0};
    shmem_team_t even, row, column, found, by_color;
    shmem_ctx_t ctx;
    CHECK(!shmem_team_split_strided(world, 0, 2, (n + 1) / 2, &config, SHMEM_TEAM_NUM_CONTEXTS, &even));
    CHECK((even == SHMEM_TEAM_INVALID) == me % 2 && shmem_team_my_pe(even) == (me % 2 ? -1 : me / 2));
    CHECK(!shmem_team_get_config(even, SHMEM_TEAM_NUM_CONTEXTS, &seen) == !(me % 2));
    CHECK(seen.num_contexts == (me % 2 ? 0 : 7) && !shmem_team_create_ctx(even, 0, &ctx) == !(me % 2));
    CHECK(!shmem_ctx_get_team(ctx, &found) == !(me % 2) && found == even);
    CHECK(shmem_team_translate_pe(world, 1, even) == -1);
    CHECK(shmem_team_ptr(even, &counter, me / 2) == (me % 2 ? NULL : &counter));
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, NULL, 0);
    shmem_ctx_session_stop(ctx);
    shmem_ctx_fence(ctx);
    shmem_ctx_destroy(ctx);
    shmem_team_destroy(even);

    CHECK(!shmem_team_split_2d(world, 2, NULL, 0, &row, NULL, 0, &column));
    CHECK(shmem_team_my_pe(row) == me % 2 && shmem_team_translate_pe(column, me / 2, world) == me);
    CHECK(!shmem_sync(row) && !shmemx_team_split(world, me ? 1 : -1, -me, &by_color));
    CHECK(shmem_team_my_pe(by_color) == (me ? n - 1 - me : -1));
    CHECK(shmem_team_split_strided(world, 0, 1, n + 1, NULL, 0, &found) && found == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &found));
}

static void active_sets(void)
{
    long sync[SHMEM_SYNC_SIZE] = {-7}, source = me + 10, dest = -1;
    int size = (n - me % 2 + 1) / 2, sum;
    shmem_barrier(me % 2, 1, size, sync);
    shmem_broadcast64(&dest, &source, 1, size - 1, me % 2, 1, size, sync);
    CHECK(dest == (me / 2 == size - 1 ? -1 : me % 2 + 2 * (size - 1) + 10));
    shmem_sync(me, 9, 1, sync);
    sum = 1;
    shmem_int_sum_to_all(&sum, &sum, 1, 0, 0, n, NULL, sync);
    CHECK(sum == n && sync[0] == -7);
}

/* An idle root helps with the copy, but only into symmetric memory. */
static void large_broadcasts(void)
{
    enum { COUNT = 70001 };
    static int source[COUNT], shared[COUNT + 1];
    int *private = calloc(COUNT + 1, sizeof *private);
    for (int round = 0; round < 4 * n; round++) {
        int root = round / 4, *dest = (round + me) % 2 ? shared : private, *from = round & 2 ? dest : source;
        for (int i = 0; i < COUNT; i++) dest[i] = -1, from[i] = me == root ? i + round : -1;
        shmem_broadcast32(dest, from, COUNT, root, 0, 0, n, NULL);
        for (int i = 0; i < COUNT; i++) CHECK(dest[i] == (me == root && from != dest ? -1 : i + round));
        CHECK(dest[COUNT] == 0);
    }
    free(private);
}

static void waits(void)
{
    static long words[3] = {1, 1, 1}, flag;
    int none[] = {1, 1, 1}, seen = 0;
    size_t indices[3];
    CHECK(shmem_long_wait_until_any(words, 3, none, SHMEM_CMP_EQ, 0) == SIZE_MAX);
    CHECK(shmem_long_wait_until_some(NULL, 0, indices, NULL, SHMEM_CMP_EQ, 0) == 0);
    CHECK(shmem_long_test_all(words, 3, none, SHMEM_CMP_EQ, 0) == 1);
    for (int i = 0; i < 3; i++) seen |= 1 << shmem_long_test_any(words, 3, NULL, SHMEM_CMP_EQ, 1);
    CHECK(seen == 7);
    if (me > 0) shmem_wait(&flag, 0);
    (shmem_swap)(&flag, flag + 1, right);
    (shmem_wait_until)(&flag, SHMEM_CMP_GT, 0);
    CHECK(flag == left + 1);
}

static void *count_and_reduce(void *team)
{
    shmem_ctx_t ctx;
    CHECK(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx));
    for (int round = 0; round < ROUNDS; round++) {
        int sum;
        shmem_set_lock(&lock);
        shmem_ctx_long_p(ctx, &counter, shmem_long_g(&counter, 0) + 1, 0);
        shmem_ctx_pe_quiet(ctx, &(int){0}, 1);
        shmem_clear_lock(&lock);
        shmem_int_sum_reduce(team, &sum, &round, 1);
        CHECK(sum == n * round);
    }
    shmem_ctx_destroy(ctx);
    return NULL;
}

static void threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        shmem_team_t team;
        CHECK(!shmem_team_split_strided(world, 0, 1, n, NULL, 0, &team));
        CHECK(!pthread_create(&threads[i], NULL, count_and_reduce, team));
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    shmem_barrier_all();
    CHECK(shmem_long_g(&counter, 0) == n * THREADS * ROUNDS);
    if (me == 0) CHECK(shmem_test_lock(&lock) == 0);
    shmem_barrier_all();
    CHECK(shmem_test_lock(&lock) == 1);
}

int main(int argc, char **argv)
{
    int provided;
    CHECK(!shmem_init_thread(SHMEM_THREAD_SINGLE, &provided) && provided == SHMEM_THREAD_MULTIPLE);
    locate();
    SCENARIO(teams) teams();
    SCENARIO(active_sets) active_sets();
    SCENARIO(large_broadcasts) large_broadcasts();
    SCENARIO(waits) waits();
    SCENARIO(threads) threads();
    shmem_finalize();
    return !scenarios_found;
}
