"""Result files to one offline HTML page, and its figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evenband.experiment.study import METHODS
from evenband.report import audit, branches, curve, data, pretraining, provenance, scores
from evenband.report.figures import write_figures
from evenband.report.methods import methods
from evenband.report.page import Section, render
from evenband.results.audit import Audit, PretrainingExample
from evenband.results.scores import Results
from evenband.storage import read_json, write_text
from evenband.storage.folder import OutputFolder
from evenband.text import listed

REPORT = "report.html"


class _Page(NamedTuple):
    title: str
    subtitle: str
    sections: list[Section]


def write_report(output: OutputFolder) -> None:
    page = output.lead(_page, output.path, output.files)
    output.write(REPORT, write_text, render(*page))
    write_figures(output, page.sections)
    if "results.json" in output.files:
        output.write(METHODS, write_text, output.lead(_methods, output.path, output.files))


def _methods(folder: Path, files: Sequence[str]) -> str:
    dataset = read_json(folder / "data.json")["datasets"][0] if "data.json" in files else None
    content = Results(**read_json(folder / "results.json"))
    return methods(content, dataset, "decoder.json" in files, "audit.json" in files)


def _page(folder: Path, files: Sequence[str]) -> _Page:
    """On those `files`. Anything else in `folder` is ignored."""
    written = {folder / name for name in files}

    def read(name: str) -> Any:
        return read_json(folder / name) if folder / name in written else None

    overview, checkpoint, results = read("data.json"), read("config.json"), read("results.json")
    datasets = overview["datasets"] if overview else []
    audited = read("audit.json")
    is_decoder = folder / "decoder.json" in written
    # A decoder's folder has no overview, as that names files.
    known = datasets or ([results["data"]] if results and "data" in results else [])
    sections = [Section("", [], warnings=data.simulation_warning(known))]
    if datasets:
        sections.append(data.section(datasets))
    if checkpoint:
        log = folder / "metrics.jsonl"
        curves = pretraining.read_curves(log, checkpoint["steps"]) if log in written else None
        example = (shown := read("example.json")) and PretrainingExample(**shown)
        sections.append(pretraining.section(checkpoint, curves, example))
    if folder / "branches.json" in written:
        sections += branches.sections(folder)
    if results:
        first, *others = scores.sections(content := Results(**results), is_decoder)
        sections += [first, *curve.sections(content), *others]
    if audited:
        sections += audit.sections(Audit(**audited))
    sections.append(data.left_out(datasets))
    sections.append(provenance.section(known, checkpoint, results or audited))

    done = {"pretraining": checkpoint, "evaluation": results, "frequency audit": audited}
    subtitle = ", ".join(name for name, found in done.items() if found) or "report"
    if is_decoder and results:
        title = f"Decoder: {results['results'][0]['model']}"
    elif checkpoint and not (results or audited):
        title = checkpoint["recipe"]["name"]
    else:
        title = listed((dataset["name"] for dataset in datasets), 3) or "Results"
    return _Page(title, subtitle, sections)
