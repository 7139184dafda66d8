from xml.etree import ElementTree

import pandas as pd
import pytest

from evenband.errors import EvenbandError
from evenband.report.figures import write_figures
from evenband.report.page import Section, Subsection, plot
from evenband.storage.folder import OutputFolder


def draw(figure):
    axes = figure.subplots()
    axes.plot([1, 2], [0.5, 0.25], label="=1+1")
    axes.axhline(0.1)


def write(folder, overwrite=False):
    own = plot(draw, "", name="../A curve", numbers=pd.DataFrame({"trials": [5]}))
    sections = [Section("", [plot(draw, "", name="A curve"), Subsection("", [own])])]
    with OutputFolder.open(folder, {}, [], overwrite) as output:
        write_figures(output, sections)


def test_each_plot_is_a_vector_file_beside_its_numbers(tmp_path):
    write(tmp_path)
    assert ElementTree.parse(tmp_path / "figures/a-curve.svg").getroot().tag.endswith("svg")
    points = pd.read_csv(tmp_path / "figures/a-curve.csv")
    assert points[["series", "x", "y"]].to_numpy().tolist() == [
        ["'=1+1", 1, 0.5],
        ["'=1+1", 2, 0.25],
    ]
    assert (tmp_path / "figures/a-curve-2.csv").read_text().split() == ["trials", "5"]


def test_a_users_figures_are_never_replaced(tmp_path):
    write(tmp_path)
    (mine := tmp_path / "figures/mine.svg").write_text("mine")
    write(tmp_path, overwrite=True)
    assert mine.read_text() == "mine"
    (edited := tmp_path / "figures/a-curve.svg").write_text("edited")
    with pytest.raises(EvenbandError, match=r"a-curve\.svg .* would be replaced"):
        write(tmp_path, overwrite=True)
    assert edited.read_text() == "edited"
