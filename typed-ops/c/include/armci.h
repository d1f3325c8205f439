/* ARMCI, as symheap provides it. Link with -larmci, and run with mpirun.
 *
 * Ranks are those of MPI_COMM_WORLD, or of the communicator given at init. Sizes and strides are
 * bytes. A source comes before its destination. A call that is misused or cannot be served ends the
 * job with a message, so a status is 0 unless its comment says otherwise. */
#ifndef SYMHEAP_ARMCI_H
#define SYMHEAP_ARMCI_H

#include <mpi.h>

/* Declares a call and its second name, through which a profiler that replaces the call reaches it. */
#define SYMHEAP_P(result, name, parameters) result name parameters; result P##name parameters
#define SYMHEAP_p(result, name, parameters) result name parameters; result p##name parameters

#ifdef __cplusplus
extern "C" {
#endif

typedef long armci_size_t;

/* A copy stands for the same group. Outside it, comm is MPI_COMM_NULL, rank -1 and size 0. */
typedef struct {
    MPI_Comm comm;
    int rank;
    int size;
    unsigned long symheap_number;
} ARMCI_Group;

/* Stands for any number of non-blocking calls, to any ranks. */
typedef struct armci_hdl_s {
    int symheap_pending;
} armci_hdl_t;

/* ptr_array_len segments, of `bytes` each. */
typedef struct {
    void **src_ptr_array;
    void **dst_ptr_array;
    int bytes;
    int ptr_array_len;
} armci_giov_t;

/* int, long, float, double, and pairs of floats and of doubles as complex numbers. */
enum ARMCI_Acc_e {
    ARMCI_ACC_INT, ARMCI_ACC_LNG, ARMCI_ACC_FLT, ARMCI_ACC_DBL, ARMCI_ACC_CPL, ARMCI_ACC_DCP
};
enum ARMCI_Rmw_e { ARMCI_FETCH_AND_ADD, ARMCI_FETCH_AND_ADD_LONG, ARMCI_SWAP, ARMCI_SWAP_LONG };
enum armci_domain_e { ARMCI_DOMAIN_SMP };
typedef int armci_domain_t;

/* Collective and counted. They start MPI if the program has not. Every thread level is granted.
 * ARMCI_Init_mpi_comm gives 1, or 0 for MPI_COMM_NULL, with which it does nothing. */
SYMHEAP_P(int, ARMCI_Init, (void));
SYMHEAP_P(int, ARMCI_Init_args, (int *argc, char ***argv));
SYMHEAP_P(int, ARMCI_Init_thread, (int level));
SYMHEAP_P(int, ARMCI_Init_thread_comm, (int level, MPI_Comm comm));
SYMHEAP_P(int, ARMCI_Init_mpi_comm, (MPI_Comm comm));
SYMHEAP_P(int, ARMCI_Finalize, (void));
/* Gives 1 or 0. */
SYMHEAP_P(int, ARMCI_Initialized, (void));
/* Ends the job. Its status is the code's low byte, or 1 if that is 0. */
SYMHEAP_P(void, ARMCI_Error, (const char *message, int code));
/* Does nothing: no resource outlives the job. */
SYMHEAP_P(void, ARMCI_Cleanup, (void));

/* Collective. Each rank asks for its own size and gets zeroes. `addresses` receives one entry for
 * each rank of the world or group, NULL where the size is 0. `device` is ignored. */
SYMHEAP_P(int, ARMCI_Malloc, (void **addresses, armci_size_t bytes));
SYMHEAP_P(int, ARMCI_Malloc_group, (void **addresses, armci_size_t bytes, ARMCI_Group *group));
SYMHEAP_P(int, ARMCI_Malloc_memdev, (void **addresses, armci_size_t bytes, const char *device));
SYMHEAP_P(int, ARMCI_Malloc_group_memdev,
          (void **addresses, armci_size_t bytes, ARMCI_Group *group, const char *device));
/* Collective, also with NULL. Each rank passes its own address. */
SYMHEAP_P(int, ARMCI_Free, (void *own));
SYMHEAP_P(int, ARMCI_Free_group, (void *own, ARMCI_Group *group));
SYMHEAP_P(int, ARMCI_Free_memdev, (void *own));
/* Private buffers. Any other memory serves as the local side of a transfer too. */
SYMHEAP_P(void *, ARMCI_Malloc_local, (armci_size_t bytes));
SYMHEAP_P(int, ARMCI_Free_local, (void *buffer));
/* Both give 1: only memory from ARMCI_Malloc can be reached by other ranks. */
SYMHEAP_P(int, ARMCI_Uses_shm, (void));
SYMHEAP_P(int, ARMCI_Uses_shm_grp, (ARMCI_Group *group));
/* Does nothing: the limit is SYMHEAP_HEAP_SIZE. */
SYMHEAP_P(void, ARMCI_Set_shm_limit, (unsigned long bytes));

/* One-sided. On return the local buffer is the caller's again. A rank's operations on one target
 * take effect in order. An accumulate is dst += *scale * src, atomic against other accumulates
 * and ARMCI_Rmw. */
SYMHEAP_P(int, ARMCI_Put, (void *src, void *dst, int bytes, int rank));
SYMHEAP_P(int, ARMCI_Get, (void *src, void *dst, int bytes, int rank));
SYMHEAP_P(int, ARMCI_Acc, (int datatype, void *scale, void *src, void *dst, int bytes, int rank));

/* counts[0] contiguous bytes, repeated counts[i + 1] times at strides[i], for up to 16 levels. */
SYMHEAP_P(int, ARMCI_PutS, (void *src, int src_strides[], void *dst, int dst_strides[],
                            int counts[], int levels, int rank));
SYMHEAP_P(int, ARMCI_GetS, (void *src, int src_strides[], void *dst, int dst_strides[],
                            int counts[], int levels, int rank));
SYMHEAP_P(int, ARMCI_AccS, (int datatype, void *scale, void *src, int src_strides[], void *dst,
                            int dst_strides[], int counts[], int levels, int rank));

/* The segments of `count` lists, in order. They may lie in different allocations. */
SYMHEAP_P(int, ARMCI_PutV, (armci_giov_t *lists, int count, int rank));
SYMHEAP_P(int, ARMCI_GetV, (armci_giov_t *lists, int count, int rank));
SYMHEAP_P(int, ARMCI_AccV, (int datatype, void *scale, armci_giov_t *lists, int count, int rank));

/* A put, after which `flag` on the same rank is set. Whoever sees the flag sees the data. */
SYMHEAP_P(int, ARMCI_Put_flag, (void *src, void *dst, int bytes, int *flag, int value, int rank));
SYMHEAP_P(int, ARMCI_PutS_flag, (void *src, int src_strides[], void *dst, int dst_strides[],
                                 int counts[], int levels, int *flag, int value, int rank));

/* Single numbers, which do not tear if they are aligned. */
SYMHEAP_P(int, ARMCI_PutValueInt, (int value, void *dst, int rank));
SYMHEAP_P(int, ARMCI_PutValueLong, (long value, void *dst, int rank));
SYMHEAP_P(int, ARMCI_PutValueFloat, (float value, void *dst, int rank));
SYMHEAP_P(int, ARMCI_PutValueDouble, (double value, void *dst, int rank));
SYMHEAP_P(int, ARMCI_GetValueInt, (void *src, int rank));
SYMHEAP_P(long, ARMCI_GetValueLong, (void *src, int rank));
SYMHEAP_P(float, ARMCI_GetValueFloat, (void *src, int rank));
SYMHEAP_P(double, ARMCI_GetValueDouble, (void *src, int rank));

/* Atomically adds `increment` to an aligned word, or swaps in *local. *local gets the old value. */
SYMHEAP_P(int, ARMCI_Rmw, (int operation, void *local, void *remote, int increment, int rank));

/* Non-blocking: the local buffer stays in use until a wait or a fence. `handle` may be NULL. */
SYMHEAP_P(int, ARMCI_NbPut, (void *src, void *dst, int bytes, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbGet, (void *src, void *dst, int bytes, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbAcc, (int datatype, void *scale, void *src, void *dst, int bytes, int rank,
                             armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbPutS, (void *src, int src_strides[], void *dst, int dst_strides[],
                              int counts[], int levels, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbGetS, (void *src, int src_strides[], void *dst, int dst_strides[],
                              int counts[], int levels, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbAccS,
          (int datatype, void *scale, void *src, int src_strides[], void *dst, int dst_strides[],
           int counts[], int levels, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbPutV, (armci_giov_t *lists, int count, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbGetV, (armci_giov_t *lists, int count, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbAccV, (int datatype, void *scale, armci_giov_t *lists, int count, int rank,
                              armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbPutValueInt, (int value, void *dst, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbPutValueLong, (long value, void *dst, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbPutValueFloat, (float value, void *dst, int rank, armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_NbPutValueDouble, (double value, void *dst, int rank, armci_hdl_t *handle));

/* Every handle aggregates, so SET does nothing, and UNSET waits. ARMCI_Test gives 0 once a handle is complete. */
SYMHEAP_P(void, ARMCI_INIT_HANDLE, (armci_hdl_t *handle));
SYMHEAP_P(void, ARMCI_SET_AGGREGATE_HANDLE, (armci_hdl_t *handle));
SYMHEAP_P(void, ARMCI_UNSET_AGGREGATE_HANDLE, (armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_Wait, (armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_Test, (armci_hdl_t *handle));
SYMHEAP_P(int, ARMCI_WaitProc, (int rank));
SYMHEAP_P(int, ARMCI_WaitAll, (void));

/* These complete the caller's operations at one target, or at all. The barrier is collective. */
SYMHEAP_P(void, ARMCI_Fence, (int rank));
SYMHEAP_P(void, ARMCI_AllFence, (void));
SYMHEAP_P(void, ARMCI_Barrier, (void));
/* Memory fences, to put round loads and stores on the caller's own allocation. */
SYMHEAP_P(void, ARMCI_Access_begin, (void *own));
SYMHEAP_P(void, ARMCI_Access_end, (void *own));

/* Copies within this process. `write` packs a strided buffer, and `read` unpacks into one. */
SYMHEAP_P(void, ARMCI_Copy, (void *src, void *dst, int bytes));
SYMHEAP_p(void, armci_write_strided,
          (void *strided, int levels, int strides[], int counts[], char *packed));
SYMHEAP_p(void, armci_read_strided,
          (void *strided, int levels, int strides[], int counts[], char *packed));

/* Create and destroy are collective; each rank hosts its own `count`. Waiters are served in turn,
 * and an unlock completes the holder's operations. */
SYMHEAP_P(int, ARMCI_Create_mutexes, (int count));
SYMHEAP_P(int, ARMCI_Destroy_mutexes, (void));
SYMHEAP_P(void, ARMCI_Lock, (int mutex, int host));
SYMHEAP_P(void, ARMCI_Unlock, (int mutex, int host));

/* Collective over the new members, which are ranks of the default group or of `parent`. Other
 * ranks may call too. */
SYMHEAP_P(void, ARMCI_Group_create, (int size, int *ranks, ARMCI_Group *group));
SYMHEAP_P(void, ARMCI_Group_create_child,
          (int size, int *ranks, ARMCI_Group *group, ARMCI_Group *parent));
SYMHEAP_P(void, ARMCI_Group_free, (ARMCI_Group *group));
/* Gives 1 outside the group. */
SYMHEAP_P(int, ARMCI_Group_rank, (ARMCI_Group *group, int *rank));
SYMHEAP_P(void, ARMCI_Group_size, (ARMCI_Group *group, int *size));
SYMHEAP_P(void, ARMCI_Group_set_default, (ARMCI_Group *group));
SYMHEAP_P(void, ARMCI_Group_get_default, (ARMCI_Group *group));
SYMHEAP_P(void, ARMCI_Group_get_world, (ARMCI_Group *group));
/* Gives the world rank of a member. */
SYMHEAP_P(int, ARMCI_Absolute_id, (ARMCI_Group *group, int member));

/* A domain is a node; a negative `node` is the caller's. Ranks of one node can load and store each
 * other's allocations. In a job where they cannot, each rank is a domain of its own. */
SYMHEAP_p(int, armci_domain_count, (armci_domain_t kind));
SYMHEAP_p(int, armci_domain_my_id, (armci_domain_t kind));
SYMHEAP_p(int, armci_domain_id, (armci_domain_t kind, int rank));
SYMHEAP_p(int, armci_domain_same_id, (armci_domain_t kind, int rank));
SYMHEAP_p(int, armci_domain_nprocs, (armci_domain_t kind, int node));
SYMHEAP_p(int, armci_domain_glob_proc_id, (armci_domain_t kind, int node, int index));
SYMHEAP_P(int, ARMCI_Same_node, (int rank));

#ifdef __cplusplus
}
#endif

#include "message.h"

#endif
