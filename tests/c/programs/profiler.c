/* Replaces routines, counts their calls and passes them on. */

#include <pshmem.h>

#include "scenario.h"

static int calls;
static long word;

void shmem_long_p(long *dest, long value, int pe)
{
    calls += 1;
    pshmem_long_p(dest, value, pe);
}

void shmem_barrier_all(void)
{
    calls += 10;
    pshmem_barrier_all();
}

void *shmalloc(size_t size)
{
    calls += 100;
    return pshmalloc(size);
}

int main(void)
{
    shmem_init();
    locate();
    shmem_p(&word, me + 1, right);
    shmem_barrier_all();
    shmem_free(shmalloc(8));
    CHECK(word == left + 1 && calls == 111 && !scenarios_found);
    shmem_finalize();
    return 0;
}
