"""Finding and reading an outside model's weights, and loading all of them or none."""

import hashlib
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn

from evenband.errors import EvenbandError
from evenband.models.hub import download
from evenband.settings import KeyValues
from evenband.storage import read_json
from evenband.text import counted, listed

_CONFIG = "config.json"
_USUAL_FILES = ("model.safetensors", "pytorch_model.bin")
_BENDR_FILES = ("encoder.pt", "contextualizer.pt")
_WRAPPERS = ("state_dict", "model")  # where a checkpoint of a training run keeps the network
_HUB_NAME = re.compile(r"(\w[\w.-]*/[\w.-]+)(?:/([^@]+))?(?:@(.+))?")
_FILE_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")


class Weights(NamedTuple):
    source: str
    tensors: Mapping[str, Tensor]
    config: KeyValues  # the constructor's arguments, if they were saved

    def digest(self) -> str:
        seen = hashlib.sha256()
        for name in sorted(self.tensors):
            seen.update(name.encode())
            seen.update(self.tensors[name].float().contiguous().numpy(force=True).data)
        return seen.hexdigest()[:24]

    def length(self, name: str, axis: int = 0) -> int | None:
        tensor = self.tensors.get(name)
        return None if tensor is None or tensor.ndim <= axis else tensor.shape[axis]

    def renamed(self, changes: Mapping[str, str]) -> "Weights":
        """With each regular expression replaced in the tensors' names, one after the other."""
        tensors = self.tensors
        for old, new in changes.items():
            tensors = {re.sub(old, new, name): tensor for name, tensor in tensors.items()}
        return self._replace(tensors=tensors)

    @property
    def ch_names(self) -> list[str] | None:
        return [channel["ch_name"] for channel in self.config.get("chs_info") or ()] or None


def read_weights(source: str) -> Weights:
    """`source` is a folder, a file, or `OWNER/NAME[/FILE][@REVISION]` on the Hugging Face Hub."""
    parts = [Path(source).expanduser() / name for name in _BENDR_FILES]
    if all(part.is_file() for part in parts):
        joined = {f"{part.stem}.{name}": t for part in parts for name, t in _tensors(part).items()}
        return Weights(source, joined, {})
    path = _located(source)
    # Beside a file of another name, config.json may describe a different size of the model.
    described = path.name in _USUAL_FILES and path.with_name(_CONFIG).is_file()
    config = read_json(path.with_name(_CONFIG)) if described else {}
    if not isinstance(config, dict):
        raise EvenbandError(f"{path.with_name(_CONFIG)} holds no table of arguments. Restore it.")
    return Weights(source, _tensors(path), config)


def load_all(network: nn.Module, weights: Weights, skip: Sequence[str], class_name: str) -> None:
    """Every tensor of `network` comes from `weights`, which holds no other but those to `skip`."""
    kept = {name: t for name, t in weights.tensors.items() if not name.startswith(tuple(skip))}
    problem = f"{weights.source} does not fit braindecode's {class_name}"
    table = f"[encoder.{class_name}]"
    try:
        absent, spare = network.load_state_dict(kept, strict=False)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip().removesuffix(".")
        raise EvenbandError(
            f"{problem}: {cause}. Give its sizes as `options` in {table}."
        ) from None
    if absent:
        instead = f", and holds {listed(spare, 3)} instead" if spare else ""
        raise EvenbandError(
            f"{problem}: it lacks {counted(len(absent), 'tensor')} ({listed(absent, 3)}){instead}. "
            f"Give weights in braindecode's format, and their sizes as `options` in {table}."
        )
    if spare:
        raise EvenbandError(
            f"{problem}: it has no place for {counted(len(spare), 'tensor')} ({listed(spare, 3)}). "
            f"Give its sizes as `options` in {table}, or list a head's prefix in `skip` there."
        )
    if broken := [name for name, tensor in kept.items() if not tensor.isfinite().all()]:
        raise EvenbandError(f"{weights.source}: {listed(broken, 3)} is not finite. Save it again.")


def _located(source: str) -> Path:
    path = Path(source).expanduser()
    if not path.exists():
        hub_name = _HUB_NAME.fullmatch(source)
        if not hub_name or Path(path.parts[0]).is_dir() or hub_name[1].endswith(_FILE_SUFFIXES):
            raise EvenbandError(
                f"The weights {source!r} do not exist. Give a folder, a file, or OWNER/NAME on "
                "the Hugging Face Hub."
            )
        repository, file, revision = hub_name.groups("")
        path = download(repository, [_CONFIG, file or _USUAL_FILES[0]], revision) / file
        if not file and not (path / _USUAL_FILES[0]).is_file():
            download(repository, _USUAL_FILES, revision)
    for candidate in (path, *(path / name for name in _USUAL_FILES)):
        if candidate.is_file():
            return candidate
    raise EvenbandError(
        f"{source} holds no {' or '.join(_USUAL_FILES)}, and is no file itself. Name the file of "
        "weights, as in FOLDER/FILE or OWNER/NAME/FILE."
    )


def _tensors(path: Path) -> Mapping[str, Tensor]:
    advice = "Save the network's `state_dict()` alone, with safetensors or torch.save."
    if path.suffix != ".safetensors" and not zipfile.is_zipfile(path):
        raise EvenbandError(
            f"{path} is damaged, or is from before torch 1.6 and cannot be read without running "
            "code in it. If you trust it, save it again in Python: "
            "torch.save(torch.load(FILE, 'cpu', weights_only=False), FILE)."
        )
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        saved = _unpickled(path)
    except Exception as error:
        raise EvenbandError(
            f"{path} is damaged, or holds more than tensors ({type(error).__name__}). {advice}"
        ) from None
    if isinstance(saved, dict):
        saved = next((saved[key] for key in _WRAPPERS if isinstance(saved.get(key), dict)), saved)
    if not isinstance(saved, dict) or not all(isinstance(t, Tensor) for t in saved.values()):
        raise EvenbandError(f"{path} holds more than named tensors. {advice}")
    return saved


def _unpickled(path: Path) -> Any:
    """Runs no code from the file: a training run's arguments and schedulers become blanks."""
    serialization = torch.serialization
    named = serialization.get_unsafe_globals_in_checkpoint(path)
    # torch fills nothing but a real dict, and an optimizer's state is a defaultdict.
    blanks: list[Any] = [
        ((lambda *_: {}) if name == "collections.defaultdict" else _Blank, name) for name in named
    ]
    with serialization.safe_globals(blanks):
        return torch.load(path, "cpu", weights_only=True)


class _Blank:
    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...
