"""The one exception that users are meant to see."""

import importlib
from types import ModuleType

import pydantic


class EvenbandError(ValueError):
    """A mistake that you can mend. The message names the thing, the cause and the next step.

    Examples
    --------
    >>> try:
    ...     evenband.load_windows("missing.edf")
    ... except evenband.EvenbandError as error:
    ...     print(error)
    """


def validated[Settings: pydantic.BaseModel](
    settings: type[Settings], values: object, source: object
) -> Settings:
    """Build `settings` from `values`, or say which key in `source` is wrong."""
    try:
        return settings.model_validate(values)
    except pydantic.ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                problems.append(f"`{key}` is not a known key; check its spelling")
            elif problem["type"] in ("tuple_type", "list_type"):
                problems.append(f"`{key}` = {problem['input']!r}: give a list, in square brackets")
            else:
                cause = problem["msg"].removeprefix("Value error, ")
                problems.append(f"`{key}` = {problem['input']!r}: {cause}" if key else cause)
        if any(p["type"] == "extra_forbidden" and len(p["loc"]) == 1 for p in error.errors()):
            problems.append(f"the keys are {', '.join(settings.model_fields)}")
        raise EvenbandError(f"{source}: {'; '.join(problems)}.") from None


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise EvenbandError(
            f'This needs {error.name}, which is not installed. Run: pip install "evenband[{extra}]"'
        ) from None
