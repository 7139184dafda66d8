"""A zero-shot decoder for recordings that need have no labels."""

from dataclasses import replace
from typing import Any

from evenband.data.corpus import Corpus
from evenband.data.cutting import all_windows
from evenband.data.vocabulary import plain
from evenband.decoding.decoder import Decoder
from evenband.decoding.input_spec import InputSpec
from evenband.decoding.learners.zero_shot import ZeroShot
from evenband.decoding.new_data import keys_to_keep
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_model
from evenband.experiment.sources import Context


def zero_shot_decoder(model: Any, corpus: Corpus, job: Job) -> Decoder:
    """It chooses among all the classes that the task names, whether or not they occur."""
    task, windows = corpus.task, all_windows(corpus)
    labels = task.classes or {}
    described = (labels.get(name, name) for name in task.descriptions or ())
    named = [*(labels.values() or windows.classes), *described]
    classes = list({plain(name): name for name in reversed(named)}.values())
    encoder = resolve_model(model, job).source.encoder(Context(job))
    windows = replace(windows, classes=sorted(classes, key=named.index))
    return ZeroShot(encoder, task).decoder(windows, InputSpec.of(windows, keys_to_keep(corpus)))
