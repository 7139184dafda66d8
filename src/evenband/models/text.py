"""Words as vectors, from a frozen sentence encoder."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from torch import Tensor

from evenband.errors import require
from evenband.models.hub import download

_FILES = ("*.json", "*.txt", "model.safetensors")


def embedded_texts(texts: Sequence[str], model: str) -> Tensor:
    """`(n_texts, width)`, each of length 1. `model` is a folder, or OWNER/NAME on the Hub."""
    vectors = _loaded(model).encode(list(texts), normalize_embeddings=True, convert_to_tensor=True)
    return vectors.clone()  # out of inference mode


@cache
def _loaded(model: str) -> Any:
    library = require("sentence_transformers", "text")
    folder = Path(model) if Path(model).is_dir() else download(model, _FILES)
    return library.SentenceTransformer(str(folder), device="cpu", local_files_only=True)
