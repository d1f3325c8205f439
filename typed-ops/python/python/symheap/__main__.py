"""Runs a script as the PEs of one job on this machine."""

import argparse
import signal
import sys

from symheap import _native


def main() -> int:
    """Run the job that the command line asks for, and give its exit status."""
    parser = argparse.ArgumentParser(prog="python -m symheap", description=__doc__)
    parser.add_argument("-n", "-np", type=int, default=1, metavar="N", help="start N PEs")
    parser.add_argument("-m", action="store_true", help="run a module, and not a script")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    options = parser.parse_args()
    if options.n < 1:
        parser.error(f"the PE count is {options.n}, but it must be at least 1")
    arguments = ["-m" if options.m else "--", options.script, *options.arguments]
    # The PEs get Ctrl-C too, and their status is the job's.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return _native.supervise(options.n, sys.executable, arguments)
    except _native.Error as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
