/* A test program is a list of scenarios, of which its first argument picks one. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), exit(9)))

#define SCENARIO(name) if (argc > 1 && strcmp(argv[1], #name) == 0 && ++scenarios_found)

static int scenarios_found, me, n, left, right;

static inline void locate(void)
{
    me = shmem_my_pe(), n = shmem_n_pes();
    left = (me + n - 1) % n, right = (me + 1) % n;
}
