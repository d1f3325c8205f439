/* Every way to start, counted inits, restarts, and MPI's own progress during a barrier. */
#include "check.h"

static void works_among(MPI_Comm comm) {
    int rank, size, sum = 1, same;
    ARMCI_Group world;
    void *all[MOST_RANKS];
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    CHECK(ARMCI_Initialized() == 1 && armci_msg_me() == rank && armci_msg_nproc() == size);
    ARMCI_Group_get_world(&world);
    MPI_Comm_compare(world.comm, comm, &same);
    CHECK(same == MPI_CONGRUENT);
    armci_msg_igop(&sum, 1, "+");
    CHECK(sum == size);

    /* The block is left for the finalize to free. */
    OK(ARMCI_Malloc(all, sizeof(int)));
    OK(ARMCI_PutValueInt(rank + 1, all[(rank + 1) % size], (rank + 1) % size));
    ARMCI_Barrier();
    CHECK(*(int *)all[rank] == (rank + size - 1) % size + 1);
    OK(ARMCI_Finalize());
}

/* A long send needs its sender's MPI to run, while that rank already waits in the barrier. */
static void barrier_moves_messages(void) {
    static char message[1 << 18];
    MPI_Request request = MPI_REQUEST_NULL;
    if (n < 2) return;
    message[sizeof message - 1] = me == 0;
    if (me == 0) MPI_Isend(message, sizeof message, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
    if (me == 1) MPI_Recv(message, sizeof message, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    ARMCI_Barrier();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(message[sizeof message - 1] == (me < 2));
}

int main(int argc, char **argv) {
    MPI_Comm halves;
    start_mpi();
    CHECK(ARMCI_Initialized() == 0 && armci_msg_me() == me && armci_msg_nproc() == n);
    ARMCI_Set_shm_limit(1);

    OK(ARMCI_Init());
    OK(ARMCI_Init_args(&argc, &argv));
    barrier_moves_messages();
    ARMCI_Cleanup();
    works_among(MPI_COMM_WORLD);
    works_among(MPI_COMM_WORLD);
    CHECK(ARMCI_Initialized() == 0);
    OK(ARMCI_Finalize());

    OK(ARMCI_Init_thread(MPI_THREAD_MULTIPLE));
    works_among(MPI_COMM_WORLD);
    OK(ARMCI_Init_thread_comm(MPI_THREAD_SINGLE, MPI_COMM_SELF));
    works_among(MPI_COMM_SELF);
    CHECK(ARMCI_Init_mpi_comm(MPI_COMM_NULL) == 0 && ARMCI_Initialized() == 0);
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, -me, &halves);
    CHECK(ARMCI_Init_mpi_comm(halves) == 1);
    works_among(halves);
    return MPI_Finalize();
}
