"""Every pretraining objective, by the `kind` that a recipe gives."""

from evenband.objectives.any_encoder import AnyEncoder
from evenband.objectives.brainpro import BrainPro
from evenband.objectives.evenband import Evenband
from evenband.objectives.objective import Objective
from evenband.objectives.prime import Prime
from evenband.objectives.reconstruction import Fame, Mae

_CLASSES: list[type[Objective]] = [Evenband, Fame, Mae, BrainPro, Prime, AnyEncoder]
OBJECTIVES = {objective.kind: objective for objective in _CLASSES}
