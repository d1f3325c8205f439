# find_package(symheap) gives the target symheap::symheap. It holds no absolute path.

if(NOT TARGET symheap::symheap)
    get_filename_component(_symheap_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)
    add_library(symheap::symheap SHARED IMPORTED)
    set_target_properties(symheap::symheap PROPERTIES
        IMPORTED_LOCATION "${_symheap_prefix}/lib/libsymheap.so.0"
        IMPORTED_SONAME libsymheap.so.0
        INTERFACE_INCLUDE_DIRECTORIES "${_symheap_prefix}/include")
    add_executable(symheap::oshrun IMPORTED)
    set_target_properties(symheap::oshrun PROPERTIES IMPORTED_LOCATION "${_symheap_prefix}/bin/oshrun")
endif()
