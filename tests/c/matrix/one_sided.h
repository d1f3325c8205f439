/* Checks of transfers, atomics and waits. Each PE works on its right neighbour's `theirs`. */

static uint64_t flag;

static int right(void)
{
    return (me + 1) % n_pes;
}

static void prepare_theirs(long *model)
{
    shmem_putmem(theirs, fill(first, model, 5), ROOM * type->size, right());
    shmem_quiet();
}

static void call_and_complete(void)
{
    /* The context's team has the PEs in reverse. */
    a.pe = cell->flags & ON_CONTEXT ? n_pes - 1 - right() : right();
    call();
    shmem_ctx_quiet(cell->flags & ON_CONTEXT ? a.ctx : SHMEM_CTX_DEFAULT);
}

static void expect_theirs(const long *model)
{
    shmem_getmem(first, theirs, ROOM * type->size, right());
    expect_all(first, model);
}

/* Moves six elements, and adds them if `scale` is not 0. */
static void check_transfer(int is_get, long scale)
{
    size_t shape[] = {2, 3}, indices[] = {9, 0, 31, 4, 5, 17};
    ptrdiff_t dsts[] = {1, 7}, ssts[] = {11, 2};
    long remote[ROOM], local[ROOM], *to = is_get ? local : remote, *from = is_get ? remote : local;
    prepare_theirs(remote);
    fill(mine, local, me);
    a.dest = is_get ? mine : theirs, a.source = is_get ? theirs : mine;
    a.nelems = 6, a.dst = 5, a.sst = 3, a.bsize = 2, a.nblocks = 3;
    a.shape = shape, a.dsts = dsts, a.ssts = ssts, a.ndims = 2, a.indices = indices;
    is_real = 1, a.scale = encode(scale, operands, 0), is_real = 0;
    call_and_complete();

    for (size_t i = 0; i < 6; i++) {
        size_t at = i, of = i;
        if (cell->option == OPTION_ELEMENTS) at = i * 5, of = i * 3;
        if (cell->option == OPTION_BLOCKS) at = i / 2 * 5 + i % 2, of = i / 2 * 3 + i % 2;
        if (cell->option == OPTION_STRIDED) at = i / 3 + i % 3 * 7, of = i / 3 * 11 + i % 3 * 2;
        if (cell->option == OPTION_INDEXED) *(is_get ? &of : &at) = indices[i];
        to[at] = scale ? to[at] + scale * from[of] : from[of];
    }
    expect_all(mine, local);
    expect_theirs(remote);
}

static void check_put(void)
{
    check_transfer(0, 0);
}

static void check_get(void)
{
    check_transfer(1, 0);
}

/* rocSHMEM has no such call, nor some of the collectives. */
__attribute__((unused)) static void check_accumulate(void)
{
    check_transfer(0, 2);
}

static void check_put_signal(void)
{
    a.sig_addr = &flag, a.signal = 1ULL << 40;
    for (a.sig_op = SHMEM_SIGNAL_SET; a.sig_op <= SHMEM_SIGNAL_ADD; a.sig_op++) {
        shmem_uint64_p(&flag, 7, right());
        check_put();
        expect(shmem_uint64_g(&flag, right()) == a.signal + (a.sig_op == SHMEM_SIGNAL_ADD ? 7 : 0), "signal");
    }
}

/* Elements 1 and 2 have opposite signs, and only the first is what a compare-and-swap expects. */
static void check_word(void)
{
    long model[ROOM], value = cell->value == PASSED ? 6 : cell->value;
    prepare_theirs(model);
    long cond = cell->cond == PASSED ? model[1] : cell->cond;
    a.cond = encode(cond, operands, 0), a.value = encode(value, operands, 1);
    for (size_t i = 1; i <= 2; i++) {
        a.dest = a.source = theirs + i * type->size, a.fetch = encode(0, operands, 2);
        call_and_complete();
        expect(!(cell->flags & (RETURNS | FETCHES)) || holds(a.fetch, 0, model[i]), "old value");
        if (cell->option != OPTION_COMPARE_SWAP || model[i] == cond) model[i] = combine(model[i], value);
    }
    expect_theirs(model);
}

static void check_peek(void)
{
    a.ivar = encode(-9, second, 0), a.fetch = encode(0, operands, 0);
    call();
    expect(holds(a.fetch, 0, -9), "value");
}

static int satisfies(long word, long value)
{
    switch (a.cmp) {
    case SHMEM_CMP_EQ: return word == value;
    case SHMEM_CMP_NE: return word != value;
    case SHMEM_CMP_GT: return is_less(value, word);
    case SHMEM_CMP_GE: return !is_less(word, value);
    case SHMEM_CMP_LT: return is_less(word, value);
    default: return !is_less(value, word);
    }
}

/* A wait is called only where it should return. If it does not, the job times out. */
static void check_watch_one(void)
{
    for (a.cmp = SHMEM_CMP_EQ; a.cmp <= SHMEM_CMP_LE; a.cmp++) {
        for (long word = -4; word <= 8; word += 4) {
            int is_met = cell->flags & UNTIL_CHANGED ? word != 4 : satisfies(word, 4);
            if (cell->flags & BLOCKS && !is_met) continue;
            a.ivar = encode(word, second, 0), a.cmp_value = encode(4, operands, 0);
            a.fetch = encode(1, operands, 1);
            call();
            if (cell->flags & RETURNS)
                expect(cell->flags & BLOCKS ? holds(a.fetch, 0, word) : (int)a.returned == is_met, "result");
        }
    }
}

static void check_watch(void)
{
    long words[] = {4, -4, 8, 4}, values[] = {4, 4, 8, 2};
    size_t indices[4];
    int status[4];
    a.ivars = second, a.nelems = 4, a.indices = indices, a.status = status;
    a.cmp_values = a.cmp_value = operands;
    for (size_t i = 0; i < 4; i++) encode(words[i], second, i), encode(values[i], operands, i);

    for (unsigned round = 0; round < 6 * 3; round++) {
        unsigned included = round % 3 == 0 ? 15 : round % 3 == 1 ? 5 : 2, met = 0, reported = 0;
        a.cmp = (int)round / 3;
        for (size_t i = 0; i < 4; i++) {
            status[i] = !(included >> i & 1);
            met |= (unsigned)(!status[i] && satisfies(words[i], values[cell->flags & VECTOR ? i : 0])) << i;
        }
        int is_met = cell->option == OPTION_ALL ? met == included : met != 0;
        if (cell->flags & BLOCKS && !is_met) continue;
        call();
        if (cell->option == OPTION_ALL) expect(!(cell->flags & RETURNS) || (int)a.returned == is_met, "result");
        if (cell->option == OPTION_ANY)
            expect(is_met ? a.returned < 4 && met >> a.returned & 1 : a.returned == SIZE_MAX, "index");
        if (cell->option == OPTION_SOME) {
            for (size_t i = 0; i < a.returned && i < 4; i++) reported += 1u << indices[i];
            expect(reported == met, "indices");
        }
    }
}
