/* Replaces some calls, and sees exactly those that the program makes. */
#include "check.h"

static int puts_seen, barriers_seen;

int ARMCI_Put(void *src, void *dst, int bytes, int rank) {
    puts_seen++;
    return PARMCI_Put(src, dst, bytes, rank);
}

void ARMCI_Barrier(void) {
    barriers_seen++;
    PARMCI_Barrier();
}

void armci_msg_barrier(void) {
    barriers_seen += 10;
    parmci_msg_barrier();
}

int main(void) {
    void *all[MOST_RANKS];
    start();
    OK(ARMCI_Malloc(all, 2 * sizeof(int)));
    OK(ARMCI_Put(&me, all[right], sizeof me, right));
    OK(ARMCI_NbPut(&me, (int *)all[right] + 1, sizeof me, right, NULL));
    ARMCI_Barrier();
    armci_msg_barrier();
    CHECK(((int *)all[me])[0] == left && ((int *)all[me])[1] == left);
    OK(ARMCI_Free(all[me]));
    CHECK(puts_seen == 1 && barriers_seen == 11);
    return stop();
}
