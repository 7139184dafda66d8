"""The weights that come with the package."""

from pathlib import Path

BASE = "evenband-base"
BASE_FOLDER = Path(__file__).parent / BASE
