/* What symheap has beyond OpenSHMEM: more operations, and the standard's for more types.
 *
 * shmemx_init_comm(&comm)   shmem_init on the ranks of an MPI_Comm.
 * shmemx_rank()             shmem_my_pe, which also works before shmem_init.
 * shmemx_team_split(...)    PEs with the same color form a team, ordered by key. A negative color joins none.
 * shmemx_team_barrier(team) Completes this PE's operations on all contexts, and syncs the team.
 * shmemx_active_set(...)    The team behind an active set. Its first use is collective over the set.
 * shmemx_open_gpu()         Collective. Opens each PE's card, and has later allocations lie where
 *                           both the host and kernels can address them. It gives 1 if there is no card.
 * shmemx_..._on_stream(...) The routine, in the order of the hipStream_t or cudaStream_t that comes last.
 *
 * Strides count elements, and the lists of the _strided calls begin with the outermost dimension.
 */

#ifndef SYMHEAP_SHMEMX_H
#define SYMHEAP_SHMEMX_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "symheap/extensions.h"

#ifdef __cplusplus
}

extern "C++" {
#endif

#include "symheap/extension_generics.h"

#ifdef __cplusplus
}
#endif

#endif
