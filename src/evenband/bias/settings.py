"""The `[audit]` table of a configuration."""

from typing import Literal

from pydantic import Field

from evenband.dsp.bands import bands_of
from evenband.settings import Settings

BANDS = bands_of("5hz")
TARGETS = ("waveform", "power")


class AuditSettings(Settings):
    readout: Literal["auto", "pooled"] = "auto"  # auto: each token, if its place is known
    windows: int = Field(4000, ge=20)  # the most that are sampled
    tokens: int = Field(40_000, ge=100)  # the most examples for the decoders, all parts together
    steps: int = Field(400, ge=0)  # the most that the perceptrons train for; 0 leaves them out
    hidden: int = Field(128, gt=0)
    similarity_windows: int = Field(256, ge=2, le=2000)  # the assignment takes cubic time
    components: int = Field(100, gt=0)
    floor: float = Field(0.1, gt=0, lt=1)  # losses are clipped to [floor, 1] for the metrics
    needed: float = Field(0.95, gt=0, le=1)  # a verdict needs one band's loss under this
