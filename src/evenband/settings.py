"""What all settings have in common."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

KeyValues = Mapping[str, Any]
"""Keys as a TOML table or keyword arguments give them, before a `Settings` class checks them."""


class Settings(BaseModel):
    """The base of all settings. They are immutable, and an unknown key is an error.

    Subclass it, as any pydantic model, for the `settings_type` of your `Encoder` or `Objective`.
    The values then come from `[encoder]` or `[objective]` in `config`.

    Examples
    --------
    >>> class FilterSettings(evenband.Settings):
    ...     n_filters: int = 4
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
