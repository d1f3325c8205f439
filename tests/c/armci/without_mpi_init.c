/* A program that leaves MPI to ARMCI. It is also valid C++. */
#include "check.h"

int main(void) {
    int sum = 1;
    char plus[] = "+";
    OK(ARMCI_Init());
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &n);
    armci_msg_igop(&sum, 1, plus);
    CHECK(armci_msg_me() == me && sum == n);
    return ARMCI_Finalize();
}
