"""`figures/`: each plot of a report as an SVG file, beside its numbers as CSV."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from evenband.decoding.predictions import write_table
from evenband.report.page import Block, Plot, Section, Subsection
from evenband.storage import write_text
from evenband.storage.folder import OutputFolder

FIGURES = "figures"


def plots_in(blocks: Iterable[Block]) -> Iterator[Plot]:
    for block in blocks:
        if isinstance(block, Plot):
            yield block
        elif isinstance(block, Subsection):
            yield from plots_in(block.blocks)


def write_figures(output: OutputFolder, sections: Sequence[Section]) -> None:
    """Each file is claimed by its own name, so a user's other figures may lie beside them."""
    stems, seen = {}, Counter[str]()
    for plot in plots_in(block for section in sections for block in section.blocks):
        name = re.sub(r"[^a-z0-9]+", "-", plot.name.lower()).strip("-")
        seen[name] += 1
        stems[f"{FIGURES}/{name}" + f"-{seen[name]}" * (seen[name] > 1)] = plot
    names = (f"{stem}.{suffix}" for stem in stems for suffix in ("svg", "csv"))
    with output.writing(*names) as folder:
        for stem, plot in stems.items():
            output.lead(write_text, folder / f"{stem}.svg", plot.svg.decode())
            output.lead(write_table, folder / f"{stem}.csv", plot.numbers)
