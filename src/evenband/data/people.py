"""Which subject names are one person.

Where a name leaves a doubt, it is grouped: two people taken for one cost a little power, but one
person taken for two inflates the score.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path, PurePosixPath

import pandas as pd

from evenband.data.filing import one_spelling
from evenband.data.names import grouped, name_key
from evenband.errors import EvenbandError
from evenband.storage import read_json
from evenband.text import listed

_SESSION = re.compile(
    r"""[-_. ]*(?<![a-z])(?:
        (?:ses|task|acq|run)-[a-z0-9+]+
        | (?:ses|sess|session|run|visit|day|night|week|month|wave|block|trial|timepoint)
          [-_. ]?(?:\d+|[a-d](?![a-z]))
        | (?:pre|post|baseline|follow[-_ ]?up|retest)(?![a-z])
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_SEPARATORS = "-_. "
# A stem and the rest, as in `S001R04` and `07b`, then `p07_2` and `07 (copy)`, then `ann_2`.
_STEM_AND_REST = re.compile(
    r"(\D*\d+)([rstvd]\d\d?|[a-d])|(.*?\d[a-z]?)[-_. ]+(.+)|(\D+?)[-_. ]+([rtv]?\d\d?|\(\d\))",
    re.IGNORECASE,
)
_PERSON_WORD = r"(?:p|pp|pt|vp|id|pat|patient|participant|sub|subj|subject)[-_ ]?"
_PERSON = re.compile(rf"(?:{_PERSON_WORD}|s)(\d+)", re.IGNORECASE)
_OF_MANY_PEOPLE = re.compile(
    r"(?:site|cent(?:re|er)|lab|clinic|hospital|study|cohort|group|grp|pair|dyad)[-_ ]?\w?\d*"
    r"|\D*(?:19|20)\d\d(?:\d{4})?",
    re.IGNORECASE,
)
_TELLS_PEOPLE_APART = re.compile(
    rf"{_PERSON_WORD}\d.*|\d{{3,5}}|patients?|controls?|ctrl|hc|healthy", re.IGNORECASE
)
_MOST_SITES = 3


def name_people(files: pd.DataFrame, from_pattern: bool) -> tuple[pd.Series, pd.Series, list[str]]:
    """Each file's person, its subject as named, and notes on what was grouped or kept apart.

    `files` has `subject`, `session`, `raw_label` and `study`. Names that come from BIDS or a
    table, and not `from_pattern`, were meant as people, so less is read into them.
    """
    people, named = files["subject"].copy(), files["subject"].copy()
    known = files[files["subject"].notna()]
    studies = _studies(known)
    notes = []
    if len(studies) > 1:
        notes.append(
            f"These are separate BIDS datasets, each with its own people: {listed(studies)}. If "
            'they share their people, name the folder as a session: pattern = "{session}/**".'
        )
    for study, rows in studies.items():
        names, labels = (known.loc[rows, column].tolist() for column in ("subject", "raw_label"))
        person_of = _people(names, labels, from_pattern)
        prefix = f"{study}/" if study else ""
        people[rows] = [prefix + person_of[name] for name in names]
        named[rows] = [prefix + name for name in names]
        notes += _notes(person_of)
    return people, named, notes


def without_session(name: str) -> str:
    """`sub-07` for `sub-07_ses-2`. It is empty for a name such as `visit2`."""
    return _SESSION.sub("", name).strip(_SEPARATORS)


def studies_of(paths: Iterable[str], folder: Path | None) -> list[str | None]:
    """For each path below `folder`, the outermost raw BIDS dataset within that holds it."""

    @cache
    def study(below: PurePosixPath) -> str | None:
        if folder is None or {"derivatives", "sourcedata"} & {*below.parts}:
            return None
        outer = study(below.parent) if below.parts else None
        if outer:
            return outer
        try:
            description = read_json(folder / below / "dataset_description.json")
        except OSError:
            return None
        except EvenbandError:  # a faulty one still marks a dataset
            description = {}
        is_derived = (
            isinstance(description, dict) and description.get("DatasetType") == "derivative"
        )
        return None if is_derived else "/".join(below.parts)

    return [study(PurePosixPath(path).parent) for path in paths]


def _studies(files: pd.DataFrame) -> dict[str, pd.Index]:
    """The rows of each BIDS dataset if a name occurs in several, or else all rows under ""."""
    inside = files[files["study"].notna()]
    if inside["study"].nunique() > 1:
        folders = zip(inside["study"], inside["session"], strict=True)
        study = pd.Series(
            [
                without_session("/".join(part for part in folder.split("/") if part != session))
                for folder, session in folders
            ],
            inside.index,
        )
        if study.groupby(inside["subject"].map(name_key)).nunique().max() > 1:
            by_study = files.groupby(study.reindex(files.index, fill_value="")).groups
            return {str(name): rows for name, rows in by_study.items()}
    return {"": files.index}


def _people(names: list[str], labels: list[str | None], from_pattern: bool) -> dict[str, str]:
    stems = {name: without_session(name) or name for name in dict.fromkeys(names)}
    if from_pattern:
        shorter = _without_suffixes(set(stems.values()))
        stems = {name: shorter.get(stem, stem) for name, stem in stems.items()}
    keys = {stem: name_key(stem) for stem in stems.values()}
    labels_of = defaultdict(set)
    for name, label in zip(names, labels, strict=True):
        labels_of[keys[stems[name]]].add(label)
    bare = _with_and_without_letter(labels_of)
    spelled = one_spelling(map(stems.__getitem__, names), lambda s: bare.get(keys[s], keys[s]))
    if len(set(spelled.values())) == len(stems):
        return {name: name for name in stems}
    return {name: spelled[stem] for name, stem in stems.items()}


def _without_suffixes(names: Collection[str]) -> dict[str, str]:
    """The stems of names such as `07_1` and `07_2`, unless those look like sites or groups."""
    cuts = {}
    for name in names:
        if match := _STEM_AND_REST.fullmatch(name):
            stem, rest = filter(None, match.groups())
            is_of_person = _PERSON.fullmatch(stem) and rest.isdigit()
            if is_of_person or not (
                _OF_MANY_PEOPLE.fullmatch(stem) or _TELLS_PEOPLE_APART.fullmatch(rest)
            ):
                cuts[name] = stem
    if not cuts:
        return {}
    sizes = Counter(name_key(cuts.get(name, name)) for name in names)
    stems = set(cuts.values())
    n_stems, largest = len(set(map(name_key, stems))), max(sizes.values())

    def is_person(stem: str) -> bool:
        if not re.search(r"\d", stem):  # `ann_1` and `bo_1`, or `AD_1` and `HC_1`
            return n_stems > max(largest, _MOST_SITES)
        return bool(_PERSON.fullmatch(stem)) or n_stems >= min(largest, _MOST_SITES + 1)

    people = set(filter(is_person, stems))
    shorter = {name: stem for name, stem in cuts.items() if stem in people}
    return shorter if any(sizes[name_key(stem)] > 1 for stem in people) else {}


def _with_and_without_letter(labels_of: Mapping[str, set[str | None]]) -> dict[str, str]:
    """`p7` is `7` if they share a label. Otherwise they are likely a patient and a control."""
    numbers = {key: match[1] for key in labels_of if (match := _PERSON.fullmatch(key))}
    return {key: n for key, n in numbers.items() if labels_of[key] & labels_of.get(n, set())}


def _notes(person_of: Mapping[str, str]) -> list[str]:
    if len(set(person_of.values())) == len(person_of):
        return []
    groups = grouped(person_of, person_of.__getitem__).values()
    merged = [" = ".join(group[:3]) + " = ..." * (len(group) > 3) for group in groups if group[1:]]
    return [
        f"Subjects that differ only in spelling or by a session count as one person: "
        f"{listed(merged, 4)}. If they are several, name them in a `table` with `file` and "
        "`subject` columns, in place of {subject}."
    ]
