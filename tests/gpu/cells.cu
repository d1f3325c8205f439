// The C matrix's own checks, on rocSHMEM's functions in kernels and on the routines for streams.
// The host reads the heap, so this needs the one that rocSHMEM chooses by itself.

#include <ctime>
#include <rocshmem/rocshmem.hpp>
using namespace rocshmem;

#include "../c/matrix/model.h"

#include "../c/matrix/collectives.h"
#include "../c/matrix/one_sided.h"

// What a cell passes on the stack or in a static, where a GPU can reach it.
struct Reachable {
    struct arguments a;
    uint64_t flag;
    size_t indices[4];
    int status[4];
};
static Reachable *reachable;
static hipStream_t stream;

template <class Call> static void on_gpu(struct arguments *a, Call call)
{
    bool signals = cell->check == check_put_signal, watches = cell->check == check_watch;
    reachable->a = *a;
    reachable->a.sig_addr = &reachable->flag;
    if (signals) shmem_uint64_p(&reachable->flag, shmem_uint64_g(&flag, right()), right());
    if (watches) {
        reachable->a.indices = reachable->indices, reachable->a.status = reachable->status;
        memcpy(reachable->status, a->status, sizeof reachable->status);
    }
    call(&reachable->a);
    hipError_t error;
    for (time_t limit = time(nullptr) + 20; (error = hipStreamQuery(stream)) == hipErrorNotReady && time(nullptr) < limit;) {}
    expect(error == hipSuccess, hipGetErrorString(error));
    if (error != hipSuccess) rocshmem_global_exit(1);
    a->returned = reachable->a.returned;
    if (signals) shmem_uint64_p(&flag, shmem_uint64_g(&reachable->flag, right()), right());
    if (watches) memcpy(a->indices, reachable->indices, sizeof reachable->indices);
}

// A stream compares upwards cyclically, so its signal must be less than 2^63 ahead.
static bool is_too_far_ahead(const struct arguments *a)
{
    bool is_upwards = a->cmp == SHMEM_CMP_GT || a->cmp == SHMEM_CMP_GE;
    return cell->check == check_watch_one && is_upwards && *static_cast<int64_t *>(a->ivar) < 0;
}

// Each cell on a stream runs twice, the second time from a graph.
static bool was_on_stream, replays;

template <class Call> static void enqueue_or_replay(Call call)
{
    was_on_stream = true;
    if (!replays) return call();
    hipGraph_t graph;
    hipGraphExec_t made;
    hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
    call();
    expect(hipStreamEndCapture(stream, &graph) == hipSuccess && hipGraphInstantiateWithFlags(&made, graph, 0) == hipSuccess &&
               hipGraphLaunch(made, stream) == hipSuccess,
           "the graph fails");
    hipGraphDestroy(graph), hipGraphExecDestroy(made);
}

// A kernel makes a context of its own. A wave has at least 32 threads.
#define IN_KERNEL rocshmem_wg_team_create_ctx(a->team, 0, &a->ctx)
#define LAUNCH(kernel) \
    on_gpu(a, [=](struct arguments *there) { kernel<<<1, ::cell->flags & BY_GROUP ? 32 : 1, 0, stream>>>(cell, there); })
#define ENQUEUE(enqueue) \
    if (!is_too_far_ahead(a)) on_gpu(a, [=](struct arguments *there) { enqueue_or_replay([=] { enqueue(cell, there); }); })

#include "gpu_cells.hpp"

int main()
{
    size_t cells = 0;
    rocshmem_init();
    if (hipStreamCreateWithFlags(&stream, hipStreamNonBlocking) != hipSuccess) return 2;
    me = rocshmem_my_pe(), n_pes = rocshmem_n_pes(), a.stream = stream;
    first = (char *)rocshmem_calloc(5 * ROOM, WIDEST);
    second = first + ROOM * WIDEST, theirs = second + ROOM * WIDEST;
    mine = theirs + ROOM * WIDEST, operands = mine + ROOM * WIDEST;
    reachable = (Reachable *)rocshmem_calloc(1, sizeof *reachable);
    rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, n_pes - 1, -1, n_pes, nullptr, 0, &a.team);
    rocshmem_team_create_ctx(a.team, 0, &a.ctx);

    for (type = types; type < types + sizeof types / sizeof *types; type++)
        for (cell = type->cells; cell < type->cells + type->count; cell++, cells++) {
            was_on_stream = replays = false;
            cell->check();
            if ((replays = was_on_stream)) cell->check(), cells++;
        }

    if (me == 0 && failures == 0) printf("%zu passed\n", cells);
    rocshmem_finalize();
    return failures != 0;
}
