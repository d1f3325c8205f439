/* Global variables, the heap, and forked children. */

#include <pthread.h>
#include <shmem.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

static long initialised = 17, zeroed, early;
static const long constants[] = {3, 5, 8};
static char vast[1L << 30];
static volatile long ticks, stop;

static void *tick(void *own)
{
    for (; !stop; ticks++) ++*(long *)own;
    return NULL;
}

static void globals(void)
{
    static int local;
    struct rusage usage;
    long copy[3];
    CHECK(shmem_long_g(&initialised, right) == 17 && shmem_long_g(&early, right) == 4);
    shmem_long_p(&zeroed, me + 1, right);
    shmem_int_atomic_add(&local, 1, 0);
    shmem_char_p(&vast[sizeof vast - 1], 'x', right);
    shmem_barrier_all();
    CHECK(zeroed == left + 1 && local == (me == 0 ? n : 0) && vast[sizeof vast - 1] == 'x');
    CHECK(shmem_addr_accessible(&zeroed, right) && !shmem_addr_accessible(copy, right));
    CHECK(shmem_ptr(&zeroed, me) == &zeroed && !shmem_ptr(copy, me) && !shmem_ptr(&zeroed, n));
    long *peer = shmem_ptr(&zeroed, right);
    CHECK(peer ? *peer == me + 1 : shmem_team_translate_pe(SHMEM_TEAM_WORLD, right, SHMEM_TEAM_SHARED) < 0);
    shmem_long_get(copy, constants, 3, right);
    CHECK(copy[2] == 8 && shmem_long_g(&constants[1], right) == 5);
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 256 << 10);
}

static void child_keeps_to_itself(void)
{
    long *heap = shmem_calloc(1, sizeof *heap);
    int status, go[2];
    char byte = 0;
    zeroed = 1;
    CHECK(pipe(go) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(go[0], &byte, 1) == 1 && zeroed == 1 && initialised == 17);
        initialised = *heap = -1;
        shmem_finalize();
        shmem_init();
        CHECK(shmem_n_pes() == 1 && shmem_long_g(&initialised, 0) == -1);
        shmem_finalize();
        exit(0);
    }
    zeroed = 2;
    CHECK(write(go[1], &byte, 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    shmem_barrier_all();
    CHECK(shmem_long_g(&initialised, right) == 17 && shmem_long_g(&zeroed, right) == 2);
    CHECK(shmem_long_g(heap, right) == 0);
}

static void heap(void)
{
    if (me == 0) CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_align(64, 0)), shmem_free(NULL);

    long *block = shmem_malloc(sizeof *block * (1 + 100 * (size_t)me)), *next = shmem_malloc(8);
    CHECK(next > block + 100 * (n - 1));
    block[0] = me + 1;
    shmem_free(block);
    CHECK(shmem_calloc(1 + 100 * (size_t)(n - 1), sizeof *block) == block && block[0] == 0);

    block[0] = me;
    block = shmem_realloc(block, 1 << 20);
    CHECK(shmem_long_g(block, right) == right && !shmem_realloc(block, 0));
    for (size_t alignment = 2; alignment <= 8 << 20; alignment *= 4) {
        char *aligned = shmem_align(alignment, 3);
        CHECK(aligned && (uintptr_t)aligned % alignment == 0);
    }
    char *large = shmem_malloc_with_hints(1100L << 20, SHMEM_MALLOC_ATOMICS_REMOTE);
    shmem_char_p(large + (1099L << 20), 'x', right);
    shmem_barrier_all();
    CHECK(large[1099L << 20] == 'x');
}

static void resize(void)
{
    char *block = shmem_malloc(100);
    block[99] = (char)me;
    CHECK(shmem_realloc(block, 4096 << me) == block && shmem_realloc(block, 128) == block);
    char *next = shmem_malloc(1), *moved = shmem_realloc(block, 129);
    CHECK(next == block + 128 && moved > next && shmem_char_g(moved + 99, right) == right);
    CHECK(shmem_malloc(128) == block);
}

static void full_heap(void)
{
    long *block = shmem_malloc(8);
    *block = 5;
    CHECK(!shmem_malloc(2 << 20) && !shmem_calloc(SIZE_MAX / 2, 4) && !shmem_realloc(block, SIZE_MAX));
    CHECK(shmem_long_g(block, right) == 5 && shmem_realloc(block, 3 << 18) && shmem_realloc(block, 1 << 20));
}

static void strides(void)
{
    static int remote[8];
    int up[] = {1, 2, 3, 4}, back[4];
    shmem_int_iput(&remote[6], up, -2, 1, 4, right);
    shmem_barrier_all();
    CHECK(remote[6] == 1 && remote[4] == 2 && remote[0] == 4 && remote[7] == 0);
    shmem_int_iget(&back[3], remote, -1, 2, 4, right);
    CHECK(memcmp(up, back, sizeof up) == 0);
}

static void nothing_to_move(void)
{
    static uint64_t signal;
    shmem_putmem(NULL, NULL, 0, right);
    shmem_long_get_nbi(NULL, NULL, 0, right);
    shmem_int_iput(NULL, NULL, 1, 1, 0, right);
    shmem_putmem_signal(NULL, NULL, 0, &signal, 3, SHMEM_SIGNAL_ADD, right);
    shmem_pe_quiet(NULL, 0);
    CHECK(shmem_signal_wait_until(&signal, SHMEM_CMP_NE, 0) == 3);
    CHECK(!shmem_broadcastmem(SHMEM_TEAM_WORLD, NULL, NULL, 0, 0) && !shmem_collectmem(SHMEM_TEAM_WORLD, NULL, NULL, 0));
    CHECK(!shmem_alltoallmem(SHMEM_TEAM_WORLD, NULL, NULL, 0) && !shmem_int_sum_reduce(SHMEM_TEAM_WORLD, NULL, NULL, 0));
}

int main(int argc, char **argv)
{
    pthread_t thread;
    long own_ticks = 0;
    early = 4;
    SCENARIO(thread_before_init) CHECK(pthread_create(&thread, NULL, tick, &own_ticks) == 0);
    shmem_init();
    locate();
    SCENARIO(thread_before_init) {
        stop = 1;
        CHECK(pthread_join(thread, NULL) == 0 && ticks == own_ticks && shmem_long_g(&early, right) == 4);
    }
    SCENARIO(globals) globals();
    SCENARIO(fork) child_keeps_to_itself();
    SCENARIO(heap) heap();
    SCENARIO(resize) resize();
    SCENARIO(full_heap) full_heap();
    SCENARIO(strides) strides();
    SCENARIO(nothing_to_move) nothing_to_move();
    shmem_finalize();
    return !scenarios_found;
}
