"""From one person's recordings to their own decoder, with what is to be expected of it."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from evenband.data.corpus import Corpus
from evenband.data.flat import without_flat
from evenband.data.provenance import overlap
from evenband.data.sessions import in_time_order
from evenband.data.splits import Fold
from evenband.data.windows import Windows
from evenband.decoding.adapting.person import Lesson, Person
from evenband.decoding.centring import unmixed
from evenband.decoding.decoder import Decoder
from evenband.decoding.new_data import windows_for
from evenband.decoding.predictions import prediction_table
from evenband.decoding.stored import WITHIN_A_RUN
from evenband.errors import EvenbandError
from evenband.evaluation.uncertainty import interval, mean_hits
from evenband.experiment.anonymity import training_record
from evenband.experiment.job import PathLike
from evenband.progress import say
from evenband.settings import KeyValues
from evenband.text import counted, listed
from evenband.training.runtime import Runtime

_FEWEST_UNLABELLED = 4


def check_adaptable(decoder: Decoder, model: object, out: PathLike) -> None:
    if decoder.target.is_number:
        raise EvenbandError(
            "This decoder predicts a number, and `adapt` takes only decoders of classes. If the "
            'number varies within a person, `fit` on their own recordings with split = "within".'
        )
    if (usual := decoder.wiring.usual) and usual.label_is_the_persons:
        raise EvenbandError(
            "This decoder's label is the person's own, as a diagnosis is. Adapting to a person "
            "would erase what it reads. Use `predict` with the decoder as it is."
        )
    if isinstance(model, str | os.PathLike):
        folder = Path(model).expanduser().resolve()
        if Path(out).expanduser().resolve() in (folder, folder / WITHIN_A_RUN):
            raise EvenbandError(f"{out} holds the original, which is kept. Choose another --out.")


def adapted_to(corpus: Corpus, decoder: Decoder, uses_labels: bool, runtime: Runtime) -> Decoder:
    windows = _windows(corpus, decoder)
    is_labelled = windows.table["label"].notna().to_numpy()
    if uses_labels and is_labelled.any():
        person = Person.of(decoder, _checked(windows[is_labelled], decoder), runtime)
        adapted, score = _with_labels(person)
        score = {**score, "overlap": _was_trained_on(decoder, corpus)}
    else:
        is_cued = corpus.task.uses_events and is_labelled.any()  # files without cues hold no trials
        person = Person.of(decoder, windows[is_labelled] if is_cued else windows, runtime)
        adapted, score = _without_labels(person, corpus, bool(decoder.wiring.centred_by))
    kept = {key: decoder.score[key] for key in ("model", "mode") if key in decoder.score}
    adapted.score = {**kept, **score, "n_windows": len(person.windows), "original": decoder.score}
    adapted.trained_on = [*decoder.trained_on, *training_record(corpus)]
    if familiar := decoder.spec.familiar:
        own = familiar.moved_to(decoder.spec.taken(person.windows))
        adapted.embedder.spec = decoder.spec.model_copy(update={"familiar": own})
    return adapted


def _windows(corpus: Corpus, decoder: Decoder) -> Windows:
    windows, _ = windows_for(decoder.spec, corpus)
    table = windows.table
    if len(people := table["subject"].dropna().unique()) > 1:
        raise EvenbandError(
            f"{corpus.name} holds {len(people)} subjects ({listed(people, 4)}), and a decoder is "
            'adapted to one. Give their files alone, or narrow `pattern`, as in "{subject=07}07_*".'
        )
    is_usable = ~(table["rejected"] | table["copy"] | table["contested"]).to_numpy()
    if not is_usable.any():
        raise EvenbandError(
            f"{corpus.name}: every window is over the `reject` limit, or filed under two labels. "
            "Check `unit` and the files' names."
        )
    if n_left_out := int((~is_usable).sum()):
        say(f"Left out {counted(n_left_out, 'window')}, as rejected or as copies.")
    order = in_time_order(table)
    windows = windows[order[is_usable[order]]]
    return without_flat(windows) if decoder.spec.masks else windows


def _checked(windows: Windows, decoder: Decoder) -> Windows:
    found, classes = windows.table["label"].unique().tolist(), decoder.classes
    if unknown := [name for name in found if name not in classes]:
        raise EvenbandError(
            f"The decoder has no class {listed(unknown)}: its classes are {listed(classes, 40)}. "
            "Map the labels to them with `classes`, or ignore the labels with --no-labels."
        )
    if absent := [name for name in classes if name not in found]:
        raise EvenbandError(
            f"No trial has the class {listed(absent)}, so adapting would turn the decoder away "
            "from it. Record some trials of every class, or `fit` a decoder with fewer `classes`."
        )
    return replace(windows, classes=classes)


def _was_trained_on(decoder: Decoder, corpus: Corpus) -> bool:
    everything = Fold("recording", (), test=tuple(corpus.recordings["recording"]))
    if seen := overlap(decoder.trained_on, corpus, everything):
        say(
            f"The decoder was trained on {listed(seen, 3)}, so the expected score is too high. "
            "For one that holds, adapt to a new recording."
        )
    return bool(seen)


def _with_labels(person: Person) -> tuple[Decoder, KeyValues]:
    lesson = Lesson(person)
    (decoder, own_share), person = lesson.adapted(), lesson.person
    table, target = person.windows.table, decoder.target
    before, after = (
        prediction_table(table, logits, target)
        .assign(fold=0, subject=None, recording="")
        .assign(onset=np.arange(len(table)))
        for logits in (person.logits(person.decoder), lesson.held_out)
    )
    score = {
        name: float(mean_hits(rows).groupby("label")["hit"].mean().mean())
        for name, rows in (("before", before), ("balanced_accuracy", after))
    }
    if not lesson.alternates:
        say(
            "Some class was recorded in one stretch, so drift could give it away, and the score "
            "may be too high. Let the classes alternate, or add a second recording."
        )
    ci, unit = interval(after)
    score |= {"own_share": round(own_share, 3)}
    return decoder, {"adapted": "with labels", **score, "ci": ci, "ci_over": unit}


def _without_labels(
    person: Person, corpus: Corpus, is_calibrated: bool
) -> tuple[Decoder, KeyValues]:
    decoder, table = person.decoder, person.windows.table
    if len(table) < _FEWEST_UNLABELLED:
        raise EvenbandError(
            f"{corpus.name} gives {counted(len(table), 'window')}, and aligning needs "
            f"{_FEWEST_UNLABELLED} or more. Record for longer."
        )
    if is_calibrated:  # it was fitted for nothing else than the centring that it has now had
        if reason := unmixed(table, decoder.classes, decoder.spec.task.uses_events):
            raise EvenbandError(f"{corpus.name}: {reason}")
        return decoder, {"adapted": "without labels"}
    if (usual := decoder.wiring.usual) is None:
        raise EvenbandError(
            "This decoder has no record of its training scores, which aligning without labels "
            "needs. Give labelled trials, or `fit` it again with this version."
        )
    if table["label"].notna().all() and corpus.task.uses_events:
        # A cue of no known class may stand for any.
        cues = set(table["label"])
        is_mixed = cues >= set(decoder.classes) or cues.isdisjoint(decoder.classes)
    else:
        is_mixed = not decoder.spec.task.uses_events and usual.spans_classes(
            person.logits(decoder), table["recording"]
        )
    say(
        "Aligning without labels, on the assumption that the classes are mixed as in training."
        if is_mixed
        else "Aligning without labels. These windows may all be of one class, so only a bias that "
        "no mix of classes explains is removed. Labelled trials would do more."
    )
    return person.aligned(is_mixed), {"adapted": "without labels"}
