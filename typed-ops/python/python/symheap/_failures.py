"""Has an uncaught exception end all PEs, so that none is left waiting for its own."""

import contextlib
import functools
import io
import signal
import sys
import threading
import traceback
from types import TracebackType

from symheap import _native


@functools.cache
def watch() -> None:
    """Install the hooks, which pass an exception on while no job of several PEs runs."""
    usual, usual_in_threads = sys.excepthook, threading.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        _end_job(error)
        usual(kind, error, trace)

    def hook_in_threads(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_value is not None and not isinstance(failure.exc_value, SystemExit):
            _end_job(failure.exc_value)
        usual_in_threads(failure)

    sys.excepthook, threading.excepthook = hook, hook_in_threads
    # Each line is then written whole, and none is lost when another PE ends the job.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, write_through=False)


def flush_output() -> None:
    """Write out what has been printed."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _end_job(error: BaseException) -> None:
    flush_output()
    status = 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    report = "".join(traceback.format_exception(error)).rstrip()
    printable = report.encode(errors="backslashreplace").decode()
    _native.end_with(status, f"raised an exception, so the job ends\n{printable}")
