/* The extensions to ARMCI that programs written for ARMCI-MPI use. */
#ifndef SYMHEAP_ARMCIX_H
#define SYMHEAP_ARMCIX_H

#include <stdint.h>

#include "armci.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Collective over `parent`, as MPI_Comm_split and MPI_Comm_dup are. */
SYMHEAP_P(int, ARMCIX_Group_split, (ARMCI_Group *parent, int color, int key, ARMCI_Group *group));
SYMHEAP_P(int, ARMCIX_Group_dup, (ARMCI_Group *parent, ARMCI_Group *group));

/* A set of mutexes, of which a program can have many. */
typedef struct armcix_mutex_hdl_s *armcix_mutex_hdl_t;

/* Collective over the group; each member hosts its own `count`. */
SYMHEAP_P(armcix_mutex_hdl_t, ARMCIX_Create_mutexes_hdl, (int count, ARMCI_Group *group));
SYMHEAP_P(int, ARMCIX_Destroy_mutexes_hdl, (armcix_mutex_hdl_t set));
/* `host` is a world rank. A trylock gives 0 if it has taken the mutex, and 1 if not. */
SYMHEAP_P(void, ARMCIX_Lock_hdl, (armcix_mutex_hdl_t set, int mutex, int host));
SYMHEAP_P(int, ARMCIX_Trylock_hdl, (armcix_mutex_hdl_t set, int mutex, int host));
SYMHEAP_P(void, ARMCIX_Unlock_hdl, (armcix_mutex_hdl_t set, int mutex, int host));

/* For polling loops: serves other nodes, and lets other processes run. No operation needs it. */
SYMHEAP_P(void, ARMCIX_Progress, (void));

#ifdef __cplusplus
}
#endif

#endif
