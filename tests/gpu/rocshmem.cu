// rocSHMEM's tiles, registered buffers, peer pointers and modules, on the pinned or the device heap.
// It loads the code of rocshmem_module.cu from the file named like itself, with `.module` added.
// With an argument it makes the mistake of that name.

#include <hip/hip_runtime_api.h>
#include <rocshmem/rocshmem.hpp>
#include <rocshmem/rocshmem_device.hpp>
#include <vector>

using namespace rocshmem;

static int me, n, next, previous, passed;

#define CHECK(condition) \
    ((condition) ? (void)passed++ : (fprintf(stderr, "PE %d: line %d: not so: %s\n", me, __LINE__, #condition), rocshmem_global_exit(1)))
#define HIP(call) CHECK((call) == hipSuccess)

template <class T> static std::vector<T> download(const T *from, size_t count)
{
    std::vector<T> values(count);
    HIP(hipDeviceSynchronize());
    HIP(hipMemcpy(values.data(), from, count * sizeof(T), hipMemcpyDefault));
    return values;
}

template <class T> static void upload(T *to, const std::vector<T> &values)
{
    HIP(hipMemcpy(to, values.data(), values.size() * sizeof(T), hipMemcpyDefault));
    HIP(hipDeviceSynchronize());
}

template <class T> struct Tensor {
    using element_type = T;
    static constexpr int ndim = 3;
    T *data;
    int strides[3];

    __host__ __device__ T *data_handle() const { return data; }
    __host__ __device__ int stride(int dim) const { return strides[dim]; }
    size_t index(int x, int y, int z) const { return x * strides[0] + y * strides[1] + z * strides[2]; }
};

struct Point {
    int at[3];
    __host__ __device__ int get(int dim) const { return at[dim]; }
};

enum Routine { PUT, GET, ALLGATHER, BROADCAST, SUM, MIN, MAX, ROUTINES };
enum Callers { THREAD, WAVE, WORKGROUP, CALLERS };

// The workgroup calls the forms with a context, and the others those without.
template <class T>
__global__ void tile(int routine, int callers, rocshmem_team_t team, Tensor<T> to, Tensor<T> from, Point start,
                     Point end, int pe, int *status)
{
    __shared__ rocshmem_ctx_t ctx;
    rocshmem_wg_team_create_ctx(team, 0, &ctx);
#define CALL(name, ...)                                                          \
    callers == THREAD ? rocshmem_tile_##name(__VA_ARGS__, 0)                     \
    : callers == WAVE ? rocshmem_tile_##name##_wave(__VA_ARGS__, 0)              \
                      : rocshmem_ctx_tile_##name##_wg(ctx, __VA_ARGS__, 0)
    int result = -1;
    if (routine == PUT) result = CALL(put, to, from, start, end, pe);
    if (routine == GET) result = CALL(get, to, from, start, end, pe);
    if (routine == ALLGATHER) result = CALL(allgather, team, to, from, start, end);
    if (routine == BROADCAST) result = CALL(broadcast, team, to, from, start, end, pe);
    if (routine == SUM) result = CALL(sum_reduce, team, to, from, start, end, pe);
    if (routine == MIN) result = CALL(min_reduce, team, to, from, start, end, pe);
    if (routine == MAX) result = CALL(max_reduce, team, to, from, start, end, pe);
    *status = result + rocshmem_ctx_tile_collective_wait(ctx, team, 0);
    rocshmem_wg_ctx_destroy(&ctx);
}

// Element `index` of world PE `pe`'s source. Which PE has the largest changes with the index.
static int sample(int pe, size_t index) { return int((index * 7 + pe * 11) % 29) - 9; }

// `team` has the PEs in reverse. A tile is 2 x 3 x `width` elements, in tensors of 16 x 5 x 600.
template <class T> static void check_tiles(rocshmem_team_t team, int width, bool transposes, int *status)
{
    const size_t count = 16 * 5 * 600;
    T *memory = static_cast<T *>(rocshmem_malloc(2 * count * sizeof(T)));
    const Tensor<T> from = {memory, {3000, 600, 1}};
    const Tensor<T> to = transposes ? Tensor<T>{memory + count, {1, 16, 80}} : Tensor<T>{memory + count, {2990, 590, 1}};
    const Point start = {{1, 2, 3}}, end = {{3, 5, 3 + width}};
    const int rank = n - 1 - me, root = n / 2;
    std::vector<T> source(count);
    for (size_t index = 0; index < count; index++) source[index] = T(sample(me, index));
    upload(from.data, source);

    for (int routine = 0; routine < ROUTINES; routine++) {
        for (int callers = 0; callers < CALLERS; callers++) {
            std::vector<T> expected(count, T(99));
            upload(to.data, expected);
            rocshmem_barrier_all();
            const int pe = routine > GET ? root : callers == WORKGROUP ? n - 1 - next : next;
            const int threads = callers == THREAD ? 1 : callers == WAVE ? 32 : 96;
            tile<<<1, threads>>>(routine, callers, team, to, from, start, end, pe, status);
            CHECK(download(status, 1)[0] == ROCSHMEM_SUCCESS);
            rocshmem_barrier_all();

            for (int element = 0; element < 6 * width; element++) {
                const int x = 1 + element % 2, y = 2 + element / 2 % 3, z = 3 + element / 6;
                const size_t index = from.index(x, y, z);
                T &result = expected[to.index(x, y, z)];
                if (routine <= GET) result = T(sample(routine == PUT ? previous : next, index));
                if (routine == BROADCAST && rank != root) result = T(sample(n - 1 - root, index));
                for (int member = 0; member < n; member++) {
                    const T value = T(sample(n - 1 - member, index));
                    if (routine == ALLGATHER) expected[to.index(x + 2 * member, y, z)] = value;
                    if (routine < SUM || rank != root) continue;
                    const bool replaces = member == 0 || (routine == MIN ? value < result : routine == MAX && value > result);
                    result = replaces ? value : routine == SUM ? T(result + value) : result;
                }
            }
            if (download(to.data, count) != expected) fprintf(stderr, "routine %d, callers %d\n", routine, callers);
            CHECK(download(to.data, count) == expected);
        }
    }

    // An empty tile is legal, and one that ends before it starts is an error. Neither writes anything.
    const std::vector<T> before = download(to.data, count);
    tile<<<1, 1>>>(GET, THREAD, team, to, from, start, Point{{3, 2, 9}}, next, status);
    CHECK(download(status, 1)[0] == ROCSHMEM_SUCCESS);
    tile<<<1, 1>>>(GET, THREAD, team, to, from, start, Point{{3, 1, 9}}, next, status);
    CHECK(download(status, 1)[0] == ROCSHMEM_ERROR && download(to.data, count) == before);
    rocshmem_free(memory);
}

__global__ void store(int *to, int value) { *to = value; }

__global__ void get_through(void *device_ctx, int *to, const int *word, int pe)
{
    rocshmem_barrier_wg();
    if (threadIdx.x < warpSize) rocshmem_barrier_wave();
    if (threadIdx.x != 0) return;
    rocshmem_barrier();
    rocshmem_ctx_int_get(static_cast<rocshmem_ctx_t>(device_ctx), to, word, 1, pe);
}

// A kernel stores through the host's pointer to a peer, and another reads that into a registered buffer.
static void check_pointers_and_buffers(int *word)
{
    std::vector<int> own(3000);
    int *theirs = static_cast<int *>(rocshmem_ptr(word, next)), *on_device;
    CHECK(theirs != nullptr && rocshmem_ptr(word, n) == nullptr && rocshmem_ptr(own.data(), next) == nullptr);
    CHECK(rocshmem_buffer_register(own.data(), own.size() * sizeof(int)) == ROCSHMEM_SUCCESS);
    store<<<1, 1>>>(theirs, 7 + me);
    get_through<<<1, 128>>>(rocshmem_get_device_ctx(), &own[2999], word, next);
    HIP(hipDeviceSynchronize());
    CHECK(own[2999] == 7 + me && download(word, 1)[0] == 7 + previous);
    CHECK(rocshmem_buffer_unregister(own.data()) == ROCSHMEM_SUCCESS);

    // The buffer is no longer pinned, and device memory needs no pinning.
    HIP(hipHostRegister(own.data(), own.size() * sizeof(int), 0));
    HIP(hipHostUnregister(own.data()));
    HIP(hipMalloc(&on_device, 64));
    CHECK(rocshmem_buffer_register(on_device, 64) == ROCSHMEM_SUCCESS);
    rocshmem_buffer_unregister_all();
    HIP(hipFree(on_device));
    rocshmem_barrier_all();
}

static void run_and_unload(hipModule_t module, int *word)
{
    hipFunction_t kernel;
    void *arguments[] = {&word};
    upload(word, {0});
    rocshmem_barrier_all();
    HIP(hipModuleGetFunction(&kernel, module, "tell_next"));
    HIP(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    HIP(hipDeviceSynchronize());
    HIP(hipModuleUnload(module));
    rocshmem_barrier_all();
    CHECK(download(word, 1)[0] == 100 + previous);
}

static void check_module_in_graph(const char *file, int *word)
{
    hipModule_t module;
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t replay;
    HIP(hipModuleLoad(&module, file));
    HIP(hipStreamCreate(&stream));
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    CHECK(rocshmem_hipmodule_init(module, stream) == ROCSHMEM_SUCCESS);
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    HIP(hipGraphLaunch(replay, stream));
    run_and_unload(module, word);
}

__global__ void send_too_much(int *words)
{
    const size_t none[8] = {}, one[8] = {1};
    rocshmem_int_alltoallv_wg(ROCSHMEM_TEAM_WORLD, words, none, none, words, one, none);
}

int main(int, char **argv)
{
    const std::string file = std::string(argv[0]) + ".module", mistake = argv[1] ? argv[1] : "";
    me = rocshmem_my_pe(), n = rocshmem_n_pes(), next = (me + 1) % n, previous = (me + n - 1) % n;
    HIP(hipSetDevice(0));
    rocshmem_init();
    CHECK(n == rocshmem_n_pes() && n <= 7);
    const bool is_one_node = rocshmem_team_n_pes(ROCSHMEM_TEAM_SHARED) == n;
    CHECK(rocshmem_query_backend_type() == (is_one_node ? BackendType::IPC_BACKEND : BackendType::RO_BACKEND));

    // This module is told of the job before the first allocation.
    hipModule_t module;
    HIP(hipModuleLoad(&module, file.c_str()));
    CHECK(rocshmem_hipmodule_init(module) == ROCSHMEM_SUCCESS);
    int *word = static_cast<int *>(rocshmem_malloc(sizeof(int)));
    if (!mistake.empty()) {
        const Tensor<int> huge = {word, {1 << 30, 1, 1}};
        if (mistake == "alltoallv") send_too_much<<<1, 32>>>(word);
        if (mistake == "tile") tile<<<1, 1>>>(PUT, THREAD, ROCSHMEM_TEAM_WORLD, huge, huge, Point{}, Point{{2, 1, 1}}, 0, word);
        if (mistake == "mismatch")
            tile<<<1, 1>>>(me == 0 ? SUM : MAX, THREAD, ROCSHMEM_TEAM_WORLD, huge, huge, Point{}, Point{{1, 1, 1}}, 0, word);
        return hipDeviceSynchronize() != hipSuccess;
    }
    run_and_unload(module, word);
    check_module_in_graph(file.c_str(), word);
    if (is_one_node) check_pointers_and_buffers(word);

    rocshmem_team_t reversed;
    rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, n - 1, -1, n, nullptr, 0, &reversed);
    check_tiles<float>(reversed, 500, false, word);
    check_tiles<float>(reversed, 5, true, word);
    check_tiles<short>(reversed, 9, false, word);

    if (me == 0) printf("%d passed\n", passed);
    rocshmem_finalize();
}
