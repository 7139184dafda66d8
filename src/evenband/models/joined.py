"""Several encoders side by side, as `auto` stores them."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from evenband.data.windows import Montage
from evenband.errors import EvenbandError
from evenband.models.encoder import Contract, Encoder, TokenLayout
from evenband.models.pooling import View
from evenband.settings import Settings


class Member(Settings):
    name: str
    encoder: dict[str, Any]
    views: tuple[View, ...] = ()


class JoinedSettings(Settings):
    members: tuple[Member, ...]
    slots: tuple[str, ...] = ()


class Joined(Encoder):
    """One token: each member's views, end to end. A probe chooses the views."""

    kind = "joined"
    settings_type = JoinedSettings
    settings: JoinedSettings
    layout = TokenLayout(per_channel=False)
    needs_fit = True
    needs_cpu = True

    def __init__(self, settings: JoinedSettings, encoders: Sequence[Encoder] = ()) -> None:
        from evenband.models.registry import build_encoder  # which lists this class

        super().__init__(settings)
        built = encoders or [build_encoder(each.encoder, each.name) for each in settings.members]
        self.encoders = nn.ModuleList(built)
        self.contract = Contract(channels=settings.slots or None)

    @classmethod
    def of(
        cls, members: Sequence[tuple[str, Encoder, Sequence[View]]], slots: Sequence[str] = ()
    ) -> Self:
        described = [
            Member(name=name, encoder=encoder.description(), views=tuple(views))
            for name, encoder, views in members
        ]
        settings = JoinedSettings(members=tuple(described), slots=tuple(slots))
        return cls(settings, [encoder for _, encoder, _ in members])

    @property
    def members(self) -> list[tuple[Member, Any]]:
        return list(zip(self.settings.members, self.encoders, strict=True))

    @property
    def is_trainable(self) -> bool:
        return False

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        features = [
            encoder.pooled(
                encoder.encode(signal, montage), member.views, montage, self.settings.slots
            )
            for member, encoder in self.members
        ]
        return torch.cat(features, 1)[:, None, None]

    def at_layer(self, layer: int) -> Self:
        raise EvenbandError("`auto` has no layers to choose from. Leave --layer out.")

    def remarks(self, montage: Montage) -> list[str]:
        return [
            f"{member.name}: {text}"
            for member, encoder in self.members
            for text in encoder.remarks(montage)
        ]
