"""A local cache of the Hugging Face Hub, for tests that must stay offline."""

import pytest


def cached_repository(name, folder, monkeypatch):
    """The folder whose files the client takes for the main branch of `OWNER/NAME`."""
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository, commit = folder / "hub" / f"models--{name.replace('/', '--')}", "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    (snapshot := repository / "snapshots" / commit).mkdir(parents=True)
    return snapshot
