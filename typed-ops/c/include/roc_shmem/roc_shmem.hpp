// rocSHMEM under the names that it had before its version 2.

#ifndef SYMHEAP_ROC_SHMEM_HPP
#define SYMHEAP_ROC_SHMEM_HPP

#include "../rocshmem/rocshmem.hpp"

// A #define of each ROCSHMEM_ and rocshmem_ name as ROC_SHMEM_ or roc_shmem_.
#include "../symheap/roc_shmem.hpp"

#endif
