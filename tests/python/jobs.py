"""Runs scripts and test functions as real jobs."""

import contextlib
import dataclasses
import functools
import inspect
import os
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclasses.dataclass
class Ended:
    status: int
    out: str
    err: str

    def succeeded(self):
        assert self.status == 0, self.err + self.out
        return self


def spawn(command, **variables):
    folders = [Path(__file__).parent, *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    path = os.pathsep.join(str(folder) for folder in folders if folder)
    environment = (
        os.environ | {"SYMHEAP_BIND": "no", "OMP_NUM_THREADS": "1", "PYTHONPATH": path} | variables
    )
    return subprocess.Popen(
        [str(word) for word in command],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process, timeout=120):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return Ended(process.returncode, out, err)


def launcher(pes):
    return [sys.executable, "-m", "symheap", "-n", pes]


def torchrun(*options):
    return [sys.executable, "-m", "torch.distributed.run", *options]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run(pes, script, *arguments, timeout=120, **variables):
    return finish(spawn([*launcher(pes), script, *arguments], **variables), timeout)


def write(folder, text):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(text).lstrip())
    return script


def on_pes(pes, **variables):
    """Have a test run on so many PEs, with the world as its argument."""

    def decorate(function):
        @functools.wraps(function)
        def test():
            ended = run(pes, __file__, function.__module__, function.__name__, **variables)
            assert ended.succeeded().out.count("passed\n") == pes

        test.__signature__ = inspect.Signature()
        return test

    return decorate


if __name__ == "__main__":
    import importlib

    import symheap

    body = getattr(importlib.import_module(sys.argv[1]), sys.argv[2]).__wrapped__
    with symheap.start() as world:
        body(world)
    print("passed")
