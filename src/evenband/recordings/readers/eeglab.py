"""EEGLAB's `.set`, through MNE, which would take the samples of any file that the header names."""

from contextlib import ExitStack
from pathlib import Path

from evenband.errors import EvenbandError
from evenband.recordings import folders, links
from evenband.recordings.readers.through_mne import (
    annotation_events,
    from_mne,
    keep_to_stored_samples,
)
from evenband.recordings.recording import Event
from evenband.recordings.source import RawSignal, event_name

_BOUNDARY = "-99"  # where event types are numbers
_SAMPLE_BYTES = 4


def linked_files(path: Path) -> list[Path | None]:
    """The files that could hold its samples. It is opened only if some `.fdt` has no `.set`."""
    if not folders.has_unpaired(path.parent, ".fdt", ".set"):
        return [folders.find(path.parent, f"{path.stem}.fdt")]
    return list(links.namesake_and_named(path, _named_samples(path) or "", ".fdt"))


def read_eeglab(path: Path, cleanup: ExitStack) -> RawSignal:
    import mne

    name = _named_samples(path) if folders.holds(path.parent, ".fdt") else None
    samples = links.samples_of(path, name, ".fdt") if name else None
    if path.suffix != ".set" or (samples and samples.name != name):
        path = links.among(path, "a.set", {"a.fdt": samples} if samples else {}, cleanup)
    with mne.utils.use_log_level("error"):
        try:
            source = from_mne(mne.io.read_raw_eeglab(path), "µV")
            keep_to_stored_samples(source)
        except TypeError as error:
            if "trials" not in str(error):
                raise
            source = from_mne(mne.read_epochs_eeglab(path), "µV")
            _name_epochs(source, annotation_events(mne.read_annotations(path)))
    source.events = [event._replace(name=_event_name(event.name)) for event in source.events]
    if samples:
        n_times = samples.stat().st_size // (_SAMPLE_BYTES * len(source.channels))
        if n_times > (claimed := source.channels[0].n_times):
            raise EvenbandError(
                f"it describes {claimed:,} samples, but {samples.name} holds {n_times:,}, so that "
                "is another recording's. Put its own .fdt file beside it."
            )
    return source


def _named_samples(path: Path) -> str | None:
    """None if the samples are inside."""
    from pymatreader import read_mat

    fields = read_mat(path, variable_names=["EEG", "data"])
    name = fields.get("EEG", fields).get("data")
    return name if isinstance(name, str) else None


def _event_name(name: str) -> str:
    return "boundary" if event_name(name) == _BOUNDARY else event_name(name)


def _name_epochs(source: RawSignal, events: list[Event]) -> None:
    """Name each epoch by the event at its time zero. MNE joins all of its events into one name."""
    sfreq = source.channels[0].sfreq
    at_sample = {round(event.onset * sfreq): event.name for event in reversed(events)}
    source.events = [
        event._replace(name=at_sample.get(round(event.onset * sfreq), event.name))
        for event in source.events
    ]
