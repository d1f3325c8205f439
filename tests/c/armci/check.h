/* What the ARMCI test programs share. Each runs on any number of ranks and nodes. */
#include <armci.h>
#include <armcix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_RANKS 16
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) check(!!(condition), #condition, __LINE__)
#define OK(call) CHECK((call) == 0)

static int me, n, left, right;

static inline void check(int holds, const char *condition, int line) {
    if (holds) return;
    fprintf(stderr, "rank %d, line %d: not true: %s\n", me, line, condition);
    MPI_Abort(MPI_COMM_WORLD, 99);
}

/* Learns the ranks from MPI, so that ARMCI's own answers can be checked. */
static inline void start_mpi(void) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &n);
    left = (me + n - 1) % n;
    right = (me + 1) % n;
    CHECK(n <= MOST_RANKS);
}

static inline void start(void) {
    start_mpi();
    OK(ARMCI_Init());
}

static inline int stop(void) {
    OK(ARMCI_Finalize());
    return MPI_Finalize();
}
