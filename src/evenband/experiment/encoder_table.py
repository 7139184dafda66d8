"""Which keys of the configuration's `[encoder]` table are meant for which model."""

from collections.abc import Mapping
from typing import Any

from evenband.settings import KeyValues
from evenband.training.recipes import merged


def addressed(table: KeyValues) -> dict[str, KeyValues]:
    """The tables for one model each, such as `[encoder.LUNA]`, by that name."""
    return {
        name: value
        for name, value in table.items()
        if isinstance(value, Mapping) and name != "options"
    }


def encoder_table(table: KeyValues, *names: str) -> dict[str, Any]:
    """The plain keys, then the tables of `names`, of which the last wins.

    A name needs no `braindecode:`, and an untrained twin goes by the name of its model.
    """
    tables = addressed(table)
    result = {key: value for key, value in table.items() if key not in tables}
    for name in names:
        for address, changes in tables.items():
            if short_name(address) == short_name(name):
                result = merged(result, changes)
    return result


def short_name(name: str) -> str:
    return name.casefold().removeprefix("random:").removeprefix("braindecode:")
