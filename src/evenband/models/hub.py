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
            f"{repository} could not be downloaded from the Hugging Face Hub: "
            f"{_cause(error, repository)}, or download it elsewhere and give the folder."
        ) from error
    return Path(folder)


def _cause(error: Exception, repository: str) -> str:
    """With the next step. The client hides a refusal behind its failure to find a cached copy."""
    response = getattr(error, "response", getattr(error.__cause__, "response", None))
    status = getattr(response, "status_code", None)
    if status in (401, 403):
        return (
            f"access is refused (HTTP {status}). Check the name. If the model is gated, accept its "
            f"terms at https://huggingface.co/{repository} and run `hf auth login`"
        )
    if status == 404:
        return "there is no such repository or revision. Check the name"
    if status is None and isinstance(error, FileNotFoundError):
        return (
            "this computer is offline, and has no copy in its cache. Connect it, with "
            "HF_HUB_OFFLINE unset"
        )
    return f"{' '.join(str(error).split())[:200]}. Try again"
