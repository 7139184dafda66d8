__version__ = "0.1.0"


def versions() -> dict[str, str]:
    """What a result records about the software that made it."""
    import platform
    from importlib.metadata import version

    libraries = {name: version(name) for name in ("torch", "numpy", "scipy", "mne", "pyriemann")}
    return {"evenband": __version__, "python": platform.python_version(), **libraries}
