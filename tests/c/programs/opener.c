/* Opens the library at run time, as an interpreter does. Its own variables then stay private. */

#include <dlfcn.h>

static int variable;

int main(int argc, char **argv)
{
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    void (*init)(void), (*finalize)(void), *(*allocate)(unsigned long);
    int (*is_symmetric)(const void *, int);
    if (!library) return 2;
    *(void **)&init = dlsym(library, "shmem_init");
    *(void **)&finalize = dlsym(library, "shmem_finalize");
    *(void **)&allocate = dlsym(library, "shmem_malloc");
    *(void **)&is_symmetric = dlsym(library, "shmem_addr_accessible");
    init();
    int is_right = is_symmetric(allocate(8), 1) && !is_symmetric(&variable, 1);
    finalize();
    return !is_right;
}
