//! The routines that no element type has a part in.

use super::Routine;

/// Each prototype, with its body.
const ROUTINES: &[(&str, &str)] = &[
    ("void shmem_init(void)", "setup::init(CALL)"),
    ("int shmem_init_thread(int requested, int *provided)", "setup::init_thread(provided, CALL)"),
    ("void shmem_finalize(void)", "setup::finalize(CALL)"),
    ("void shmem_global_exit(int status)", "setup::global_exit(status, CALL)"),
    ("int shmem_my_pe(void)", "setup::my_pe(CALL)"),
    ("int shmem_n_pes(void)", "setup::n_pes(CALL)"),
    (
        "void shmem_query_initialized(int *initialized)",
        "setup::query_initialized(initialized, CALL)",
    ),
    ("void shmem_query_thread(int *provided)", "setup::query_thread(provided, CALL)"),
    ("void shmem_info_get_version(int *major, int *minor)", "setup::version(major, minor, CALL)"),
    ("void shmem_info_get_name(char *name)", "setup::name(name, CALL)"),
    ("void shmemx_init_comm(const void *communicator)", "setup::init_on(communicator, CALL)"),
    ("int shmemx_open_gpu(void)", "stream::open_gpu(CALL)"),
    ("void shmemx_quiet_on_stream(void *stream)", "_ = CALL.on(stream).stream()"),
    (
        "void shmemx_barrier_on_stream(shmem_team_t team, void *stream)",
        "stream::barrier(team, &CALL.on(stream))",
    ),
    ("int shmemx_rank(void)", "setup::rank()"),
    ("void *shmem_malloc(size_t size)", "memory::malloc(size, CALL)"),
    ("void *shmem_malloc_with_hints(size_t size, long hints)", "memory::malloc(size, CALL)"),
    ("void *shmem_calloc(size_t count, size_t size)", "memory::calloc(count, size, CALL)"),
    ("void *shmem_align(size_t alignment, size_t size)", "memory::align(alignment, size, CALL)"),
    ("void *shmem_realloc(void *ptr, size_t size)", "memory::realloc(ptr, size, CALL)"),
    ("void shmem_free(void *ptr)", "memory::free(ptr, CALL)"),
    (
        "void *shmem_ptr(const void *dest, int pe)",
        "memory::pointer(TeamHandle::WORLD, dest, pe, CALL)",
    ),
    (
        "void *shmem_team_ptr(shmem_team_t team, const void *dest, int pe)",
        "memory::pointer(team, dest, pe, CALL)",
    ),
    ("int shmem_pe_accessible(int pe)", "memory::is_pe_accessible(pe, CALL)"),
    (
        "int shmem_addr_accessible(const void *addr, int pe)",
        "memory::is_accessible(addr, pe, CALL)",
    ),
    ("int shmem_team_my_pe(shmem_team_t team)", "team::my_pe(team, CALL)"),
    ("int shmem_team_n_pes(shmem_team_t team)", "team::n_pes(team, CALL)"),
    (
        "int shmem_team_translate_pe(shmem_team_t src_team, int src_pe, shmem_team_t dest_team)",
        "team::translate_pe(src_team, src_pe, dest_team, CALL)",
    ),
    (
        "int shmem_team_get_config(shmem_team_t team, long config_mask, shmem_team_config_t *config)",
        "team::get_config(team, config_mask, config, CALL)",
    ),
    (
        "int shmem_team_split_strided(shmem_team_t parent_team, int start, int stride, int size, \
         const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)",
        "team::split_strided(parent_team, start, stride, size, team::Child(config, config_mask, new_team), CALL)",
    ),
    (
        "int shmem_team_split_2d(shmem_team_t parent_team, int xrange, \
         const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team, \
         const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)",
        "team::split_2d(parent_team, xrange, team::Child(xaxis_config, xaxis_mask, xaxis_team), \
         team::Child(yaxis_config, yaxis_mask, yaxis_team), CALL)",
    ),
    (
        "int shmemx_team_split(shmem_team_t parent_team, int color, int key, shmem_team_t *new_team)",
        "team::split_by_color(parent_team, color, key, new_team, CALL)",
    ),
    (
        "shmem_team_t shmemx_active_set(int PE_start, int logPE_stride, int PE_size)",
        "active_set::team(PE_start, logPE_stride, PE_size, CALL)",
    ),
    ("void shmem_team_destroy(shmem_team_t team)", "team::destroy(team, CALL)"),
    (
        "int shmem_ctx_create(long options, shmem_ctx_t *ctx)",
        "context::create(TeamHandle::WORLD, ctx, CALL)",
    ),
    (
        "int shmem_team_create_ctx(shmem_team_t team, long options, shmem_ctx_t *ctx)",
        "context::create(team, ctx, CALL)",
    ),
    ("void shmem_ctx_destroy(shmem_ctx_t ctx)", "context::destroy(ctx, CALL)"),
    (
        "int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team)",
        "context::get_team(ctx, team, CALL)",
    ),
    ("void shmem_barrier_all(void)", "collective::barrier(TeamHandle::WORLD, CALL)"),
    ("void shmem_sync_all(void)", "collective::sync(TeamHandle::WORLD, CALL)"),
    ("int shmem_team_sync(shmem_team_t team)", "collective::sync(team, CALL)"),
    ("void shmemx_team_barrier(shmem_team_t team)", "collective::barrier(team, CALL)"),
    (
        "void shmem_barrier(int PE_start, int logPE_stride, int PE_size, long *pSync)",
        "collective::barrier(active_set::team(PE_start, logPE_stride, PE_size, CALL), CALL)",
    ),
    (
        "void shmem_sync(int PE_start, int logPE_stride, int PE_size, long *pSync)",
        "collective::sync(active_set::team(PE_start, logPE_stride, PE_size, CALL), CALL)",
    ),
    ("void shmem_set_lock(long *lock)", "lock::set(lock, CALL)"),
    ("int shmem_test_lock(long *lock)", "lock::test(lock, CALL)"),
    ("void shmem_clear_lock(long *lock)", "lock::clear(lock, CALL)"),
    ("void start_pes(int npes)", "setup::start_pes(CALL)"),
    ("int _my_pe(void)", "setup::my_pe(CALL)"),
    ("int _num_pes(void)", "setup::n_pes(CALL)"),
    ("void *shmalloc(size_t size)", "memory::malloc(size, CALL)"),
    ("void *shmemalign(size_t alignment, size_t size)", "memory::align(alignment, size, CALL)"),
    ("void *shrealloc(void *ptr, size_t size)", "memory::realloc(ptr, size, CALL)"),
    ("void shfree(void *ptr)", "memory::free(ptr, CALL)"),
    (
        "void shmem_wait(long *ivar, long cmp_value)",
        "wait::until(ivar, wait::UNEQUAL, cmp_value, CALL)",
    ),
    (
        "void shmem_wait_until(long *ivar, int cmp, long cmp_value)",
        "wait::until(ivar, cmp, cmp_value, CALL)",
    ),
    (
        "long shmem_swap(long *dest, long value, int pe)",
        "atomic::fetch::<_, op::Swap>(dest, 0, value, pe, CTX, CALL)",
    ),
];

/// These come with and without a context.
const ORDERING: &[(&str, &str)] = &[
    ("void shmem_fence(void)", "context::fence(CTX, CALL)"),
    ("void shmem_quiet(void)", "context::quiet(CTX, CALL)"),
    (
        "void shmem_pe_quiet(const int *target_pes, size_t npes)",
        "context::quiet_pes(target_pes, npes, CTX, CALL)",
    ),
];

/// Hints, and calls for caches that are coherent anyway. The standard lets them do nothing.
const HINTS: &[&str] = &[
    "void shmem_ctx_session_start(shmem_ctx_t ctx, long options, const shmem_ctx_session_config_t *config, long config_mask)",
    "void shmem_ctx_session_stop(shmem_ctx_t ctx)",
    "void shmem_pcontrol(int level, ...)",
    "void shmem_set_cache_inv(void)",
    "void shmem_set_cache_line_inv(void *dest)",
    "void shmem_clear_cache_inv(void)",
    "void shmem_clear_cache_line_inv(void *dest)",
    "void shmem_udcflush(void)",
    "void shmem_udcflush_line(void *dest)",
];

pub(super) fn routines<'a>() -> impl Iterator<Item = Routine<'a>> {
    let routine = |&(prototype, body): &(&str, &str)| Routine::new(prototype, body);
    let ordering = ORDERING.iter().map(routine).flat_map(|plain| [plain.on_context(), plain]);
    let hints = HINTS.iter().map(|prototype| Routine::new(prototype, "()"));
    ROUTINES.iter().map(routine).chain(ordering).chain(hints)
}
