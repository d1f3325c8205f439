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

/* The mistake of asking for other ranks than the running job has. */
static int on_other_ranks(void) {
    start_mpi();
    shmem_init();
    if (me == 0) ARMCI_Init_mpi_comm(MPI_COMM_SELF);
    shmem_finalize();
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    if (!strcmp(argv[argc - 1], "other_ranks")) return on_other_ranks();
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
