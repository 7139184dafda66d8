"""What all settings have in common."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

Table = Mapping[str, Any]
"""Keys as a TOML table or keyword arguments give them, before a `Settings` class checks them."""


class Settings(BaseModel):
    """The base of all configuration: immutable, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
