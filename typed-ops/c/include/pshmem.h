/* The profiling interface: each routine of shmem.h under a second name, which begins with p. */

#ifndef SYMHEAP_PSHMEM_H
#define SYMHEAP_PSHMEM_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "symheap/profiling.h"

#ifdef __cplusplus
}
#endif

#endif
