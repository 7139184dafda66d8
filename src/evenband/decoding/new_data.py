"""Opening recordings as a decoder's training data was opened."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenband.data.corpus import Corpus, join
from evenband.data.cutting import all_windows
from evenband.data.filing import class_of, file_recordings
from evenband.data.flat import without_flat
from evenband.data.index import MANIFEST, Dataset, is_corpus
from evenband.data.listing import Listing
from evenband.data.numbers import value_of
from evenband.data.opening import DataLike, announce, cached, listed_data, resolve
from evenband.data.task import Task, anchored, read_task_keys
from evenband.data.windows import Windows
from evenband.decoding.centring import unmixed
from evenband.decoding.decoder import Decoder
from evenband.decoding.input_spec import InputSpec
from evenband.decoding.predictions import prediction_table
from evenband.errors import EvenbandError, validated
from evenband.models.channels import missing
from evenband.models.prime.encoder import PrimeEncoder
from evenband.progress import say
from evenband.recordings.options import SHAPING_KEYS
from evenband.recordings.transform import OF_WINDOWS, Preprocessing
from evenband.settings import KeyValues
from evenband.text import counted, listed
from evenband.training.runtime import Runtime

_UNLESS_FLAGGED = ("line_freq", "offset")  # another country's mains, another rig's markers
_FIXED = [key for key in (*Preprocessing.model_fields, "window") if key not in _UNLESS_FLAGGED]
_UNLESS_GIVEN = ("marker", "events", "rename", "reject", "stride", "restore_reference")
_MOST_SAID = 4


def keys_to_keep(corpus: Corpus) -> Task:
    """What a decoder remembers of its task. The rest describes particular files."""
    corpus.task.check_baseline()
    kept = {*_FIXED, *_UNLESS_FLAGGED, *_UNLESS_GIVEN, "label", "classes", "background"}
    kept |= {key for key in ("target", "positive") if getattr(corpus.task, key)}
    keys = corpus.task.model_dump(mode="json", include=kept)
    if corpus.task.montage and not Path(corpus.task.montage).is_file():
        keys["montage"] = corpus.task.montage  # numbered channels have taken its names
    events = None if corpus.task.target == "number" else corpus.event_classes
    return Task(**keys | {"classes": keys["classes"] or events or None})


def open_like(spec: InputSpec, data: DataLike, task_keys: KeyValues) -> Corpus:
    """`data`, preprocessed, windowed and labelled as `spec` says, where that applies."""
    datas = listed_data(data)
    flags, in_file = anchored(task_keys, Path.cwd()), {}
    if len(datas) == 1 and (path := _path(datas[0])) and path.suffix.lower() == ".toml":
        in_file = read_task_keys(path)
        datas = [in_file.pop("data")]
    own, fitted = in_file | flags, spec.task.given()
    imposed = _imposed(fitted, in_file, flags)
    inherited = {key: fitted[key] for key in _UNLESS_GIVEN if fitted.get(key) is not None}
    inherited["stride"] = spec.task.stride or 0  # one window at each event, as in its training
    is_prepared = any(map(_is_prepared, datas))
    if spec.task.uses_events and own.get("label", "events") == "events" and not is_prepared:
        # Before reading, since `classes` may claim an event that would otherwise mark bad signal.
        inherited |= {key: fitted.get(key) for key in ("label", "classes", "background")}
    if spec.averages:
        inherited.setdefault("restore_reference", True)
    inherited |= {key: fitted[key] for key in fitted.keys() & {"montage"}}
    # Other channels are not read, so they neither enter an average nor get a window rejected.
    renamed = own.get("rename", inherited.get("rename", {}))
    inherited["pick"] = list(dict.fromkeys([*spec.channels.ch_names, *renamed]))
    keys = {**inherited, **own, **imposed}
    if is_prepared:
        keys = {k: v for k, v in keys.items() if k not in SHAPING_KEYS or k in flags}

    found = list(_prepared(datas, keys))
    shards = [_labelled(shard, fitted) for shard in join(found).shards]
    for name in (key for key in _FIXED if key not in OF_WINDOWS):
        _check_prepared(shards[0], name, imposed.get(name))
    doubtful = [key for key in ("marker", "rename") if keys.get(key) and key not in own]
    corpus = Corpus(_retried(shards, datas, keys, doubtful))
    announce(corpus)
    return corpus


def windows_for(
    spec: InputSpec, corpus: Corpus, slides: bool = False
) -> tuple[Windows, dict[str, str]]:
    """The windows of each file whose channels will do, and why any other file gives none."""
    refused = dict(zip(corpus.skipped["recording"], corpus.skipped["reason"], strict=True))
    windows, usable = all_windows(corpus, slides), []
    problems = []
    for index, names in corpus.files.groupby("montage")["recording"]:
        ch_names = corpus.montages[index].ch_names
        if refusal := spec.refusal(ch_names):
            refused |= dict.fromkeys(names, refusal)
            problems.append(f"{listed(names)} {refusal}")
            continue
        usable.append(index)
        if absent := missing(spec.usual, ch_names):
            say(f"Going on without {listed(absent, 64)} in {listed(names, 3)}.")
    windows = _rest(windows, windows.table["montage"].isin(usable), problems)
    table = windows.table
    if corpus.task.uses_events and not slides and (uncued := table["label"].isna()).any():
        events = f" ({listed(corpus.task.classes)})" if corpus.task.classes else ""
        files = listed(table["recording"][uncued].unique(), 3)
        say(f"None of the decoder's events{events} is in {files}, so windows lie end to end.")
    narrow = table[spec.lacks(table["bandwidth"])]
    if len(narrow):
        say(
            f"Nothing above {narrow['bandwidth'].min():g} Hz is usable in "
            f"{listed(narrow['recording'].unique(), 3)}, and the decoder was fitted on up to "
            f"{spec.bandwidth:g} Hz. Its score may not hold; `fit` with a narrower `band`."
        )
    return windows, refused | say_what_is_left_out(windows)


def predictions_for(
    decoder: Decoder, corpus: Corpus, runtime: Runtime, slides: bool = False
) -> pd.DataFrame:
    windows, refused = windows_for(decoder.spec, corpus, slides)
    windows, uncentrable = _centrable(decoder, windows)
    windows = without_flat(windows) if decoder.spec.masks else windows
    table, logits = windows.table, decoder.window_logits(windows, runtime, "Predicting")
    rows = prediction_table(table, logits, decoder.target)
    absent = [", ".join(missing(decoder.spec.usual, cap.ch_names)) for cap in windows.montages]
    rows["rejected"] = table["rejected"]
    rows["missing_channels"] = table["montage"].map(dict(enumerate(absent)))
    if familiar := decoder.spec.familiar:
        differences = familiar.differences(decoder.spec.taken(windows))
        rows["unfamiliar"] = np.any([np.zeros(len(rows), bool), *differences.values()], axis=0)
        rows.attrs["unfamiliar"] = list(differences)
        for words, which in sorted(differences.items(), key=lambda pair: -pair[1].sum())[
            :_MOST_SAID
        ]:
            files = listed(table["recording"][which].unique(), 3)
            say(f"Unfamiliar {words} ({counted(which.sum(), 'window')} of {files}).")
    for encoder in decoder.embedder.encoders:
        if isinstance(encoder, PrimeEncoder):
            for remark in encoder.remarks(decoder.spec.channels):
                say(remark)
            if doubt := encoder.settings.doubt:
                rows["prediction"], rows["doubt"] = None, doubt
    if table["label"].isna().all():
        del rows["label"]
    if n_rejected := int(table["rejected"].sum()):
        say(f"Over the `reject` limit, and flagged: {counted(n_rejected, 'window')}.")
    rows.attrs["refused"] = refused | uncentrable
    return rows


def _centrable(decoder: Decoder, windows: Windows) -> tuple[Windows, dict[str, str]]:
    """Those that a calibrated decoder can answer, and why it cannot for any other file."""
    if not (unit := decoder.wiring.centred_by):
        return windows, {}
    refused, problems = dict[str, str](), []
    for _, own in windows.table.groupby(unit):
        if reason := unmixed(own, decoder.classes, decoder.spec.task.uses_events):
            refused |= dict.fromkeys(own["recording"], reason)
            problems.append(f"{listed(own['recording'].unique(), 3)}: {reason}")
    return _rest(windows, ~windows.table["recording"].isin(refused), problems), refused


def _rest(windows: Windows, is_usable: pd.Series, problems: Sequence[str]) -> Windows:
    if not is_usable.any():
        raise EvenbandError("\n".join(problems))
    for problem in problems:
        say(f"No rows: {problem}")
    return windows[is_usable.to_numpy()]


def files_of(corpus: Corpus) -> Iterator[Path]:
    """What it was read from, which no result may replace."""
    for shard in corpus.shards:
        data, usable = shard.task.data, shard.index["recording"][shard.index["reason"].isna()]
        yield from filter(None, [data, shard.task.table, *(data / name for name in usable if data)])


def say_what_is_left_out(windows: Windows) -> dict[str, str]:
    """Returns the reason for each file that gives no window."""
    for reason, count in windows.tally["events_without_window"].items():
        say(f"{counted(count, 'event')} gave no window: {reason}.")
    left_out = {file["recording"]: file["reason"] for file in windows.tally["recordings_left_out"]}
    if left_out:
        say(f"No window fits in {listed(left_out)}.")
    return left_out


def _imposed(fitted: KeyValues, in_file: KeyValues, flags: KeyValues) -> KeyValues:
    """The decoder's keys that win over a task file's. A flag may not contradict the fixed ones."""
    asked = validated(Task, {**in_file, **flags}, "The task").model_dump(mode="json")
    imposed = {}
    for key in (*_FIXED, *_UNLESS_FLAGGED):
        if key not in fitted or (key in flags and key not in _FIXED):
            continue
        imposed[key] = fitted[key]
        if asked[key] != fitted[key] and key in flags:
            raise EvenbandError(
                f"The decoder was fitted with {key} = {fitted[key]!r}, and cannot take "
                f"{asked[key]!r}. Leave `{key}` out, or fit a decoder with that value."
            )
        if asked[key] != fitted[key] and key in in_file:
            say(f"Using the decoder's {key} = {fitted[key]!r}, not the task file's {asked[key]!r}.")
    return imposed


def _check_prepared(shard: Dataset, key: str, fitted: object) -> None:
    prepared = shard.task.model_dump(mode="json")[key]
    if prepared != fitted:
        raise EvenbandError(
            f"{shard.name} was prepared with {key} = {prepared!r}, but the decoder was fitted "
            f"with {fitted!r}. Give the folder of recordings instead."
        )


def _prepared(
    datas: Sequence[DataLike], keys: KeyValues, only: Collection[str] | None = None
) -> Iterator[Dataset]:
    for item in resolve(datas, keys):
        if not isinstance(item, Listing):
            yield item
        elif only is None or not item.recordings.keys() & only:
            yield cached(item)
        else:
            wanted = {name: file for name, file in item.recordings.items() if name in only}
            yield cached(replace(item, recordings=wanted))


def _retried(
    shards: list[Dataset], datas: Sequence[DataLike], keys: KeyValues, doubtful: list[str]
) -> list[Dataset]:
    """Files that an inherited `marker` or `rename` does not fit are read again without it."""
    choices = [[key] for key in doubtful] + [doubtful] * (len(doubtful) > 1)
    extra = []
    for without in choices:
        troubled = {name for s in shards for name in s.index["recording"][_is_troubled(s.index)]}
        if not troubled:
            break
        fewer = {key: value for key, value in keys.items() if key not in without}
        for number, again in enumerate(_prepared(datas, fewer, troubled)):
            first = shards[number].index
            its_troubled = again.index["recording"].isin(first["recording"][_is_troubled(first)])
            mended = again.index[its_troubled & ~_is_troubled(again.index)]
            rest = first[~first["recording"].isin(mended["recording"])]
            shards[number] = replace(shards[number], index=rest.reset_index(drop=True))
            extra.append(
                replace(again, index=mended.reset_index(drop=True), task=shards[number].task)
            )
    return [shard for shard in shards + extra if len(shard.index)]


def _is_troubled(index: pd.DataFrame) -> pd.Series:
    """Skipped, or with two channels of one name."""
    return index["reason"].notna() | index["dropped"].astype(str).str.contains('"duplicate')


def _labelled(shard: Dataset, fitted: KeyValues) -> Dataset:
    """With the decoder's `label` and `classes`, if the data has such labels and none of its own."""
    task, label, classes = shard.task, fitted.get("label"), fitted.get("classes")
    has_column = shard.table is not None and label in shard.table.columns
    if task.label is None and (label == "events" or has_column):
        task = task.updated({"label": label})
    if task.target is None and task.label == label:
        # A few people's ages are still numbers. Names in paths may be anything, and are left so.
        is_known = label is not None or _are_numbers(shard, task)
        task = task.updated({"target": fitted.get("target")}) if is_known else task
    if task.classes is None and classes and task.uses_events == (label == "events"):
        mapped = task.updated({"classes": classes})
        if task.uses_events:
            task = mapped
        else:  # files may be labelled with the classes' own names
            labels = file_recordings(shard.index["recording"].tolist(), task, shard.table).fields
            task = mapped if class_of(labels["label"].dropna(), mapped) else task
    return replace(shard, task=task)


def _are_numbers(shard: Dataset, task: Task) -> bool:
    labels = file_recordings(shard.index["recording"].tolist(), task, shard.table).fields["label"]
    return bool(labels.dropna().map(value_of).notna().all())


def _path(data: DataLike) -> Path | None:
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) else None


def _is_prepared(data: DataLike) -> bool:
    path = _path(data)
    return isinstance(data, Corpus) or bool(path and (is_corpus(path) or path.name == MANIFEST))
