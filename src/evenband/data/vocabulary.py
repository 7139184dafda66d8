"""A labelled task in words: what a model that is tuned on it remembers of it."""

import re
from collections.abc import Sequence
from typing import Self

from evenband.data.task import Task
from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError
from evenband.settings import Settings
from evenband.text import listed

_OTHER_SIDE = {"left": "right", "right": "left"}


class TaskInWords(Settings):
    instruction: tuple[str, ...] = ()
    classes: dict[str, tuple[str, ...]]
    """Each class's name, with its descriptions."""
    band: tuple[float, float] | None = None
    """If the task file sets one, nothing outside it answers this task."""
    region: Montage | None = None
    """Likewise the channels of its `pick`, and those that lie among them."""

    @classmethod
    def of(cls, task: Task, windows: Windows) -> Self:
        by_name = {plain(name): words for name, words in (task.descriptions or {}).items()}
        for raw, name in (task.classes or {}).items():  # a key may be the label in the files
            if plain(raw) in by_name.keys() - set(map(plain, windows.classes)):
                by_name.setdefault(plain(name), by_name.pop(plain(raw)))
        if unknown := by_name.keys() - set(map(plain, windows.classes)):
            raise EvenbandError(
                f"`descriptions` has {listed(sorted(unknown))}, but the classes are "
                f"{listed(windows.classes)}. Use those names as its keys."
            )
        return cls(
            instruction=task.instruction or (),
            classes={name: by_name.get(plain(name), ()) for name in windows.classes},
            band=None if task.band == Task().band else task.band,
            region=windows.present_montages[0] if task.pick else None,
        )

    def wordings(self, name: str) -> Sequence[str]:
        return self.classes[name] or (name,)

    @property
    def mirrored(self) -> list[int] | None:
        """The class that each becomes in a mirror. None unless they tell left from right."""
        texts = [plain(self.wordings(name)[0]) for name in self.classes]
        images = [re.sub(r"\b(left|right)\b", lambda side: _OTHER_SIDE[side[0]], t) for t in texts]
        is_paired = images != texts and set(images) == set(texts)
        return [texts.index(image) for image in images] if is_paired else None

    def __str__(self) -> str:
        return self.instruction[0] if self.instruction else listed(self.classes)


def plain(words: str) -> str:
    """Without case and punctuation, and with numbers apart from their units."""
    return " ".join(re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+", words.casefold()))
