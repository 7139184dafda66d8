"""The manual's examples, run in order on a small simulated cohort, with training cut short."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from data.eeg_files import write_edf

from evenband.cli import main
from evenband.cli.commands import app
from evenband.experiment.job import Config
from evenband.training import recipes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORT = {"training": {"steps": 2}}
SMALL_AUDIT = {"windows": 60, "steps": 0, "similarity_windows": 8}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture
def workplace(small_cohort, tmp_path, monkeypatch):
    def short(name, changes):
        return recipes.make_recipe(name, recipes.merged(changes, SHORT))

    monkeypatch.setattr("evenband.experiment.job.make_recipe", short)
    for key, value in SMALL_AUDIT.items():
        monkeypatch.setitem(vars(Config().audit), key, value)  # the shared default
    for module in ("auditing", "evaluation", "pretraining", "decoding"):  # pages are slow to draw
        monkeypatch.setattr(f"evenband.api.{module}.write_report", lambda *_: None)
    shutil.copytree(small_cohort.parent, tmp_path / "cohort")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))  # MOABB writes to MNE's settings
    return tmp_path


def as_in_the_readme(folder):
    for seed in range(6):
        write_edf(folder / "recordings" / f"{seed // 2}_{'ab'[seed % 2]}.edf", seed)
    write_edf(folder / "tomorrow.edf", 9)


@pytest.mark.filterwarnings("ignore:::moabb", "ignore:Montage name")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.stem)
def test_examples_run(page, workplace):
    """A command on data that is not here is only parsed."""
    names = {}
    if page.stem == "README":
        as_in_the_readme(workplace)
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        elif language == "toml" and "models" in tomllib.loads(text):
            Path("suite.toml").write_text(text.replace("seeds = 3", "seeds = 1\ntask.folds = 2"))
        elif language == "toml":
            tomllib.loads(text)
        elif language == "sh":
            for line in re.findall(r"^evenband (.*)", text, re.M):
                words = shlex.split(re.sub(r"\$\w+", "1", line), comments=True)
                is_there = Path(words[2] if words[1] in ("--model", "--out") else words[1]).exists()
                if is_there != (words[0] == "simulate"):
                    main(words)
                else:
                    app.parse_args(words, exit_on_error=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
