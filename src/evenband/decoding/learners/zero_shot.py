"""Decoding with nothing fitted: a tuned model's own answers, picked out by words."""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import torch

from evenband.data.task import Task
from evenband.data.vocabulary import TaskInWords
from evenband.data.windows import Windows
from evenband.decoding.decoder import Decoder, Wiring
from evenband.decoding.embedder import Block, Embedder
from evenband.decoding.features import Features
from evenband.decoding.heads import Readout, ReadoutSettings
from evenband.decoding.input_spec import InputSpec
from evenband.decoding.learners.learner import Fitted, InnerSplits, Learner
from evenband.decoding.wording import Match, meant_alike, spelled_alike
from evenband.errors import EvenbandError
from evenband.models.encoder import Encoder
from evenband.models.prime.encoder import ANSWERS, PrimeEncoder
from evenband.models.prime.inputs import coordinates
from evenband.models.text import embedded_texts
from evenband.text import listed
from evenband.training.runtime import CPU

_OFF_THE_MIDLINE_METRES = 0.01
_TRUST_IN_NEW_PEOPLE = 0.5  # the logits are those that suited the people it was tuned on


@dataclass(frozen=True)
class ZeroShot(Learner):
    encoder: Encoder
    task: Task
    needs_classes = True

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        decoder = features.memo(
            (self.encoder.identity(), "zero-shot"), lambda: self.decoder(train, features.spec)
        )
        return Fitted(decoder, None, np.empty((0, len(train.classes))), {}, mode="zero-shot")

    def decoder(self, windows: Windows, spec: InputSpec) -> Decoder:
        """Of `windows`, only the classes and the length are looked at."""
        encoder, classes = self.encoder, windows.classes
        if not isinstance(encoder, PrimeEncoder) or not encoder.settings.tasks:
            raise EvenbandError(
                f"A {encoder.kind} encoder knows no words, so it has no zero-shot answer. Give "
                "--model evenband-base, or a checkpoint of the recipe `prime`."
            )
        if len(classes) < 2:
            raise EvenbandError(
                "Zero-shot decoding chooses among two or more classes. Name them in the task, as "
                'in descriptions = { left = "imagined movement of the left hand", right = "..." }.'
            )
        match, reading, doubt = _read(TaskInWords.of(self.task, windows), encoder)
        doubt = doubt or (_unsuited(encoder, match, spec) if match else "")
        with CPU.seeded(0):
            head = Readout(ReadoutSettings(n_features=encoder.starts[-1], n_classes=len(classes)))
        weight = torch.zeros(len(classes), encoder.starts[-1])
        if match and not doubt:
            columns = [encoder.starts[match.task] + place for place in match.classes]
            weight[range(len(classes)), columns] = _TRUST_IN_NEW_PEOPLE
        else:
            doubt = f"No zero-shot answer: {doubt} Every class gets the same probability."
        state = {"linear.weight": weight, "linear.bias": torch.zeros(len(classes))}
        head.load_state_dict(state, strict=False)
        told = encoder.used_with(answers_only=True, reading="" if doubt else reading, doubt=doubt)
        wiring = Wiring(classes=classes, n_times=windows.n_times)
        return Decoder(Embedder([told], [Block(0, ANSWERS)], spec), [head], wiring).eval()


def _read(asked: TaskInWords, encoder: PrimeEncoder) -> tuple[Match | None, str, str]:
    """The match; how the words were taken; and why they have no answer, if so."""
    tasks, aside = encoder.settings.tasks, ""
    known = "; ".join(listed(task.classes) for task in tasks)
    match = spelled_alike(asked, tasks)
    if match is None and find_spec("sentence_transformers"):
        model = encoder.settings.text_model
        match = meant_alike(asked, tasks, lambda texts: embedded_texts(texts, model).numpy())
    elif match is None:
        install = 'pip install "evenband[text]"'
        by_name = asked.model_copy(update={"classes": dict.fromkeys(asked.classes, ())})
        if (match := spelled_alike(by_name, tasks)) is None:
            raise EvenbandError(
                f"The words for {listed(asked.classes)} are not those that the model was tuned on "
                f"({known}). Use those, or run: {install}"
            )
        aside = f" The class names decided this, since reading `descriptions` needs: {install}"
    if match is None or not match.is_near:
        words = listed(f'"{asked.wordings(name)[0]}"' for name in asked.classes)
        return None, "", f"{words} are far from every task that the model was tuned on ({known})."
    task = tasks[match.task]
    names = [list(task.classes)[place] for place in match.classes]
    pairs = zip(asked.classes, names, strict=True)
    taken = ", ".join(f'{ours} as "{task.wordings(theirs)[0]}"' for ours, theirs in pairs)
    return match, f"Zero-shot, taking {taken}.{aside}", ""


def _unsuited(encoder: PrimeEncoder, match: Match, spec: InputSpec) -> str:
    task = encoder.settings.tasks[match.task]
    across = coordinates(spec.channels)[encoder.rows_for(task, spec.channels), 0]
    where = f" among {listed(task.region.ch_names, 16)}" if task.region else ""
    if not len(across):
        return f"this task needs a channel{where}."
    sides = (across < -_OFF_THE_MIDLINE_METRES, across > _OFF_THE_MIDLINE_METRES)
    if task.mirrored and not all(side.any() for side in sides):
        return f"telling left from right needs a channel on each side of the head{where}."
    if task.band and min(task.band[1], spec.bandwidth) <= max(task.band[0], spec.task.band[0]):
        return f"this task rests on {task.band[0]:g}-{task.band[1]:g} Hz, which `band` leaves out."
    return ""
