"""Tables with a row per subject or file: which row belongs to which recording."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from evenband.data.names import grouped, label_key, match_names, name_key, spelling_key
from evenband.errors import EvenbandError
from evenband.progress import say_once
from evenband.recordings.tables import find_column, read_text_table
from evenband.text import listed

BIDS_TABLE = "participants.tsv"

# Headers, in any case and spacing, from the most telling to the least.
_HEADERS = {
    "file": ("file_path", "path", "file_name", "filename", "file", "recording"),
    "subject": (
        *("participant_id", "subject_id", "subject", "participant", "patient_id"),
        *("subj_id", "subj", "sub_id", "sub", "id", "patient"),
    ),
    "session": ("session_id", "session", "ses"),
}
_KEY_HEADERS = _HEADERS["file"] + _HEADERS["subject"]
_BLANKS = {"", "n/a", "#n/a", "na", "nan", "null", "?"}
_NUMBERED = re.compile(r" \(\d+\)$")

Fields = dict[str, str]
"""Those of `subject`, `session` and `label` that are known for a file."""


def read_label_table(path: Path) -> pd.DataFrame:
    """BIDS's `participants.tsv` also gets a row for each session in the subjects' own tables."""
    sessions = session_tables(path.parent) if path.name == BIDS_TABLE else []
    table = _read(path) if path.is_file() or not sessions else pd.DataFrame({"participant_id": []})
    return _with_sessions(table, sessions) if sessions else table


def columns_used(table: pd.DataFrame, asked: Sequence[str]) -> list[str]:
    """Those that say whom a row is about, and those that are `asked` for by name."""
    keys = {find_column(table, *headers) for headers in _HEADERS.values()}
    return [name for name in table if name in keys or find_column([name], *asked)]


def session_tables(bids_root: Path) -> list[Path]:
    return sorted(bids_root.glob("sub-*/sub-*_sessions.tsv"))


def _with_sessions(table: pd.DataFrame, files: list[Path]) -> pd.DataFrame:
    subject = find_column(table, *_HEADERS["subject"]) or "participant_id"
    session = find_column(table, *_HEADERS["session"]) or "session_id"
    rows, by_session = [], defaultdict(set)
    for file in files:
        try:
            own = read_text_table(file, _HEADERS["session"], strict=True)
        except EvenbandError as error:  # most tasks need nothing from it
            say_once(f"Going on without a table of sessions. {error}")
            continue
        if column := find_column(own, *_HEADERS["session"]):
            names = {name: find_column(table, name) or name for name in own} | {column: session}
            for row in own.rename(columns=names).to_dict("records"):
                rows.append(row | {subject: file.parent.name})
                for name in row.keys() - {subject, session}:
                    if not _blank("label", row[name]):
                        by_session[name].add(name_key(file.parent.name))
    # Where both give a column, the session's value is the more exact.
    for name in by_session.keys() & set(table) if subject in table else ():
        table.loc[table[subject].map(name_key).isin(by_session[name]), name] = ""
    return pd.DataFrame(table.to_dict("records") + rows, dtype=str).fillna("") if rows else table


def _read(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise EvenbandError(f"{path}: there is no such table. Check the `table` key.")
    # `patient` is as often a cell as a header, so it is no sign of the header row.
    table = read_text_table(path, {*_KEY_HEADERS} - {"patient"}, strict=True)
    if find_column(table.columns, *_KEY_HEADERS) is None:
        raise EvenbandError(
            f"{path}: none of its columns ({listed(table.columns)}) says whom a row is about. "
            "Head one `subject` or `file`."
        )
    return table


class LabelTable:
    """Completes what the paths say of each file from the rows of a table."""

    def __init__(
        self, frame: pd.DataFrame, name: str, label: str | None, classes: Iterable[str] = ()
    ) -> None:
        """A label among `classes` is a label, even if it would otherwise mean "missing"."""
        asked = {label_key(raw) for raw in classes if raw}
        self.name = name
        self.frame = frame
        columns = {field: find_column(frame, *headers) for field, headers in _HEADERS.items()}
        self.subject_column = columns["subject"]
        if label is not None:
            columns["label"] = self._label_column(label)
        cells = {field: frame[column].tolist() for field, column in columns.items() if column}
        self.has_files = "file" in cells
        self.rows: list[Fields] = [
            {
                field: cell
                for field, cell in zip(cells, row, strict=True)
                if not _blank(field, cell) or (field == "label" and label_key(cell) in asked)
            }
            for row in zip(*cells.values(), strict=True)
        ]

    def complete(self, files: dict[str, Fields]) -> list[str]:
        """Fill in `files` (path to fields); return the subjects or files that have no row."""
        rows_of = self._rows_by_file(files) if self.has_files else {}
        rows_of = rows_of or self._rows_by_subject(files)
        for path, rows in rows_of.items():
            fields = files[path]
            for field in ("subject", "session", "label"):
                if field in fields and field != "label":
                    continue
                key = label_key if field == "label" else spelling_key
                values = grouped((row[field] for row in rows if field in row), key)
                if len(values) == 1:
                    fields[field] = next(iter(values.values()))[0]
                elif values and field != "session":
                    raise EvenbandError(
                        f"{self.name}: several rows fit {path}, and they differ in {field} "
                        f"({listed(spellings[0] for spellings in values.values())}). Keep one, or "
                        "tell them apart with a `file` column, or a `session` column and field."
                    )
        absent = [path for path in files if not rows_of.get(path)]
        present = {files[path].get("subject") for path, rows in rows_of.items() if rows}
        names = (files[path].get("subject") for path in absent)
        whom = (
            path if name is None or name in present else name
            for path, name in zip(absent, names, strict=True)
        )
        return list(dict.fromkeys(whom))

    def _label_column(self, label: str) -> str:
        # Repeated headers are read as `group`, `group (2)`.
        fitting = [name for name in self.frame if find_column([_NUMBERED.sub("", name)], label)]
        if label in self.frame:
            fitting = [name for name in self.frame if label in (name, _NUMBERED.sub("", name))]
        if not fitting:
            raise EvenbandError(
                f'{self.name} has no column "{label}". Set `label` to one of '
                f'{listed(self.frame, 30)}, or to "events".'
            )
        if len({tuple(self.frame[name]) for name in fitting}) > 1:
            raise EvenbandError(f'{self.name} has several columns called "{label}". Rename one.')
        return fitting[0]

    def _check_subject_column(self, subjects: set[str]) -> None:
        """A column headed `id` may only number the rows, with the subjects beside it."""
        if self.subject_column is None or self.subject_column.casefold() != "id":
            return
        keys, ids = (
            set(map(name_key, subjects)),
            list(map(name_key, self.frame[self.subject_column])),
        )
        for name in self.frame:
            cells = list(map(name_key, self.frame[name]))
            if cells != ids and len(keys.intersection(cells)) >= max(
                3, len(keys.intersection(ids))
            ):
                raise EvenbandError(
                    f'{self.name}: both "{self.subject_column}" and "{name}" could hold the '
                    "subjects. Head the right one `subject`."
                )

    def _rows_by_subject(self, files: dict[str, Fields]) -> dict[str, list[Fields]]:
        subjects = {fields["subject"] for fields in files.values() if "subject" in fields}
        if not subjects:
            example = next(iter(files))
            raise EvenbandError(
                f"{self.name}: nothing links its rows to files such as {example}. Give a pattern "
                'with a {subject} field, such as pattern = "**/{subject}_*.edf", or a `file` '
                "column that holds the files' names."
            )
        self._check_subject_column(subjects)
        by_name = defaultdict(list)
        for row in self.rows:
            if "subject" in row:
                by_name[row["subject"]].append(row)
        matches = match_names(subjects, by_name, self.name)
        rows_of = {}
        for path, fields in files.items():
            spellings = matches.get(fields.get("subject", ""), [])
            rows = (row for spelling in spellings for row in by_name[spelling])
            rows_of[path] = [row for row in rows if _agree(row, fields, "session")]
        return rows_of

    def _rows_by_file(self, files: dict[str, Fields]) -> dict[str, list[Fields]]:
        by_ending = defaultdict(list)
        for path in files:
            for ending in _endings(path):
                by_ending[ending].append(path)
        whole = {_path_key(path) for path in files}
        rows_of = defaultdict(list)
        for row in self.rows:
            key = _path_key(row.get("file", ""))
            # The table may give less of the path than we know (a name) or more (from the root).
            known = key if key in by_ending else next((e for e in _tails(key) if e in whole), "")
            paths = by_ending.get(known, [])
            paths = [path for path in paths if path == row["file"]] or paths
            if len(paths) > 1:
                paths = [
                    path
                    for path in paths
                    if _agree(row, files[path], "subject") and _agree(row, files[path], "session")
                ]
            if len(paths) > 1:
                raise EvenbandError(
                    f'{self.name}: "{row["file"]}" could be any of {listed(paths, 3)}. '
                    "Give its whole path below the data folder."
                )
            for path in paths:
                if not _agree(row, files[path], "subject"):
                    raise EvenbandError(
                        f"{self.name} files {path} under subject {row['subject']}, but its path "
                        f"says {files[path]['subject']}. Correct the table or the pattern."
                    )
                rows_of[path].append(row)
        return dict(rows_of)


def _blank(field: str, cell: str) -> bool:
    # Initials can be a subject, so only a label is ever a word for "missing".
    return cell.casefold() in (_BLANKS if field == "label" else ("", "n/a"))


def _agree(row: Fields, fields: Fields, field: str) -> bool:
    if field not in row or field not in fields:
        return True
    first, second = (
        name_key(re.sub(r"(?i)^ses(sion)?[-_ ]?", "", side[field])) for side in (row, fields)
    )
    return first == second


def _path_key(path: str) -> str:
    return spelling_key(path.replace("\\", "/").removeprefix("./"))


def _tails(path: str) -> Iterator[str]:
    """`a/b/c`, `b/c`, `c`."""
    parts = path.split("/")
    return ("/".join(parts[index:]) for index in range(len(parts)))


def _endings(path: str) -> set[str]:
    """The ways in which a table may name `path`."""
    return {*_tails(_path_key(path)), *_tails(_path_key(path.rpartition(".")[0] or path))}
