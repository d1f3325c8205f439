// The untyped part of rocSHMEM, partly under its older names.

#include <roc_shmem/roc_shmem.hpp>

#include "scenario.h"

using namespace rocshmem;

int main(int argc, char **argv)
{
    int provided = 0, rank = roc_shmem_my_pe();
    SCENARIO(plain) {
        roc_shmem_init_thread(ROC_SHMEM_THREAD_SINGLE, &provided);
        CHECK(provided == ROCSHMEM_THREAD_MULTIPLE);
    }
    SCENARIO(unique_id) {
        rocshmem_uniqueid_t id;
        rocshmem_init_attr_t attributes;
        CHECK(!rocshmem_get_uniqueid(&id) && !rocshmem_set_attr_uniqueid_args(rank, atoi(argv[2]), &id, &attributes));
        CHECK(rocshmem_init_attr(ROCSHMEM_INIT_WITH_UNIQUEID, &attributes) == ROCSHMEM_SUCCESS);
    }
    SCENARIO(communicator) shmemx_init_comm(&rank);
    locate();
    CHECK(rank == me && rocshmem::roc_shmem_n_pes() == n);

    roc_shmem_ctx_t ctx;
    roc_shmem_team_t team;
    auto *words = static_cast<long *>(rocshmem_calloc(2, sizeof(long)));
    CHECK(!roc_shmem_ctx_create(ROC_SHMEM_CTX_SERIALIZED, &ctx) && ctx != ROCSHMEM_CTX_DEFAULT);
    roc_shmem_ctx_long_p(ctx, words, me + 1, right);
    roc_shmem_ctx_quiet(ctx);
    roc_shmem_ctx_destroy(ctx);
    roc_shmem_long_wait_until_all_vector(words, 1, nullptr, ROC_SHMEM_CMP_NE, 0);
    CHECK(words[0] == left + 1);

    CHECK(!roc_shmem_team_split_strided(ROC_SHMEM_TEAM_WORLD, 1, 1, n - 1, nullptr, 0, &team));
    CHECK((team == ROC_SHMEM_TEAM_INVALID) == (me == 0) && roc_shmem_team_my_pe(team) == me - 1);
    if (me > 0) rocshmem_barrier(team);
    roc_shmem_team_destroy(team);
    roc_shmem_free(words);
    roc_shmem_finalize();
    return !scenarios_found;
}
