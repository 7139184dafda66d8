"""Classes that a stored description names by their `kind`, a user's own among them."""

import inspect
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from torch import nn

from evenband.errors import EvenbandError, validated
from evenband.settings import KeyValues, Settings
from evenband.storage import checksum

_DEFINED: list[type["Configured"]] = []


class Configured(nn.Module):
    """A module that its `kind` and its settings are enough to build again."""

    kind: ClassVar[str]
    settings_type: ClassVar[type[Settings]] = Settings
    settings: Any
    code: ClassVar[str | None] = None
    """For a class from outside evenband, a checksum of the file that defines it."""

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("evenband."):
            cls.kind, cls.code = vars(cls).get("kind", cls.__name__), uuid.uuid4().hex
            with suppress(OSError, TypeError):  # a notebook's cell is no file
                cls.code = checksum(Path(inspect.getfile(cls)))
        _DEFINED.append(cls)

    def description(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.settings.model_dump(mode="json")}


def class_of[Found: "Configured"](
    base: Any, description: KeyValues, source: object, listed: Mapping[str, type[Found]]
) -> type[Found]:
    """The class among `listed` that `description` names, or else the latest such subclass."""
    known: dict[Any, Any] = {
        **{cls.kind: cls for cls in _DEFINED if issubclass(cls, base) and "kind" in vars(cls)},
        **listed,
    }
    if (kind := description.get("kind")) not in known:
        raise EvenbandError(
            f"{source}: `kind` is {kind!r}. Use one of {', '.join(listed or known)}; or, if the "
            'class is your own, import it first or give it as kind = "FILE.py:NAME" in --config.'
        )
    return known[kind]


def settings_of(cls: type[Configured], description: KeyValues, source: object) -> Any:
    given = {key: value for key, value in description.items() if key != "kind"}
    return validated(cls.settings_type, given, source)
