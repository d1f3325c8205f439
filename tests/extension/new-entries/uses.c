/* The C functions, once the entries beside this file are in the spec. */

#include <assert.h>
#include <shmemx.h>

static shmemx_wrap32_t count;

int main(void) {
    shmem_init();
    shmemx_wrap32_atomic_add(&count, (shmemx_wrap32_t){10}, 0);
    shmemx_wrap32_atomic_dec(&count, 0);
    shmem_barrier_all();
    assert(shmemx_wrap32_g(&count, 0).value == 9u * shmem_n_pes());
    shmem_finalize();
}
