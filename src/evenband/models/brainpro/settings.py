"""The size of a BrainPro encoder, and how a task uses it. The defaults are the paper's."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from evenband.models.masked import MaskedSettings
from evenband.models.spectra import n_samples

BranchName = Literal["shared", "affect", "motor", "other"]
BRANCHES: tuple[BranchName, ...] = get_args(BranchName)
PROCESSES = BRANCHES[1:]
NORM_GROUPS = 4

_BY_INITIAL = {name[0].upper(): name for name in BRANCHES}


class BrainProSettings(MaskedSettings):
    patch: float = Field(0.1, ge=0.01)
    scale: float = Field(100.0, gt=0)
    maps: int = Field(32, gt=0, multiple_of=NORM_GROUPS)  # of each temporal convolution
    filters: int = Field(32, gt=0, multiple_of=NORM_GROUPS)  # of each retrieval path
    retrieval: Literal["both", "channel", "region"] = "both"
    width: int = Field(64, gt=0)
    layers: int = Field(4, gt=0)
    heads: int = Field(32, gt=0)
    head_width: int = Field(32, gt=0)
    feed_forward: int = Field(64, gt=0)
    positions: int = Field(100, gt=0)  # the most tokens in one piece

    branches: tuple[BranchName, ...] | None = Field(None, min_length=1)
    fusion: Literal["concatenate", "add", "learned"] = "concatenate"
    merge: Literal["all", "aggr", "mean"] | None = None  # `all` when frozen, `aggr` to fine-tune
    dropout: float = Field(0.1, ge=0, lt=1)  # in fine-tuning only
    reset_positions: bool = True  # before fine-tuning

    @property
    def most_patches(self) -> int:
        return self.positions

    @field_validator("branches", mode="before")
    @classmethod
    def _spelled_out(cls, names: Any) -> Any:
        """The paper writes `S+A`."""
        if not isinstance(names, str):
            return names
        return [_BY_INITIAL.get(name.strip(), name.strip()) for name in names.split("+")]

    @field_validator("branches")
    @classmethod
    def _in_order(cls, names: tuple[BranchName, ...] | None) -> tuple[BranchName, ...] | None:
        return names and tuple(name for name in BRANCHES if name in names)

    @model_validator(mode="after")
    def _a_position_for_each_token(self) -> Self:
        if n_samples(self.window) > self.positions * n_samples(self.patch):
            raise ValueError(
                f"a window of {self.window:g} s is longer than {self.positions} patches of "
                f"{self.patch:g} s; shorten `window` or raise `positions`"
            )
        return self
