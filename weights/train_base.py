"""Train evenband-base, the weights that ship in the package.

    python weights/train_base.py imagery.toml workload.toml matching.toml arithmetic.toml \
        ssvep.toml p300.toml

Each task file says where one public dataset is; the model card lists them. This script adds the
words, and what the imagery task may see.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import evenband
from evenband.data.opening import open_corpus
from evenband.models.checkpoint import CONFIG, WEIGHTS, load_tensors, save_tensors
from evenband.models.shipped import BASE_FOLDER

SENSORIMOTOR = ["FC5", "FC3", "FCz", "FC4", "FC6", "C5", "C3", "C1", "Cz", "C2", "C4", "C6"]
SENSORIMOTOR += ["CP5", "CP3", "CP4", "CP6"]


def sided(*wordings: str) -> dict[str, list[str]]:
    return {side: [words.format(side) for words in wordings] for side in ("left", "right")}


REST = ["resting", "rest", "relaxing, with no task", "resting state", "doing nothing", "idle"]
REST += ["baseline", "sitting quietly"]
ARITHMETIC = ["mental arithmetic", "doing sums in the head", "mental calculation", "mathematics"]
ARITHMETIC += ["serial subtraction", "counting backwards"]
FLICKER = ["looking at a light that flickers at {} Hz", "{} Hz flicker", "SSVEP at {} Hz"]
IMAGERY = sided(
    "imagined movement of the {} hand",
    "imagined movement of the {} fist",
    "{} hand",
    "{} fist",
    "{} motor imagery",
    "{} hand motor imagery",
    "imagining opening and closing the {} fist",
    "thinking of moving the {} arm",
    "the person imagines squeezing their {} hand",
)
GAZE = sided("eyes turned towards a cue on the {}", "looking to the {}", "eye movement to the {}")

# For each task file's name, the task keys of each task that is made of it.
TASKS = {
    "imagery": [
        {
            "instruction": ["Which hand is the person imagining moving?", "motor imagery"],
            "descriptions": IMAGERY,
            # The cue draws the eyes, which would be easier to read than the motor rhythm.
            "band": [8, 30],
            "pick": SENSORIMOTOR,
        },
        {
            "instruction": "Which way did the eyes turn?",
            "classes": {"left": "gaze left", "right": "gaze right"},
            "descriptions": {f"gaze {side}": words for side, words in GAZE.items()},
        },
    ],
    "arithmetic": [
        {
            "instruction": "Is the person resting or calculating?",
            "descriptions": {"rest": REST, "arithmetic": ARITHMETIC},
        }
    ],
    "workload": [
        {
            "instruction": "Which mental task is the person doing?",
            "descriptions": {
                "relax": REST,
                "arithmetic": ARITHMETIC,
                "stroop": ["the Stroop test", "naming the colour of a colour word"],
                "mirror": ["judging mirror images", "deciding whether two shapes are symmetric"],
            },
        }
    ],
    "ssvep": [
        {
            "instruction": "Which flickering light is the person looking at?",
            "descriptions": {
                "rest": ["looking at no flickering light", "no stimulus", *REST],
                **{f"{hz} Hz": [words.format(hz) for words in FLICKER] for hz in (13, 17, 21)},
            },
        }
    ],
    "matching": [
        {
            "instruction": "Does this picture match the one before?",
            "descriptions": {
                "first": ["seeing the first picture of a pair", "sample stimulus"],
                "same": ["seeing the same picture again", "match", "repeated picture"],
                "different": ["seeing a different picture", "non-match", "mismatch"],
            },
        }
    ],
    "p300": [
        {
            "instruction": ["Is this stimulus the rare target?", "P300 oddball"],
            "descriptions": {
                "non-target": [
                    "a frequent stimulus that is ignored",
                    "nontarget",
                    "standard",
                    "non-target stimulus",
                ],
                "target": [
                    "a rare stimulus that is attended",
                    "oddball",
                    "deviant",
                    "target stimulus",
                ],
            },
        }
    ],
}


def corpora(task_files: list[Path], **keys: object) -> list[object]:
    return [open_corpus(path, **own, **keys) for path in task_files for own in TASKS[path.stem]]


def ship(checkpoint: Path, folder: Path) -> None:
    """The encoder alone, without the hashes of the folders that the data lay in."""
    config = json.loads((checkpoint / CONFIG).read_text())
    for dataset in config["trained_on"]:
        dataset |= {"origins": [], "is_public": True}
    tensors = {f"encoder.{k}": v for k, v in load_tensors(checkpoint / WEIGHTS, "encoder.").items()}
    save_tensors(folder / WEIGHTS, tensors, config["steps"])
    (folder / CONFIG).write_text(json.dumps(config))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task_files", nargs="+", type=Path)
    work = Path(tempfile.gettempdir(), "evenband-base")  # the same command resumes
    data = corpora(parser.parse_args().task_files)
    ship(evenband.pretrain(*data, model="prime", out=work, precision="fp32"), BASE_FOLDER)
    shutil.rmtree(work)
