"""`FILE.py:NAME`: an object from a user's own Python file."""

import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from evenband.errors import EvenbandError
from evenband.models.kinds import Configured
from evenband.models.registry import ENCODERS
from evenband.objectives.registry import OBJECTIVES
from evenband.storage import checksum
from evenband.text import listed


def file_of(address: object) -> Path | None:
    file, colon, _ = address.rpartition(".py:") if isinstance(address, str) else ("", "", "")
    return (
        Path(f"{file}.py").expanduser()
        if colon and not file.lower().startswith("random:")
        else None
    )


def imported(address: Any) -> Any:
    """What `FILE.py:NAME` names. Anything else is returned as it is."""
    if (path := file_of(address)) is None:
        return address
    if not path.is_file():
        raise EvenbandError(f"{path} does not exist. Check the path in {address}.")
    module, name = _module(path.resolve(), checksum(path)), address.rpartition(":")[2]
    if not hasattr(module, name):
        names = listed((each for each in vars(module) if not each.startswith("_")), 20)
        raise EvenbandError(f"{path} defines no {name!r}. It has {names}.")
    return getattr(module, name)


def kind_of(given: Any) -> Any:
    """The `kind` of a user's own class, or of the one at that address."""
    if isinstance(cls := imported(given), str):
        return cls
    if not (isinstance(cls, type) and issubclass(cls, Configured)):
        raise EvenbandError(
            f"{given!r} cannot be pretrained. Give a recipe's name, or a subclass of "
            "evenband.Encoder or evenband.Objective."
        )
    if cls.code and cls.kind in ENCODERS | OBJECTIVES:
        raise EvenbandError(
            f"{cls.kind!r} is one of evenband's kinds. Give {cls.__name__} another."
        )
    return cls.kind


@cache
def _module(path: Path, content: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"{path.stem}_{content}", path)
    assert spec is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # as for a script, so that it finds its neighbours
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # never from stale bytecode
    except Exception as error:
        raise EvenbandError(
            f"{path} failed ({error!r}). Run it with python to see where."
        ) from error
    finally:
        sys.path.remove(str(path.parent))
    return module
