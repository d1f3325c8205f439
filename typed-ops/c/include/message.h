/* ARMCI's messages and collectives. Collectives work in place, and roots are world ranks. */
#ifndef SYMHEAP_MESSAGE_H
#define SYMHEAP_MESSAGE_H

#include "armci.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Who takes part: all of the world or group, those on the caller's node, or the first of each node.
 * For other callers the call does nothing. */
enum armci_scope_e { SCOPE_ALL, SCOPE_NODE, SCOPE_MASTERS };
enum armci_type_e { ARMCI_INT, ARMCI_LONG, ARMCI_LONG_LONG, ARMCI_FLOAT, ARMCI_DOUBLE };

/* Before ARMCI_Init these two answer for MPI_COMM_WORLD. */
SYMHEAP_p(int, armci_msg_me, (void));
SYMHEAP_p(int, armci_msg_nproc, (void));
/* ARMCI_Error with no message. */
SYMHEAP_p(void, armci_msg_abort, (int code));
/* Seconds since the first call. */
SYMHEAP_p(double, armci_timer, (void));

/* Blocking, as in MPI. `received` gets the length, and may be NULL. rcvany gives the sender. */
SYMHEAP_p(void, armci_msg_snd, (int tag, void *buffer, int bytes, int to));
SYMHEAP_p(void, armci_msg_rcv, (int tag, void *buffer, int room, int *received, int from));
SYMHEAP_p(int, armci_msg_rcvany, (int tag, void *buffer, int room, int *received));
/* Not collective. The caller's place in a binary tree over the scope; -1 stands for none. */
SYMHEAP_p(void, armci_msg_bintree, (int scope, int *root, int *up, int *left, int *right));

/* They complete the caller's operations too. */
SYMHEAP_p(void, armci_msg_barrier, (void));
SYMHEAP_p(void, armci_msg_group_barrier, (ARMCI_Group *group));

SYMHEAP_p(void, armci_msg_bcast, (void *buffer, int bytes, int root));
SYMHEAP_p(void, armci_msg_brdcst, (void *buffer, int bytes, int root));
SYMHEAP_p(void, armci_msg_bcast_scope, (int scope, void *buffer, int bytes, int root));
SYMHEAP_p(void, armci_msg_group_bcast_scope,
          (int scope, void *buffer, int bytes, int root, ARMCI_Group *group));
/* Within each node: from its first rank, and from `root` to a group's members (`size` is ignored). */
SYMHEAP_p(void, armci_msg_clus_brdcst, (void *buffer, int bytes));
SYMHEAP_p(void, armci_grp_clus_brdcst,
          (void *buffer, int bytes, int root, int size, ARMCI_Group *group));

/* Each rank sets its own entry and gets the others'. `count` is the size of the world or group. */
SYMHEAP_p(void, armci_exchange_address, (void *addresses[], int count));
SYMHEAP_p(void, armci_exchange_address_grp, (void *addresses[], int count, ARMCI_Group *group));

/* All get the record of the contributor whose first field, of `type`, is the "min" or "max". */
SYMHEAP_p(void, armci_msg_sel, (void *record, int bytes, char *op, int type, int contributes));
SYMHEAP_p(void, armci_msg_sel_scope,
          (int scope, void *record, int bytes, char *op, int type, int contributes));

/* Reductions, whose result all get. `op` is + * max min absmax absmin && || or, for integers, & |.
 * Only its beginning is read, so it may be a Fortran string. */
SYMHEAP_p(void, armci_msg_reduce, (void *values, int count, char *op, int type));
SYMHEAP_p(void, armci_msg_reduce_scope, (int scope, void *values, int count, char *op, int type));
SYMHEAP_p(void, armci_msg_gop_scope, (int scope, void *values, int count, char *op, int type));
SYMHEAP_p(void, armci_msg_group_gop_scope,
          (int scope, void *values, int count, char *op, int type, ARMCI_Group *group));

SYMHEAP_p(void, armci_msg_igop, (int *values, int count, char *op));
SYMHEAP_p(void, armci_msg_lgop, (long *values, int count, char *op));
SYMHEAP_p(void, armci_msg_llgop, (long long *values, int count, char *op));
SYMHEAP_p(void, armci_msg_fgop, (float *values, int count, char *op));
SYMHEAP_p(void, armci_msg_dgop, (double *values, int count, char *op));

SYMHEAP_p(void, armci_msg_group_igop, (int *values, int count, char *op, ARMCI_Group *group));
SYMHEAP_p(void, armci_msg_group_lgop, (long *values, int count, char *op, ARMCI_Group *group));
SYMHEAP_p(void, armci_msg_group_llgop, (long long *values, int count, char *op, ARMCI_Group *group));
SYMHEAP_p(void, armci_msg_group_fgop, (float *values, int count, char *op, ARMCI_Group *group));
SYMHEAP_p(void, armci_msg_group_dgop, (double *values, int count, char *op, ARMCI_Group *group));

/* Within each node. */
SYMHEAP_p(void, armci_msg_clus_igop, (int *values, int count, char *op));
SYMHEAP_p(void, armci_msg_clus_lgop, (long *values, int count, char *op));
SYMHEAP_p(void, armci_msg_clus_llgop, (long long *values, int count, char *op));
SYMHEAP_p(void, armci_msg_clus_fgop, (float *values, int count, char *op));
SYMHEAP_p(void, armci_msg_clus_dgop, (double *values, int count, char *op));

#ifdef __cplusplus
}
#endif

#endif
