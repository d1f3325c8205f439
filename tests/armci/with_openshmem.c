/* Both interfaces in one program, each outliving the other once. */
#include <shmem.h>

#include "check.h"

static int received;

static void both_work(int round) {
    void *all[MOST_RANKS];
    CHECK(shmem_my_pe() == me && armci_msg_me() == me);
    OK(ARMCI_Malloc(all, sizeof(int)));
    OK(ARMCI_PutValueInt(round + me, all[right], right));
    shmem_int_p(&received, round - me, right);
    ARMCI_Barrier();
    CHECK(*(int *)all[me] == round + left && received == round - left);
    shmem_barrier_all();
}

int main(void) {
    start();
    shmem_init();
    both_work(100);
    OK(ARMCI_Finalize());
    shmem_barrier_all();
    OK(ARMCI_Init());
    both_work(200);
    shmem_finalize();
    ARMCI_Barrier();
    return stop();
}
