"""The command line: parse, call one function, print."""

import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from evenband.cli.commands import app
from evenband.errors import EvenbandError

_USER_ERROR = 2
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    try:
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
    except KeyboardInterrupt:
        _stop("Stopped. The same command resumes.", _INTERRUPTED)


def _stop(message: str, status: int) -> None:
    print(f"evenband: {message}", file=sys.stderr)
    sys.exit(status)
