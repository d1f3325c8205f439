/* Every form of put, get and accumulate against a plain loop, on seeded random shapes. */
#include <complex.h>

#include "check.h"

enum { BYTES = 1 << 16, MOST_LEVELS = 7, MOST_SEGMENTS = 128, ROUNDS = 360 };
enum action { PUT, GET, ACC };
enum form { RUN, STRIDED, VECTOR };

static const int sizes[] = {sizeof(int), sizeof(long), 4, 8, 8, 16};
static void *all[MOST_RANKS];

/* Each side as it should be; and the local side as it is. */
static char *remote, *local, *actual;

struct shape {
    int type, levels, counts[MOST_LEVELS + 1], remote[MOST_LEVELS], local[MOST_LEVELS];
    int segments, remote_at[MOST_SEGMENTS], local_at[MOST_SEGMENTS];
};

#define BY_TYPE(type, DO)                           \
    switch (type) {                                 \
    case ARMCI_ACC_INT: DO(int); break;             \
    case ARMCI_ACC_LNG: DO(long); break;            \
    case ARMCI_ACC_FLT: DO(float); break;           \
    case ARMCI_ACC_DBL: DO(double); break;          \
    case ARMCI_ACC_CPL: DO(float complex); break;   \
    default: DO(double complex);                    \
    }

static void fill(int type, void *buffer, int bytes) {
#define FILL(T) \
    for (size_t i = 0; i < bytes / sizeof(T); i++) ((T *)buffer)[i] = (T)(rand() % 99 + 1 + (i % 7 + 1) * I)
    BY_TYPE(type, FILL)
}

static void add(int type, void *scale, void *from, void *to, int bytes) {
#define ADD(T) \
    for (size_t i = 0; i < bytes / sizeof(T); i++) ((T *)to)[i] += *(T *)scale * ((T *)from)[i]
    BY_TYPE(type, ADD)
}

/* Strides need not divide each other, and that of a single step is nonsense. */
static struct shape random_shape(int type, int levels) {
    struct shape s = {.type = type, .levels = levels, .segments = 1};
    int size = sizes[type], remote_span, local_span;
    remote_span = local_span = s.counts[0] = size * (1 + rand() % (levels > 3 ? 3 : 40));
    for (int level = 0; level < levels; level++) {
        int count = s.counts[level + 1] = 1 + rand() % (levels > 3 ? 2 : 4);
        s.remote[level] = count == 1 ? -1 : remote_span + size * (rand() % 3);
        s.local[level] = count == 1 ? -1 : local_span + size * (rand() % 3);
        remote_span += (count - 1) * s.remote[level];
        local_span += (count - 1) * s.local[level];
        for (int i = s.segments; i < count * s.segments; i++) {
            s.remote_at[i] = s.remote_at[i - s.segments] + s.remote[level];
            s.local_at[i] = s.local_at[i - s.segments] + s.local[level];
        }
        s.segments *= count;
    }
    CHECK(remote_span <= BYTES && local_span <= BYTES);
    return s;
}

static int issue(enum action action, enum form form, struct shape *s, void *scale, int blocks,
                 armci_hdl_t *h) {
    void *there[MOST_SEGMENTS], *here[MOST_SEGMENTS], *far = all[right];
    int bytes = s->counts[0], half = s->segments / 2, rest = s->segments - half;
    for (int i = 0; i < s->segments; i++) {
        there[i] = (char *)far + s->remote_at[i];
        here[i] = actual + s->local_at[i];
    }
    void **from = action == GET ? there : here, **to = action == GET ? here : there;
    armci_giov_t lists[] = {{from, to, bytes, half}, {from + half, to + half, bytes, rest}};
#define EITHER(name, ...) (blocks ? ARMCI_##name(__VA_ARGS__) : ARMCI_Nb##name(__VA_ARGS__, h))
    switch (3 * form + action) {
    case 0: return EITHER(Put, actual, far, bytes, right);
    case 1: return EITHER(Get, far, actual, bytes, right);
    case 2: return EITHER(Acc, s->type, scale, actual, far, bytes, right);
    case 3: return EITHER(PutS, actual, s->local, far, s->remote, s->counts, s->levels, right);
    case 4: return EITHER(GetS, far, s->remote, actual, s->local, s->counts, s->levels, right);
    case 5:
        return EITHER(AccS, s->type, scale, actual, s->local, far, s->remote, s->counts, s->levels,
                      right);
    case 6: return EITHER(PutV, lists, 2, right);
    case 7: return EITHER(GetV, lists, 2, right);
    default: return EITHER(AccV, s->type, scale, lists, 2, right);
    }
}

static void complete(int way, armci_hdl_t *handle) {
    switch (way % 7) {
    case 0: OK(ARMCI_Wait(handle)); break;
    case 1: while (ARMCI_Test(handle)) {} break;
    case 2: OK(ARMCI_WaitProc(right)); break;
    case 3: OK(ARMCI_WaitAll()); break;
    case 4: ARMCI_Fence(right); break;
    case 5: ARMCI_AllFence(); break;
    default: ARMCI_UNSET_AGGREGATE_HANDLE(handle);
    }
}

static void round_of(int round) {
    enum action action = round % 3;
    enum form form = round / 3 % 3;
    int blocks = round / 9 % 2;
    struct shape s = random_shape(round / 18 % 6, form == RUN ? 0 : rand() % (MOST_LEVELS + 1));
    int bytes = 256 + s.counts[0] + s.remote_at[s.segments - 1] + s.local_at[s.segments - 1];
    double complex scale;
    armci_hdl_t handle;
    CHECK(bytes <= BYTES);
    fill(s.type, &scale, sizeof scale);
    fill(s.type, remote, bytes);
    fill(s.type, local, bytes);
    memcpy(actual, local, bytes);
    for (int i = 0; i < s.segments && action == GET; i++)
        memcpy(local + s.local_at[i], remote + s.remote_at[i], s.counts[0]);

    /* No fence: one rank's operations on a target take effect in order. */
    OK(ARMCI_Put(remote, all[right], bytes, right));
    ARMCI_INIT_HANDLE(&handle);
    if (round % 2) ARMCI_SET_AGGREGATE_HANDLE(&handle);
    OK(issue(action, form, &s, &scale, blocks, &handle));
    if (!blocks) complete(round, &handle);
    CHECK(!memcmp(actual, local, bytes));

    for (int i = 0; i < s.segments; i++) {
        char *there = remote + s.remote_at[i], *here = local + s.local_at[i];
        if (action == PUT) memcpy(there, here, s.counts[0]);
        if (action == ACC) add(s.type, &scale, here, there, s.counts[0]);
    }
    memset(actual, 0, bytes);
    OK(ARMCI_Get(all[right], actual, bytes, right));
    CHECK(!memcmp(actual, remote, bytes));
}

/* Long lists of single elements, aligned or not, in two allocations and with each place twice. */
static void scatters(int type, int skew) {
    enum { PLACES = 40, COUNT = 2 * PLACES };
    void *more[MOST_RANKS], *there[COUNT], *here[COUNT];
    int size = sizes[type];
    double complex scale;
    armci_giov_t to = {here, there, size, PLACES}, from = {there, here, size, COUNT};
    OK(ARMCI_Malloc(more, BYTES));
    fill(type, &scale, sizeof scale);
    fill(type, local, COUNT * size);
    for (int i = 0; i < COUNT; i++) {
        there[i] = (char *)(i % 2 ? all : more)[right] + i * 7 % PLACES * size + skew;
        here[i] = local + i * size;
    }
    OK(ARMCI_PutV(&to, 1, right));
    to.ptr_array_len = COUNT;
    OK(ARMCI_NbAccV(type, &scale, &to, 1, right, NULL));
    memcpy(remote, local, PLACES * size);
    for (int i = 0; i < COUNT; i++) {
        add(type, &scale, here[i], remote + i % PLACES * size, size);
        here[i] = actual + i * size;
    }
    OK(ARMCI_GetV(&from, 1, right));
    CHECK(!memcmp(actual, remote, PLACES * size));
    CHECK(!memcmp(actual + PLACES * size, remote, PLACES * size));
    OK(ARMCI_Free(more[me]));
}

static void nothing_needs_no_pointers(void) {
    int counts[] = {8, 0}, stride = 8, one = 1;
    OK(ARMCI_Put(NULL, NULL, 0, right) + ARMCI_Get(NULL, NULL, 0, right));
    OK(ARMCI_AccS(ARMCI_ACC_INT, &one, NULL, &stride, NULL, &stride, counts, 1, right));
    OK(ARMCI_PutS(NULL, NULL, NULL, NULL, counts + 1, 0, right) + ARMCI_GetV(NULL, 0, right));
}

static void values(void) {
    armci_hdl_t handle;
    long *slot = all[right];
    ARMCI_INIT_HANDLE(&handle);
#define VALUE(Name, value)                                          \
    OK(ARMCI_PutValue##Name(value, slot, right));                   \
    OK(ARMCI_NbPutValue##Name(-value, slot + 1, right, &handle));   \
    OK(ARMCI_Wait(&handle));                                        \
    CHECK(ARMCI_GetValue##Name(slot, right) == value);              \
    CHECK(ARMCI_GetValue##Name(slot + 1, right) == -value)
    VALUE(Int, 123456789);
    VALUE(Long, 1234567890123L);
    VALUE(Float, 1.5f);
    VALUE(Double, 1e300);
}

/* One handle, which the program never set up, for gets from all ranks. */
static void one_handle_for_all(void) {
    int got[MOST_RANKS];
    armci_hdl_t handle;
    memset(&handle, 0x5a, sizeof handle);
    ARMCI_Barrier();
    *(int *)all[me] = 10 + me;
    ARMCI_Barrier();
    for (int rank = 0; rank < n; rank++) OK(ARMCI_NbGet(all[rank], got + rank, 4, rank, &handle));
    OK(ARMCI_Wait(&handle));
    for (int rank = 0; rank < n; rank++) CHECK(got[rank] == 10 + rank);
}

static void flags(void) {
    void *words[MOST_RANKS];
    int sent[] = {me + 1, me + 2}, near = 4, far = 8, counts[] = {4, 2};
    OK(ARMCI_Malloc(words, 8 * sizeof(int)));
    int *theirs = words[right];
    volatile int *mine = words[me];
    OK(ARMCI_Put_flag(sent, theirs + 2, sizeof sent, theirs, -7, right));
    OK(ARMCI_PutS_flag(sent, &near, theirs + 4, &far, counts, 1, theirs + 1, 8, right));
    while (mine[0] != -7 || mine[1] != 8) ARMCIX_Progress();
    ARMCI_Access_begin(words[me]);
    CHECK(mine[2] == left + 1 && mine[3] == left + 2);
    CHECK(mine[4] == left + 1 && mine[5] == 0 && mine[6] == left + 2);
    ARMCI_Access_end(words[me]);
    OK(ARMCI_Free(words[me]));
}

int main(void) {
    start();
    srand(me + 1);
    OK(ARMCI_Malloc(all, BYTES));
    remote = calloc(BYTES, 1), local = calloc(BYTES, 1), actual = calloc(BYTES, 1);
    for (int round = 0; round < ROUNDS; round++) round_of(round);
    for (int i = 0; i < 2 * LENGTH(sizes); i++) scatters(i / 2, i % 2);
    nothing_needs_no_pointers();
    values();
    one_handle_for_all();
    flags();
    return stop();
}
