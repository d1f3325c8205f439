# For projects written for rocSHMEM: find_package(rocshmem) gives the target roc::rocshmem.

include("${CMAKE_CURRENT_LIST_DIR}/../symheap/symheap-config.cmake")
if(NOT TARGET roc::rocshmem)
    add_library(roc::rocshmem INTERFACE IMPORTED)
    target_link_libraries(roc::rocshmem INTERFACE symheap::symheap)
    # rocSHMEM brings MPI with it, and its programs count on that.
    if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/../../libarmci.so")
        find_package(MPI QUIET)
        if(TARGET MPI::MPI_CXX)
            target_link_libraries(roc::rocshmem INTERFACE MPI::MPI_CXX)
        endif()
    endif()
endif()
