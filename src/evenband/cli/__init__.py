"""The command line: parse, call one function, print."""

import atexit
import ctypes
import gc
import os
import platform
import sys
import time
from collections.abc import Sequence

from cyclopts import CycloptsError

from evenband.cli import bci  # noqa: F401, as it adds its commands
from evenband.cli.commands import app
from evenband.errors import EvenbandError
from evenband.progress import SPEAKS

_USER_ERROR = 2
_INTERRUPTED = 130
_SHARED = ("pretrain", "evaluate")
_SECONDS_FOR_THE_LEADER = 5


def main(arguments: Sequence[str] | None = None) -> None:
    _reuse_freed_memory()
    atexit.register(_skip_last_collections)
    try:
        _refuse_many_processes(arguments)
        app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        command = " ".join(["evenband", *(error.command_chain or ())])
        _stop(f"{error} See `{command} --help`.", _USER_ERROR)
    except EvenbandError as error:
        _stop(str(error), _USER_ERROR)
    except BrokenPipeError:  # as with `| head`
        sys.stdout = None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        advice = "Check the path, its permissions and the free space, then run the command again."
        _stop(f"{place}{error.strerror or error}. {advice}", _USER_ERROR)
    except KeyboardInterrupt as stop:  # a folder that keeps finished work adds a note
        _stop(" ".join(["Stopped.", *getattr(stop, "__notes__", ())]), _INTERRUPTED)


def _reuse_freed_memory() -> None:
    """glibc gives a step's activations back to the system, and the next step faults them in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # malloc.h
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)


def _skip_last_collections() -> None:
    """Python ends by searching every library's objects for garbage, for up to a second."""
    if "torch._dynamo" not in sys.modules:  # it loads Triton, which would report leaks
        gc.freeze()


def _refuse_many_processes(arguments: Sequence[str] | None) -> None:
    if "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1":
        for command in set(app.parse_commands(arguments)[0]).difference(_SHARED):
            raise EvenbandError(
                f"`{command}` runs in one process. Leave torchrun out: only `pretrain` and "
                "`evaluate` share their work."
            )


def _stop(message: str, status: int) -> None:
    if not SPEAKS:
        # If the leader has the same message, torchrun ends this process before it is repeated.
        time.sleep(_SECONDS_FOR_THE_LEADER)
    print(f"evenband: {message}", file=sys.stderr)
    sys.exit(status)
