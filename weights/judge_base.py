"""Judge evenband-base's recipe on people and datasets that it was not trained on.

    python weights/judge_base.py QUESTION TASK.toml... [--other TASK.toml...]

The task files are those of train_base.py. The shipped weights saw all of them, so each question
trains the recipe again without what it tests. `--other` tasks are never trained on.

    thirds      without each third of the people in turn: zero-shot scores on that third
    people      without the second third: `auto` on those people, with and without it
    datasets    without half of the datasets in turn: frozen probes on those that were left out
    ablations   zero-shot on the second third, in fewer steps, with each part removed
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from train_base import TASKS, corpora

import evenband
from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.opening import open_corpus
from evenband.dsp.bands import Band
from evenband.experiment.job import AutoSettings
from evenband.models.channels import standard_montage
from evenband.models.pooling import Pooling, View
from evenband.models.prime.encoder import PrimeEncoder
from evenband.models.prime.plain import PLAIN_PARTS
from evenband.models.spectra import band_pass
from evenband.training.pretraining import Pretraining
from evenband.training.recipes import make_recipe
from evenband.training.runtime import CPU

WORK = Path(tempfile.gettempdir(), "evenband-base-judged")  # the same command resumes
SHORT = {"steps": 400, "batch_size": 128}
ABLATIONS = {
    "the whole recipe": {},
    "no masked stage": {"objective": {"first_stage": 0}},
    "no frequency cutoff": {"objective": {"cutoff": 0}},
    "no Q-Former": {"encoder": {"former_layers": 0}},
    "no conditioning": {"encoder": {"conditions": []}},
    "task conditioning alone": {"encoder": {"conditions": ["task"]}, "objective": {"adversary": 0}},
    "random prototypes": {"objective": {"words": False}},
    "no mirror": {"encoder": {"mirror": False}},
}


def held_out(corpus: Corpus, third: int | None = 1) -> list[str]:
    people = sorted(corpus.recordings["subject"].unique())
    return people[third::3] if len(people) > 1 and third is not None else []


def trained(name: str, data: list, changes: dict, third: int | None = 1) -> Path:
    allowed = [~c.recordings["subject"].isin(held_out(c, third)).to_numpy() for c in data]
    (folder := WORK / name).mkdir(parents=True, exist_ok=True)
    Pretraining(make_recipe("prime", changes), data, allowed, CPU, 0).run(folder, name)
    return folder


def balanced(labels: np.ndarray, guesses: np.ndarray) -> float:
    return float(np.mean([np.mean(guesses[labels == k] == k) for k in np.unique(labels)]))


@torch.no_grad()
def zero_shot(folder: Path, data: list, third: int = 1) -> dict[str, str]:
    """Each task's score on its test people, with the mean probability of the likeliest class."""
    encoder, found = evenband.load(folder).used_with(answers_only=True), {}
    for number, corpus in enumerate(data):
        windows = labelled_windows(corpus)
        windows = windows[windows.table["subject"].isin(held_out(corpus, third)).to_numpy()]
        if not len(windows):
            continue
        windows = windows[(windows.table["montage"] == windows.table["montage"].mode()[0]).values]
        signal, (cap,) = (
            torch.tensor(windows.read(np.arange(len(windows)))),
            windows.present_montages,
        )
        views = {f"{corpus.name} ({windows.classes[0]})": (signal, cap)}
        if encoder.settings.tasks[number].region:
            three = standard_montage(("C3", "Cz", "C4"))
            central, front, back = (
                signal[:, [cap.ch_names.index(name) for name in names]]
                for names in (three.ch_names, ("FC3", "FCz", "FC4"), ("CP3", "Cz", "CP4"))
            )
            views |= {"C3, Cz, C4": (central, three), "those, bipolar": (front - back, three)}
        for name, (values, montage) in views.items():
            answers = torch.cat([encoder.encode(x, montage)[:, 0, 0] for x in values.split(64)])
            logits = answers[:, encoder.starts[number] : encoder.starts[number + 1]]
            sure = (logits / 2).softmax(1).amax(1).mean()
            found[name] = f"{balanced(windows.labels, logits.argmax(1).numpy()):.3f} ({sure:.2f})"
            if len(montage.ch_names) == 3:
                power = band_pass(values, (Band(8, 30),))[:, :, 0].var(-1)
                rule = balanced(windows.labels, (power[:, 2] > power[:, 0]).numpy())
                found[name] += f", rule {rule:.3f}"
    return found


def scores(task: Path, models: object, **keys: object) -> str:
    rows = evenband.evaluate(task, models, controls="none", precision="fp32", **keys)["results"]
    return ", ".join(f"{row['model']} {row['balanced_accuracy']:.3f}" for row in rows[:-1])


def thirds(files: list[Path], _: list[Path]) -> None:
    data = corpora(files)
    for third in range(3):
        print(zero_shot(trained(f"third {third}", data, {}, third), data, third), flush=True)


def people(files: list[Path], _: list[Path]) -> None:
    folder = trained("third 1", corpora(files), {})
    imagery = next(path for path in files if path.stem == "imagery")
    new, plain = held_out(open_corpus(imagery)), list(AutoSettings().models)
    splits = [{"train": new[n : n + 4], "test": new[:n] + new[n + 4 :]} for n in (0, 4, 8)]
    splits.append({"train": new[:10], "test": new[10:]})
    for split in splits:
        for members in (plain, [*plain, str(folder)]):
            config = {"auto": {"models": members}, "encoder": {"prime": {"answers_only": True}}}
            found = scores(imagery, "auto", split=split, config=config)
            print(len(split["train"]), "people,", len(members), "members:", found, flush=True)


class InputsAlone(PrimeEncoder):
    """The plain features that the encoder passes on, with no network."""

    kind = "inputs-alone"

    def views(self, poolings: Sequence[Pooling]) -> list[View]:
        return [view for view in super().views(poolings) if view.part in PLAIN_PARTS]


def datasets(files: list[Path], others: list[Path]) -> None:
    alone = InputsAlone(PrimeEncoder.settings_type(width=4, layers=0)).eval()
    for half in (0, 1):
        left_out = files[half::2]
        data = corpora([path for path in files if path not in left_out])
        folder = trained(f"half {half}", data, {"training": {"steps": 600}}, None)
        for task in left_out + others * (half == 1):
            models = {"trained": folder, "inputs alone": alone}
            print(task.stem, scores(task, models), flush=True)


def ablations(files: list[Path], _: list[Path]) -> None:
    data = corpora(files)
    for name, changes in ABLATIONS.items():
        print(
            name, zero_shot(trained(name, data, {"training": SHORT, **changes}), data), flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question", choices=["thirds", "people", "datasets", "ablations"])
    parser.add_argument("task_files", nargs="+", type=Path, help=f"named as {', '.join(TASKS)}")
    parser.add_argument("--other", nargs="*", type=Path, default=[])
    arguments = parser.parse_args()
    globals()[arguments.question](arguments.task_files, arguments.other)
