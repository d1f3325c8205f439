"""Symmetric arrays, other libraries' views of them, and their arrays as the local side."""

import array
import gc
import itertools
import weakref

import numpy as np
import pytest
from jobs import on_pes

import symheap

KEYS = [0, -1, slice(None), slice(1, None, 2), slice(None, None, -1), slice(3, 1), None, ...]


@pytest.fixture
def world():
    with symheap.start(heap="host") as started:
        yield started


def test_indexing_agrees_with_numpy(world):
    model = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
    numbers = world.alloc_from(model)
    for key in itertools.product(KEYS, repeat=3):
        if key.count(...) <= 1:
            view, expected = numbers[key], model[key]
            assert view.shape == expected.shape
            for seen in (view.read(), np.asarray(view), np.from_dlpack(view)):
                np.testing.assert_array_equal(seen, expected)
            assert [view.at(i).read() for i in range(view.size)] == expected.ravel().tolist()


def test_writes_and_transfers_follow_any_strides(world):
    source = np.arange(144.0).reshape(12, 12)
    views = [np.s_[:3, :4], np.s_[::4, ::3], np.s_[8::-4, 3::-1], np.s_[2:5, :-9:-2]]
    for remote, local in itertools.product(views, repeat=2):
        grid, model, copy = world.alloc((12, 12), float), np.zeros((12, 12)), np.zeros((12, 12))
        model[remote] = source[local]
        world.put(grid[remote], source[local], 0)
        np.testing.assert_array_equal(grid.read(), model)
        world.get(copy[local], grid[remote], 0)
        assert (copy[local] == source[local]).all()
        assert copy.sum() == source[local].sum()
        world.accumulate(grid[remote], source[local], -1, 0)
        assert not grid.read().any()
        grid[remote] = 7
        assert grid.read().sum() == 7 * 12


def test_numpy_shares_the_memory_and_keeps_it_alive():
    with symheap.start(heap_size=1 << 20) as world:
        for lend in (np.asarray, np.from_dlpack, memoryview):
            numbers = world.alloc(600_000, "uint8")
            view = lend(numbers)
            world.p(numbers[5], 9, 0)
            del numbers
            gc.collect()
            with pytest.raises(symheap.Error, match="heap"):
                world.alloc(600_000, "uint8")
            assert view[5] == 9
            del view
        last = np.asarray(world.alloc_from([1, 2]))
    del world
    assert last.tolist() == [1, 2]


def test_dtypes_are_named_as_in_numpy(world):
    for dtype, name in [
        (int, "int64"),
        ("f4", "float32"),
        (np.complex64, "complex64"),
        (bool, "bool"),
    ]:
        assert world.alloc(1, dtype).dtype == name == str(np.asarray(world.alloc(1, dtype)).dtype)
    assert {"bfloat16", "uint128", "size"} <= set(symheap.dtypes())
    assert world.alloc_from([2**100], "int128")[0].read() == 2**100
    assert world.alloc_from([1.5], "bfloat16").cast("uint16").read().tolist() == [0x3FC0]
    assert world.alloc(6, "int8").reshape(2, -1).shape == (2, 3)


def test_the_standard_librarys_buffers_serve_too(world):
    data, copy = world.alloc(3, "uint8"), bytearray(3)
    world.put(data, b"abc", 0)
    world.get(copy, data, 0)
    assert copy == b"abc"
    assert world.alloc_from(array.array("i", [4, 5])).read().tolist() == [4, 5]


MISTAKES = [
    ("world.put(a, [1, 2, 3, 4], 1)", ValueError, "put to PE 1, but the job has 1 PE"),
    ("world.g(a[0], -1)", ValueError, "g from PE -1"),
    ("world.put(a, np.ones(4), 0)", TypeError, "an array of float64, where one of int32 is needed"),
    ("world.put(a, np.ones(4, '>i4'), 0)", TypeError, "big-endian"),
    ("world.put(a, np.ones(4, object), 0)", TypeError, "no dtype"),
    ("world.put(a, [[1, 2], [3, 4]], 0)", ValueError, r"shape \(4,\) in `dest`, but \(2, 2\)"),
    ("world.put(a, [1.5] * 4, 0)", TypeError, "float"),
    ("world.get([0] * 4, a, 0)", TypeError, "a list is no array"),
    ("world.get(np.frombuffer(bytes(16), np.int32), a, 0)", ValueError, "read-only"),
    ("world.p(a[0], 2**31, 0)", OverflowError, "does not fit the type int32"),
    ("world.p(a, 1, 0)", ValueError, "needs one element"),
    (
        "world.atomic_xor(a.cast('float32')[0], 1, 0)",
        TypeError,
        "does not take elements of float32",
    ),
    ("world.iput(a, [1, 2, 3], 2, 1, 3, 0)", ValueError, "needs 5 elements in `dest`"),
    ("world.put_strided(a, [9], [1, 2], 0)", ValueError, "needs 10 elements in `dest`"),
    ("world.scatter(a, np.array([4]), [1], 0)", ValueError, "index 4, but `dest` has 4"),
    ("world.scatter(a, np.array([-1]), [1], 0)", OverflowError, "negative"),
    ("world.scatter(a[::2], [0], [1], 0)", ValueError, "contiguous"),
    ("world.put_signal(a[0], 1, a[1], symheap.Signal.Set(1), 0)", TypeError, "`flag` of uint64"),
    ("world.sum_reduce(a, [1, 2])", ValueError, "needs 4 elements in `source`"),
    ("world.broadcast_in_place(a, 2)", ValueError, "from PE 2"),
    ("world.alloc(-1, int)", ValueError, "negative"),
    ("world.alloc((2**40, 2**40), int)", symheap.Error, "heap"),
    ("world.alloc(1, 'float8')", TypeError, "there is no dtype"),
    ("world.alloc(1, int, heap='gpu')", ValueError, "host, pinned or device"),
    ("world.alloc_lock().unlock()", ValueError, "unlock"),
    ("a[4]", IndexError, "index 4, but there are 4"),
    ("a[0, 0]", IndexError, "2 indices"),
    ("a.reshape(3)", ValueError, "reshape of 4 elements"),
    ("a[1:].cast('int64')", ValueError, "cast of 12 bytes"),
    ("a[0] == 0", TypeError, "use its read"),
    ("symheap.start()", symheap.Error, "already running"),
]


@pytest.mark.parametrize(("line", "kind", "message"), MISTAKES)
def test_a_mistake_raises_and_changes_nothing(world, line, kind, message):
    a = world.alloc(4, "int32")
    with pytest.raises(kind, match=message):
        eval(line, globals(), {"world": world, "a": a})
    assert world.sum_reduce_array(a).tolist() == [0] * 4


@on_pes(3)
def test_collectives_take_strided_arrays_and_plain_numbers(world):
    me, grid = world.my_pe(), np.ones((4, 4))
    world.sum_reduce_in_place(grid[::2, 1])
    assert grid.sum() == 16 + 2 * 2
    columns = world.alloc((3, 2), int)
    world.fcollect(columns[:, 1], [me])
    assert columns.read().tolist() == [[0, 0], [0, 1], [0, 2]]
    assert world.max_reduce_value(me / 2) == 1
    assert world.broadcast_value(me == 1, 1) is True
    assert world.fcollect_value(np.float32(me)).dtype == np.float32


@on_pes(4)
def test_teams_and_locks(world):
    me, lock, total = world.my_pe(), world.alloc_lock(), world.alloc(1, int)
    row, column = world.split_2d(2)
    assert (row.sum_reduce_value(me), column.sum_reduce_value(me)) == (
        me // 2 * 4 + 1,
        me % 2 * 2 + 2,
    )
    others = world.split(None if me == 0 else 1, -me)
    assert (others and others.my_pe()) == (3 - me if me else None)
    assert (
        world.team_of([me ^ 1, me] if me % 2 == 0 else [me, me ^ 1]).translate(0, world) == me | 1
    )
    for _ in range(50):
        with lock:
            world.p(total, world.g(total, 0) + 1, 0)
    world.barrier_all()
    assert world.g(total, 0) == 200


@on_pes(2)
def test_the_collector_waits_for_no_peer(world):
    cycle = [world.alloc(100, int), world.duplicate(), world.alloc_lock()]
    cycle.append(cycle)
    flag = world.alloc(1, int)
    if world.my_pe() == 0:
        del cycle
        assert gc.collect() > 0
        world.p(flag, 1, 1)
    else:
        assert world.wait_until(flag, symheap.Cmp.Ne, 0) == 1


def check_that_pending_arrays_are_kept(world):
    """For a job in which PE 0 has a node to itself."""
    numbers = world.alloc_from(np.full(1 << 18, world.my_pe()))
    dest = np.empty(1 << 18, int)
    alive = weakref.ref(dest)
    world.get_nbi(dest, numbers, int(world.my_pe() == 0))
    del dest
    assert alive() is not None
    world.quiet()
    assert alive() is None
    column = np.zeros((2, 2), int)
    world.gather_nbi(column[:, 0], numbers, [0, 1], 1)
    world.barrier_all()
    assert column.tolist() == [[1, 0], [1, 0]]
