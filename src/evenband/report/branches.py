"""BrainPro's part of the report: its filters on the scalp, its channels and its branches."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenband.report.page import (
    COLOURS,
    FAINT,
    INK,
    MUTED,
    WIDTH,
    Block,
    Cell,
    Paragraph,
    Section,
    Subsection,
    Table,
    number,
    plot,
)
from evenband.storage import read_json
from evenband.text import listed

Json = Mapping[str, Any]

_PIXELS = 80
_FILTERS_SHOWN = 5
_FILTERS_IN_A_ROW = 16
_MONTAGES_DRAWN = 24
# In head radii: how far an electrode's weight is blurred, and how far from it anything is shown.
_BLUR, _REACH = 0.11, 0.3


def sections(folder: Path) -> list[Section]:
    """Nothing, unless `folder` holds a BrainPro checkpoint's `branches.json`."""
    path = folder / "branches.json"
    if not path.exists():
        return []
    found = read_json(path)
    scalp = _Scalp(found)
    trained = [branch for branch in found["branches"] if branch["slots"]]
    blocks: list[Block] = [
        _exposure(found),
        Subsection("Spatial filters", _filters(scalp, trained)),
        Subsection("Channels kept", _coverage(scalp, found["datasets"])),
        Subsection("What the frozen branches tell apart", _probes(found["probes"])),
    ]
    idle = [branch["name"] for branch in found["branches"] if not branch["slots"]]
    summary = f"BrainPro's trained branches: {', '.join(branch['name'] for branch in trained)}."
    if idle:
        summary += f" Untrained, and refused downstream: {', '.join(idle)}."
    return [Section("BrainPro's branches", blocks, [summary])]


class _Scalp:
    """The template seen from above, nose up, on the unit disc."""

    def __init__(self, found: Json) -> None:
        self.names = [site["name"] for site in found["template"]]
        self.priors = found["priors"]
        self.members = np.array(
            [[site["region"] == name for site in found["template"]] for name in found["regions"]]
        )
        points = np.array([site["position"] for site in found["template"]])
        sphere = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(1), None)
        x, y, z = (points - sphere[0][:3]).T
        flat = np.arctan2(np.hypot(x, y), z) * np.exp(1j * np.arctan2(y, x))
        self.sites = 0.9 * flat / np.abs(flat).max()
        self.axis = np.linspace(-1.05, 1.05, _PIXELS)
        pixels = self.axis + 1j * self.axis[:, None]
        self.inside = np.abs(pixels) <= 1
        self.distances = np.abs(pixels[..., None] - self.sites)

    def on_channels(self, branch: Json, path: str) -> np.ndarray:
        """`(n_filters, 60)`: a region's weight is shown on each of its channels."""
        bank = np.array(branch["filters"][path])
        return bank if path == "channel" else bank @ self.members

    def image(self, values: np.ndarray, slots: Sequence[int]) -> np.ndarray:
        distances = self.distances[..., slots]
        nearest = distances.min(-1, keepdims=True)
        weights = np.exp((nearest**2 - distances**2) / (2 * _BLUR**2))
        smooth = weights @ values[slots] / weights.sum(-1)
        return np.where(self.inside & (nearest[..., 0] < _REACH), smooth, np.nan)

    def head(self, axes: Any) -> None:
        outline = np.exp(1j * np.linspace(0, 2 * np.pi, 49))
        axes.plot(outline.real, outline.imag, color=MUTED, linewidth=0.8)
        axes.plot([-0.12, 0, 0.12], [0.99, 1.12, 0.99], color=MUTED, linewidth=0.8)
        axes.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.15), aspect="equal", xticks=[], yticks=[])
        axes.set_frame_on(False)

    def dots(self, axes: Any, slots: Sequence[int], colour: str, size: float) -> None:
        sites = self.sites[list(slots)]
        axes.plot(sites.real, sites.imag, "o", color=colour, markersize=size, markeredgewidth=0)

    def paint(
        self, axes: Any, values: np.ndarray, slots: Sequence[int], branch: str, **colouring: Any
    ) -> Any:
        extent = (self.axis[0], self.axis[-1]) * 2
        image = axes.imshow(self.image(values, slots), origin="lower", extent=extent, **colouring)
        if branch in ("affect", "motor"):
            prior = self.image(np.array(self.priors[branch], float), range(len(self.names)))
            axes.contour(
                self.axis, self.axis, np.nan_to_num(prior), [0.5], colors=INK, linewidths=0.9
            )
        self.head(axes)
        self.dots(axes, slots, INK, 1.6)
        return image


def _exposure(found: Json) -> Table:
    rows = []
    for branch in found["branches"]:
        takes_all = branch["name"] == "shared" or found["random_cue"]
        own = [data["name"] for data in found["datasets"] if data["process"] == branch["name"]]
        total = sum(data["n_windows"] for data in found["datasets"])
        rows.append(
            [
                Cell(branch["name"]),
                Cell(f"{branch['share']:.1%}", shade=0.5 * branch["share"]),
                Cell(f"{round(branch['share'] * total):,}"),
                Cell(str(len(branch["slots"]))),
                Cell("all" if takes_all else listed(own) or "none"),
            ]
        )
    caption = "Each branch's share of the pretraining windows. " + (
        "The cue was drawn at random, so these are the expected shares."
        if found["random_cue"]
        else "A dataset's process picks its branch, and the datasets in a step weigh equally."
    )
    return Table(["Branch", "Share", "Windows", "Channels trained", "Datasets"], rows, caption)


def _filters(scalp: _Scalp, branches: Sequence[Json]) -> list[Block]:
    paths = list(branches[0]["filters"])

    def slots_of(branch: Json, path: str) -> list[int]:
        return [s for s in branch["slots"] if path == "channel" or scalp.members[:, s].any()]

    banks = {
        (branch["name"], path): (scalp.on_channels(branch, path), slots)
        for branch in branches
        for path in paths
        if (slots := slots_of(branch, path))
    }
    if not banks:
        return [Paragraph("No channel lies in a region, so no region filter was trained.")]
    limit = max(np.quantile(np.abs(bank[:, slots]), 0.95) for bank, slots in banks.values())
    signed = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}

    def overview(figure: Any) -> None:
        grid = figure.subplots(len(branches), len(paths) + _FILTERS_SHOWN, squeeze=False)
        for axes in grid.flat:
            scalp.head(axes)
        for row, name in zip(grid, (branch["name"] for branch in branches), strict=True):
            row[0].set_ylabel(name, color=INK)
            for axes, path in zip(row, paths, strict=False):
                if (name, path) in banks:
                    bank, slots = banks[name, path]
                    strength = np.sqrt((bank**2).mean(0))
                    sizes = scalp.paint(
                        axes, strength, slots, name, cmap="Oranges", vmin=0, vmax=limit
                    )
                    axes.set_title(f"all {path} filters", loc="center", fontsize=8)
            if (name, paths[0]) in banks:
                bank, slots = banks[name, paths[0]]
                strongest = np.argsort(-np.linalg.norm(bank[:, slots], axis=1))
                for axes, index in zip(row[len(paths) :], strongest, strict=False):
                    weights = scalp.paint(axes, bank[index], slots, name, **signed)
                    axes.set_title(f"{paths[0]} filter {index + 1}", loc="center", fontsize=8)
        bar = {"location": "bottom", "pad": 0.02}
        figure.colorbar(
            sizes, ax=grid[:, : len(paths)], label="root mean square", shrink=0.8, aspect=20, **bar
        )
        figure.colorbar(
            weights, ax=grid[:, len(paths) :], label="weight", shrink=0.4, aspect=25, **bar
        )

    def everything(figure: Any) -> None:
        for axes, ((name, path), (bank, slots)) in zip(
            figure.subplots(len(banks), squeeze=False).flat, banks.items(), strict=True
        ):
            images = [scalp.image(values, slots)[::-2, ::2] for values in bank]
            images += [np.full_like(images[0], np.nan)] * (-len(images) % per_row)
            rows = [images[first : first + per_row] for first in range(0, len(images), per_row)]
            heads = np.tile(scalp.inside[::-2, ::2], (len(rows), per_row))
            axes.imshow(heads, interpolation="none", cmap="Greys", vmin=0, vmax=5)
            axes.imshow(np.block(rows), interpolation="none", **signed)
            axes.set_title(f"{name}, {path} filters")
            axes.set_axis_off()

    n_filters = len(branches[0]["filters"][paths[0]])
    per_row = min(n_filters, _FILTERS_IN_A_ROW)
    height = len(banks) * (0.3 + -(-n_filters // per_row) * WIDTH / per_row)
    caption = (
        "Each branch's filters together, then its strongest ones, nose up. Only channels that the "
        "branch was trained on are coloured. The dark line encloses the regions whose "
        "reconstruction counted for more. Filters start at random, and a short run moves them "
        "little; their weights are not the scalp patterns of sources."
    )
    numbers = pd.DataFrame(
        [
            (name, path, n, scalp.names[slot], values[slot])
            for (name, path), (bank, slots) in banks.items()
            for n, values in enumerate(bank, 1)
            for slot in slots
        ],
        columns=["branch", "path", "filter", "channel", "weight"],
    )
    order = "In order, coloured as above. Grey: no trained channel."
    return [
        plot(overview, caption, 0.7 + 1.45 * len(branches), name="filters", numbers=numbers),
        Subsection(
            "Every filter",
            [plot(everything, order, height, name="every-filter", numbers=numbers)],
            True,
        ),
    ]


def _coverage(scalp: _Scalp, datasets: Sequence[Json]) -> list[Block]:
    montages = [(data, montage) for data in datasets for montage in data["montages"]]
    drawn = montages[:_MONTAGES_DRAWN]
    n_rows = -(-len(drawn) // 6)

    def draw(figure: Any) -> None:
        for place, (data, montage) in enumerate(drawn, 1):
            axes = figure.add_subplot(n_rows, min(len(drawn), 6), place)
            scalp.head(axes)
            scalp.dots(axes, range(len(scalp.names)), FAINT, 5)
            scalp.dots(axes, montage["slots"], COLOURS[0], 5)
            scalp.dots(
                axes, [scalp.names.index(n) for n in montage["moved"].values()], COLOURS[1], 5
            )
            axes.set_title(f"{data['name']}, {data['process']}", loc="center")

    rows = [
        [
            data["name"],
            f"{len(montage['slots'])} / {montage['n_channels']}",
            ", ".join(f"{name} as {slot}" for name, slot in montage["moved"].items()) or "none",
            ", ".join(montage["dropped"]) or "none",
        ]
        for data, montage in montages
    ]
    caption = (
        "The 60-channel template under each montage. Blue: a channel of that name. Orange: "
        "another channel within 45 mm stands in. Grey: absent."
    )
    if len(drawn) < len(montages):
        caption += f" These are the first {len(drawn)} of {len(montages)}."
    covered = pd.DataFrame(
        [
            (n, data["name"], scalp.names[slot])
            for n, (data, montage) in enumerate(drawn, 1)
            for slot in montage["slots"]
        ],
        columns=["montage", "dataset", "channel"],
    )
    return [
        plot(draw, caption, 1.8 * n_rows, name="montages", numbers=covered),
        Table(["Dataset", "Kept", "Standing in", "Dropped"], rows),
    ]


def _probes(probes: Sequence[Json]) -> list[Block]:
    if not probes:
        return [Paragraph("Probes of process and dataset identity need two datasets or more.")]
    names = list(probes[0]["scores"])
    rows = []
    for probe in probes:
        if "left_out" in probe:
            question = f"Process of {probe['left_out']}, unseen by the probe"
        else:
            question = f"Dataset, within {probe['within']}" if "within" in probe else "Process"
        above = {
            n: (s - probe["chance"]) / (1 - probe["chance"]) for n, s in probe["scores"].items()
        }
        scores = [Cell(number(probe["scores"][n], 2), shade=0.6 * max(above[n], 0)) for n in names]
        held_out = Cell(" or ".join(probe["held_out"]))
        rows.append([Cell(question), held_out, Cell(number(probe["chance"], 2)), *scores])
    caption = (
        "Balanced accuracy of a linear probe on each branch's mean token; for an unseen dataset, "
        "the share of its windows that get the right process. Held-out groups are new to the "
        "probe, but pretraining saw them. Montage and amplitude alone can give a dataset away: "
        "compare with the untrained shared branch, and trust the unseen datasets most."
    )
    return [Table(["Predicted", "Held out", "Chance", *names], rows, caption)]
