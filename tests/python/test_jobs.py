"""How jobs start and end."""

import ast
import inspect
import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest
from jobs import ROOT, finish, launcher, on_pes, run, spawn, write

import symheap
from symheap import _native

TWICE = """
    import symheap
    for _ in range(2):
        with symheap.start({}) as world:
            print("sum", world.sum_reduce_value(world.my_pe() + 1))
"""


def test_the_example_runs_on_4_pes():
    out = run(4, ROOT / "examples/python/compare_swap.py").succeeded().out
    assert len(out.splitlines()) == 4


def test_a_job_can_start_again_under_each_launcher(tmp_path):
    script = write(tmp_path, TWICE.format(""))
    assert run(3, script).succeeded().out == "sum 6\n" * 6
    assert finish(spawn([sys.executable, script])).succeeded().out == "sum 1\n" * 2
    assert finish(spawn([sys.executable, script], SYMHEAP_PES="2")).succeeded().out == "sum 3\n" * 4


@pytest.mark.mpi
def test_a_job_starts_on_a_communicator(tmp_path):
    script = write(
        tmp_path,
        "    from mpi4py import MPI"
        + TWICE.format("comm=MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank < 2)"),
    )
    ended = finish(
        spawn([shutil.which("mpirun"), "--oversubscribe", "-n", 3, sys.executable, script])
    )
    assert sorted(ended.succeeded().out.splitlines()) == ["sum 1"] * 2 + ["sum 3"] * 4


def test_a_job_starts_from_an_id(tmp_path):
    script = write(
        tmp_path, "    import sys" + TWICE.format("place=(sys.argv[1 + _], int(sys.argv[3]), 2)")
    )
    ids = [symheap.unique_id(), symheap.unique_id()]
    processes = [spawn([sys.executable, script, *ids, rank]) for rank in range(2)]
    assert [finish(process).succeeded().out for process in processes] == ["sum 3\n" * 2] * 2


def test_a_finished_job_refuses_calls_and_keeps_its_arrays():
    world = symheap.start()
    numbers = world.alloc_from([1, 2])
    assert symheap.world() is world
    world.finish()
    assert numbers.read().tolist() == [1, 2]
    with pytest.raises(ValueError, match="after the job has finished"):
        world.p(numbers[0], 5, 0)
    with pytest.raises(symheap.Error, match="no job is running"):
        symheap.world()


@pytest.mark.parametrize("how", ["fail()", "threading.Thread(target=fail).start()"])
def test_an_uncaught_exception_ends_all_pes_with_its_traceback(tmp_path, how):
    script = write(
        tmp_path,
        f"""
        import symheap, threading
        def fail():
            raise KeyError("lost")
        with symheap.start() as world:
            print("before")
            flag = world.alloc(1, int)
            if world.my_pe() == 1:
                {how}
            world.wait_until(flag, symheap.Cmp.Eq, 1)
        """,
    )
    ended = run(3, script)
    assert (ended.status, ended.out) == (1, "before\n" * 3)
    assert ended.err.startswith("symheap: PE 1 raised an exception")
    assert 'script.py", line 3, in fail' in ended.err
    assert ended.err.count("KeyError: 'lost'") == 1


def test_global_exit_and_a_mismatch_end_the_job(tmp_path):
    text = """
        import symheap
        world = symheap.start()
        if world.my_pe() == 0:
            {}
        world.barrier_all()
    """
    ended = run(2, write(tmp_path, text.format("print('bye', end=''); world.global_exit(7)")))
    assert (ended.status, ended.out.strip()) == (7, "bye")
    ended = run(2, write(tmp_path, text.format("world.sum_reduce_value(1)")))
    assert ended.status == 1
    assert all(words in ended.err for words in ("do not match", "script.py:4", "script.py:5"))


def test_ctrl_c_ends_a_wait_and_the_job_goes_on():
    with symheap.start() as world:
        flag = world.alloc(1, int)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            world.wait_until_any(flag, None, symheap.Cmp.Eq, 1)
        assert world.sum_reduce_value(1) == 1


def test_ctrl_c_in_a_collective_ends_the_job(tmp_path):
    script = write(
        tmp_path,
        """
        import signal, symheap, time
        world = symheap.start()
        if world.my_pe() == 1:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            time.sleep(100)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        world.barrier_all()
        """,
    )
    process = spawn([*launcher(2), script], SYMHEAP_STALL_SECONDS="1")
    assert "has waited" in process.stderr.readline()
    os.killpg(process.pid, signal.SIGINT)
    ended = finish(process)
    assert ended.status == 130
    assert f"PE 0 was interrupted in barrier_all at {script}:7" in ended.err


@on_pes(2)
def test_waits_release_the_gil(world):
    flags, me = world.alloc(2, int), world.my_pe()

    def answer():
        world.wait_until(flags[0], symheap.Cmp.Eq, 1)
        world.p(flags[1], 1, 0)

    helper = threading.Thread(target=answer)
    helper.start()
    world.p(flags[0], 1, 1 - me)
    if me == 0:
        assert world.wait_until(flags[1], symheap.Cmp.Eq, 1) == 1
    world.barrier_all()
    helper.join()


def test_the_checker_the_counters_and_the_trace_name_python_lines(tmp_path):
    script = write(
        tmp_path,
        """
        import symheap
        with symheap.start() as world, world.region("step"):
            numbers = world.alloc(4, int)
            world.put(numbers, [1, 2, 3, 4], 0)
        """,
    )
    ended = run(2, script, SYMHEAP_CHECK="1")
    assert ended.status != 0
    assert "race" in ended.err
    assert f"{script}:4" in ended.err
    trace = tmp_path / "trace.json"
    assert (
        "script.py:4" in run(2, script, SYMHEAP_STATS="1", SYMHEAP_TRACE=str(trace)).succeeded().err
    )
    events = json.dumps(json.loads(trace.read_text()))
    assert "script.py:4" in events
    assert '"step"' in events


def test_the_stubs_have_every_method_with_its_parameters():
    stubs = Path(symheap.__file__).parent.glob("*.pyi")
    classes = [
        node
        for stub in stubs
        for node in ast.parse(stub.read_text()).body
        if isinstance(node, ast.ClassDef)
    ]
    for name in ["Operations", "Handle", "World", "Lock", "Sym"]:
        (stub,) = (node for node in classes if node.name == name)
        public = {
            key: value
            for key, value in vars(getattr(_native, name)).items()
            if not key.startswith("_")
        }
        methods = {node.name: node.args for node in stub.body if not node.name.startswith("_")}
        assert methods.keys() == public.keys()
        for key, method in public.items():
            if callable(method):
                listed = [
                    argument.arg
                    for argument in ast.walk(methods[key])
                    if isinstance(argument, ast.arg)
                ]
                assert listed == list(inspect.signature(method).parameters)
