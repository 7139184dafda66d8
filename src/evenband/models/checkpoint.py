"""Checkpoints: a JSON description beside safetensors weights, and never a pickle."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from evenband.errors import EvenbandError
from evenband.models.checksums import tensor_checksum, weights_digest
from evenband.models.encoder import Encoder
from evenband.models.registry import build_encoder
from evenband.storage import digest, read_versioned

FORMAT_VERSION = 1
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
CARD = "README.md"
SNAPSHOTS = "steps"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], step: int = 0) -> None:
    """Atomic, also if the machine fails. Tensors that are on the CPU are not copied."""
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    checksums = {name: tensor_checksum(tensor) for name, tensor in on_cpu.items()}
    metadata = {"step": str(step), "checksums": json.dumps(checksums)}
    # safetensors makes a scratch file of its own beside its target. In a folder of a fixed name,
    # the gigabytes that a killed process leaves are found again, and removed.
    scratch = path.with_name(f".partial-{path.name}")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    temporary = scratch / path.name
    try:
        temporary.touch()
        usual_mode = temporary.stat().st_mode  # safetensors lets only the owner read
        safetensors.torch.save_file(on_cpu, temporary, metadata=metadata)
        temporary.chmod(usual_mode)
        with temporary.open("r+b") as written:
            os.fsync(written)
        temporary.replace(path)
    except SafetensorError as error:
        raise EvenbandError(
            f"{path} could not be written ({error}); what was saved before is intact. "
            "Free some space and run the same command again."
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def stored_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    with _opened(path) as stored:
        names = stored.keys()
        return {name: tuple(stored.get_slice(name).get_shape()) for name in names}


def load_tensor(path: Path, name: str) -> Tensor:
    """A view of the file, whose pages leave this process's memory when it is dropped."""
    with _opened(path) as stored:
        return _verified(path, stored, [name])[name]


def load_tensors(path: Path, prefix: str = "") -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, named without it."""
    with _opened(path) as stored:
        names = [name for name in stored.keys() if name.startswith(prefix)]  # noqa: SIM118
        return {n.removeprefix(prefix): t for n, t in _verified(path, stored, names).items()}


def saved_step(path: Path) -> int:
    """The step at which `path` was saved, or 0 if it has not been."""
    if not path.exists():
        return 0
    with _opened(path) as stored:
        return int((stored.metadata() or {}).get("step", 0))


def load_strictly(module: nn.Module, tensors: Mapping[str, Tensor], path: Path) -> None:
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise EvenbandError(
            f"{path} does not fit the description beside it ({cause}). Restore both from one run."
        ) from None


def _verified(path: Path, stored: Any, names: Sequence[str]) -> dict[str, Tensor]:
    """Files of evenband 0.1 have no checksums."""
    checksums = json.loads((stored.metadata() or {}).get("checksums", "{}"))
    tensors = {name: stored.get_tensor(name) for name in names}
    for name, tensor in tensors.items():
        if checksums and checksums.get(name) != tensor_checksum(tensor):
            raise EvenbandError(
                f"{path} is damaged: {name} is not as it was written. Restore the file, or delete "
                "it and run the command that made it again."
            )
    return tensors


def _opened(path: Path) -> Any:
    try:
        return safe_open(path, "pt")
    except (SafetensorError, FileNotFoundError) as error:
        raise EvenbandError(
            f"{path} cannot be read ({error}). Restore it, or let the run that writes it finish."
        ) from None


class Checkpoint:
    """A folder that `pretrain` wrote."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = read_versioned(folder / CONFIG, "checkpoint", FORMAT_VERSION)
        self.step = saved_step(folder / WEIGHTS)

    def encoder(self) -> Encoder:
        encoder = build_encoder(self.config["encoder"], self.folder / CONFIG)
        path = self.folder / WEIGHTS
        load_strictly(encoder, load_tensors(path, "encoder."), path)
        encoder.trained_on = self.config["trained_on"]
        return encoder.eval()

    def snapshots(self) -> list["Checkpoint"]:
        """The earlier checkpoints that `save_every` kept, then this one."""
        earlier = [Checkpoint(path.parent) for path in self.folder.glob(f"{SNAPSHOTS}/*/{WEIGHTS}")]
        return [*sorted((c for c in earlier if c.step < self.step), key=lambda c: c.step), self]

    def digest(self) -> str:
        weights = weights_digest(load_tensors(self.folder / WEIGHTS, "encoder."))
        return digest([weights, *(self.config[key] for key in ("encoder", "seed", "trained_on"))])
