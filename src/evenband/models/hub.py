"""Files from the Hugging Face Hub, through its own cache."""

from collections.abc import Sequence
from pathlib import Path

from evenband.errors import EvenbandError, require


def download(repository: str, files: Sequence[str], revision: str = "") -> Path:
    """The folder that holds those of `files` that `OWNER/NAME` has."""
    hub = require("huggingface_hub", "hub")
    try:
        folder = hub.snapshot_download(
            repository, revision=revision or None, allow_patterns=list(files)
        )
    except Exception as error:
        raise EvenbandError(
            f"{repository} could not be downloaded from the Hugging Face Hub "
            f"({' '.join(str(error).split())[:200]}). Check the name and the connection, or "
            "download it and give the folder."
        ) from error
    return Path(folder)
