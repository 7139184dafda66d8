from functools import cache
from pathlib import Path

__version__ = "0.2.0"


@cache
def code_version() -> str:
    """For the keys of kept results: it also changes between releases, with any line of source."""
    import xxhash

    source = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
    return xxhash.xxh3_64_hexdigest(source)


def versions() -> dict[str, str]:
    """What a result records about the software that made it."""
    import platform
    from importlib.metadata import version

    libraries = {name: version(name) for name in ("torch", "numpy", "scipy", "mne", "pyriemann")}
    return {"evenband": __version__, "python": platform.python_version(), **libraries}
