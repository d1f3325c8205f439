cmake_minimum_required(VERSION 3.13)
project(programs C)

add_executable(globals memory.c)

# With oshcc as the compiler, nothing more is needed.
if(CMAKE_PREFIX_PATH)
    find_package(symheap 0.1 REQUIRED)
    target_link_libraries(globals symheap::symheap)

    enable_language(CXX)
    find_package(rocshmem REQUIRED)
    add_executable(rocshmem rocshmem.cpp)
    target_link_libraries(rocshmem roc::rocshmem)
endif()
