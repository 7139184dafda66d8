"""How a result was made: enough to make it again."""

import json
from collections.abc import Iterator, Mapping, Sequence

from evenband.report.page import Block, Section, Subsection, Table
from evenband.settings import KeyValues


def section(
    datasets: Sequence[KeyValues],
    checkpoint: KeyValues | None,
    record: KeyValues | None,
    more: KeyValues | None = None,
) -> Section:
    """`record` is any result that holds what `Job.record` gives. `more` adds folded tables."""
    made = {**(checkpoint or {}), **(record or {})}
    rows = [[f"Fingerprint of {data['name']}", data["fingerprint"]] for data in datasets]
    if "versions" in made:
        rows += [
            ["Seed", ", ".join(map(str, made.get("seeds", [made["seed"]])))],
            ["Ran on", f"{made['device']}, {made['precision']}"],
            ["Software", ", ".join(map(" ".join, made["versions"].items()))],
        ]
    tables = {
        "Task": made.get("task"),
        "Recipe": made.get("recipe"),
        "The checkpoint's input contract": made.get("contract"),
        "Configuration": made.get("config"),
        **(more or {}),
    }
    blocks: list[Block] = [Table([], rows)] if rows else []
    blocks += [
        Subsection(title, [Table([], list(_flat(table)))], folded=True)
        for title, table in tables.items()
        if table
    ]
    return Section("How this was made", blocks)


def _flat(table: KeyValues, prefix: str = "") -> Iterator[list[str]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield [f"{prefix}{key}", json.dumps(value, ensure_ascii=False)]
