/* ARMCI_Test does not wait for another node. Simulated nodes share their process ids, so rank 0 can stop rank 1. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"
#include <signal.h>
#include <time.h>
#include <unistd.h>

int main(void) {
    void *words[MOST_RANKS];
    const struct timespec moment = {0, 200000000};
    long pid = 0, again = 0, other = 7;
    armci_hdl_t handle;
    start();
    OK(ARMCI_Malloc(words, 2 * sizeof(long)));
    *(long *)words[me] = getpid();
    ARMCI_Barrier();
    if (me == 0) {
        OK(ARMCI_Get(words[1], &pid, sizeof pid, 1));
        OK(kill((pid_t)pid, SIGSTOP));
        nanosleep(&moment, NULL);
        ARMCI_INIT_HANDLE(&handle);
        OK(ARMCI_NbGet(words[1], &again, sizeof again, 1, &handle));
        for (int i = 0; i < 100; i++) CHECK(ARMCI_Test(&handle) != 0);
        OK(kill((pid_t)pid, SIGCONT));
        /* Later operations to the same rank do not keep the handle busy. */
        do OK(ARMCI_NbPut(&other, (long *)words[1] + 1, sizeof other, 1, NULL));
        while (ARMCI_Test(&handle));
        CHECK(again == pid && ARMCI_Test(&handle) == 0);
    }
    ARMCI_Barrier();
    OK(ARMCI_Free(words[me]));
    return stop();
}
