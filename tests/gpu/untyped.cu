// rocSHMEM's untyped functions in kernels and on streams, and a kernel's mistakes. With no argument
// it checks the first; an argument names a mistake to make.

#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

// Each barrier must show the neighbour's latest word. Two words take turns, since the neighbour
// may already be writing the next.
#define MEETS(callers, barrier)                                            \
    if (++round, threadIdx.x == 0) rocshmem_int_p(words + round % 2, round, next); \
    if (threadIdx.x < callers) barrier;                                    \
    if (threadIdx.x == 0) *wrong += rocshmem_int_g(words + round % 2, rocshmem_my_pe()) != round; \
    __syncthreads()

__global__ void meet(int *words, int *wrong, rocshmem_team_t reversed)
{
    __shared__ rocshmem_ctx_t ctx;
    int round = 0, me = rocshmem_my_pe(), n = rocshmem_n_pes(), next = (me + 1) % n;
    rocshmem_wg_team_create_ctx(reversed, 0, &ctx);
    MEETS(1, rocshmem_barrier_all());
    MEETS(1, rocshmem_team_sync(rocshmem_team_n_pes(ROCSHMEM_TEAM_SHARED) == n ? ROCSHMEM_TEAM_SHARED : reversed));
    MEETS(1, rocshmem_ctx_barrier(ctx, reversed));
    MEETS(warpSize, rocshmem_sync_all_wave());
    MEETS(warpSize, rocshmem_ctx_barrier_wave(ctx, ROCSHMEM_TEAM_WORLD));
    MEETS(blockDim.x, rocshmem_barrier_all_wg());
    MEETS(blockDim.x, rocshmem_ctx_wg_barrier_all(ROCSHMEM_CTX_DEFAULT));
    MEETS(blockDim.x, rocshmem_wg_team_sync(reversed));
    if (threadIdx.x != 0) return;
    rocshmem_fence();
    rocshmem_ctx_quiet(ctx);
    *wrong += rocshmem_ctx_my_pe(ctx) != n - 1 - me || rocshmem_ctx_n_pes(ctx) != n;
    *wrong += rocshmem_team_my_pe(reversed) != n - 1 - me || rocshmem_team_n_pes(ROCSHMEM_TEAM_INVALID) != -1;
    *wrong += rocshmem_team_translate_pe(reversed, 0, ROCSHMEM_TEAM_WORLD) != n - 1;
    if (void *theirs = rocshmem_ptr(words + 2, next)) *wrong += *static_cast<int *>(theirs) != next;
}

// Each member of the node tells the next its number in the world.
__global__ void within_node(int *words, int *wrong)
{
    rocshmem_ctx_t ctx;
    rocshmem_wg_team_create_ctx(ROCSHMEM_TEAM_SHARED, 0, &ctx);
    int me = rocshmem_ctx_my_pe(ctx), n = rocshmem_ctx_n_pes(ctx), reachable = 0;
    rocshmem_ctx_int_p(ctx, words, rocshmem_my_pe(), (me + 1) % n);
    rocshmem_barrier(ROCSHMEM_TEAM_SHARED);
    *wrong += *words != rocshmem_team_translate_pe(ROCSHMEM_TEAM_SHARED, (me + n - 1) % n, ROCSHMEM_TEAM_WORLD);
    for (int pe = 0; pe < rocshmem_n_pes(); pe++) reachable += rocshmem_ptr(words, pe) != nullptr;
    *wrong += reachable != n;
}

// As bits, these numbers would compare the other way round.
__global__ void wait_on_reals(float *narrow, double *wide, int *wrong)
{
    int next = (rocshmem_my_pe() + 1) % rocshmem_n_pes();
    size_t indices[2];
    rocshmem_double_p(wide + 1, -3, next);
    rocshmem_float_p(narrow, -3, next);
    rocshmem_float_wait_until(narrow, ROCSHMEM_CMP_LT, -2);
    *wrong += rocshmem_float_test(narrow, ROCSHMEM_CMP_GT, -2);
    *wrong += rocshmem_double_wait_until_any(wide, 2, nullptr, ROCSHMEM_CMP_LT, -2) != 1;
    rocshmem_double_wait_until_all(wide, 2, nullptr, ROCSHMEM_CMP_LE, -0.0);
    *wrong += rocshmem_double_wait_until_some_vector(wide, 2, indices, nullptr, ROCSHMEM_CMP_GT, -2) != 1 || indices[0] != 0;
}

__global__ void err(char mistake, int *words, rocshmem_ctx_t of_host, rocshmem_team_t destroyed)
{
    if (mistake == 'c') rocshmem_ctx_int_p(of_host, words, 1, 0);
    if (mistake == 't') rocshmem_barrier(destroyed);
    if (mistake == 'w') rocshmem_int_wait_until(words, 17, 0);
    if (mistake == 's') rocshmem_int_put_signal(words, words, 1, reinterpret_cast<uint64_t *>(words), 1, 9, 0);
    if (mistake == 'm') rocshmem_short_p(reinterpret_cast<short *>(reinterpret_cast<char *>(words) + 1), 1, 0);
    if (mistake == 'p') rocshmem_int_p(words, 1, rocshmem_n_pes() - 1 - rocshmem_my_pe());
}

int main(int argc, char **argv)
{
    rocshmem_init();
    int me = rocshmem_my_pe(), n = rocshmem_n_pes(), *wrong, *own, found[2] = {};
    int *words = static_cast<int *>(rocshmem_calloc(4, sizeof(int)));
    rocshmem_team_t reversed;
    rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, n - 1, -1, n, nullptr, 0, &reversed);
    if (argc > 1) {
        rocshmem_ctx_t ctx;
        rocshmem_ctx_create(0, &ctx);
        rocshmem_team_destroy(reversed);
        err<<<1, 1>>>(argv[1][0], words, ctx, reversed);
        return hipDeviceSynchronize() != hipSuccess;
    }
    if (hipHostMalloc(&wrong, sizeof(int)) != hipSuccess || hipMalloc(&own, sizeof(int)) != hipSuccess) return 2;
    *wrong = 0;
    within_node<<<1, 1>>>(words + 3, wrong);
    rocshmem_barrier_on_stream(ROCSHMEM_TEAM_SHARED, nullptr);
    if (hipDeviceSynchronize() != hipSuccess) return 2;
    double *reals = static_cast<double *>(rocshmem_calloc(3, sizeof(double)));
    wait_on_reals<<<1, 1>>>(reinterpret_cast<float *>(reals + 2), reals, wrong);
    rocshmem_int_p(words + 2, me, me);
    rocshmem_barrier_all();

    // On the default stream, with the program's own device memory as the local side.
    meet<<<1, 128>>>(words, wrong, reversed);
    rocshmem_sync_all_on_stream(nullptr);
    rocshmem_getmem_on_stream(own, words + 2, sizeof(int), (me + 1) % n, nullptr);
    rocshmem_quiet_on_stream(nullptr);
    rocshmem_barrier_on_stream(reversed, nullptr);
    if (hipDeviceSynchronize() != hipSuccess) return 2;
    rocshmem_int_put(words + 3, own, 1, me);
    rocshmem_quiet();
    rocshmem_int_get(found, words + 2, 2, me);

    bool is_right = *wrong == 0 && found[1] == (me + 1) % n;
    if (!is_right) fprintf(stderr, "PE %d: %d checks failed in the kernel, and it fetched %d\n", me, *wrong, found[1]);
    rocshmem_finalize();
    return !is_right;
}
