// Programs that call MPI themselves.

#include <rocshmem/rocshmem.hpp>

#include "scenario.h"

using namespace rocshmem;

static int word;

static void agree_with(MPI_Comm comm)
{
    int rank, size, sum;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    locate();
    shmem_int_atomic_add(&word, rank + 1, 0);
    shmem_barrier_all();
    MPI_Allreduce(&word, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(rank == me && size == n && sum == n * (n + 1) / 2);
    shmem_finalize();
}

int main(int argc, char **argv)
{
    SCENARIO(shmem_first) {
        shmem_init();
        agree_with(MPI_COMM_WORLD);
        return 0;
    }
    int rank;
    MPI_Comm half;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    rocshmem_init_attr_t attributes = {0, 0, {}, &half};
    SCENARIO(mpi_first) rocshmem_init(MPI_COMM_WORLD), agree_with(MPI_COMM_WORLD);
    SCENARIO(communicator) rocshmem_init(half), agree_with(half);
    SCENARIO(attributes) rocshmem_init_attr(ROCSHMEM_INIT_WITH_MPI_COMM, &attributes), agree_with(half);
    MPI_Finalize();
    return !scenarios_found;
}
