/* Valid in every dialect that the headers support. */

#include <mpp/pshmem.h>
#include <mpp/shmemx.h>

shmem_team_t team = SHMEM_TEAM_SHARED;
shmem_ctx_t contexts[] = {SHMEM_CTX_DEFAULT, SHMEM_CTX_INVALID};
long sync_array[_SHMEM_BARRIER_SYNC_SIZE];

int main(void)
{
    shmem_sync(0, 0, 1, sync_array);
#if defined(__cplusplus) || __STDC_VERSION__ >= 201112L
    shmem_put(contexts[0], sync_array, sync_array, 1, 0);
    shmem_signal_set(contexts[0], (uint64_t *)sync_array, 1, 0);
    shmem_sync(team);
#endif
#ifdef __cplusplus
    volatile long *word = sync_array;
    shmem_long_wait_until(word, SHMEM_CMP_EQ, 0), shmem_wait(word, 1), shmem_set_lock(word);
#endif
    shmem_global_exit(0);
}
