"""A recipe is data: an encoder, an objective and a schedule."""

from collections.abc import Mapping
from typing import Any, get_type_hints

from pydantic import Field

from evenband.data.vocabulary import TaskInWords
from evenband.data.windows import Montage
from evenband.errors import EvenbandError, validated
from evenband.models.encoder import Encoder
from evenband.models.fame import FameEncoder
from evenband.models.kinds import class_of, settings_of
from evenband.models.mlp import MlpEncoder
from evenband.models.registry import ENCODERS, build_encoder, encoder_class
from evenband.objectives.any_encoder import AnyEncoder
from evenband.objectives.objective import Objective
from evenband.objectives.registry import OBJECTIVES
from evenband.recordings.recording import SFREQ
from evenband.settings import KeyValues, Settings
from evenband.training.runtime import CPU
from evenband.training.schedule import EXECUTION, PretrainingSchedule


class Recipe(Settings):
    name: str
    window: float = Field(gt=0)  # seconds
    encoder: KeyValues
    objective: KeyValues
    training: PretrainingSchedule

    @property
    def patch(self) -> float:
        """Seconds; a window is a whole number of these."""
        return getattr(self.encoder_settings, "patch", 1 / SFREQ)

    @property
    def encoder_class(self) -> type[Encoder]:
        return encoder_class(self.encoder, f"{self.name}, [encoder]")

    @property
    def objective_class(self) -> type[Objective]:
        return class_of(Objective, self.objective, f"{self.name}, [objective]", OBJECTIVES)

    @property
    def encoder_settings(self) -> Any:
        return settings_of(self.encoder_class, self.encoder, f"{self.name}, [encoder]")

    @property
    def objective_settings(self) -> Settings:
        return settings_of(self.objective_class, self.objective, f"{self.name}, [objective]")

    def identity(self) -> KeyValues:
        """What decides the result, as against how the work is done."""
        code = {"code": [self.encoder_class.code, self.objective_class.code]}
        return self.model_dump(mode="json", exclude={"training": EXECUTION}) | code

    def build_encoder(
        self,
        channels: Montage,
        seed: int,
        band: tuple[float, float] | None = None,
        tasks: tuple[TaskInWords, ...] = (),
    ) -> Encoder:
        """The encoder before any training, which is also the trained one's untrained twin."""
        from_data = {"window": self.window, "channels": channels, "band": band, "tasks": tasks}
        wanted = from_data.keys() & self.encoder_class.settings_type.model_fields
        description = {**self.encoder, **{key: from_data[key] for key in wanted}}
        with CPU.seeded(seed):
            return build_encoder(description, f"{self.name}, [encoder]")

    def build_objective(self, encoder: Encoder, seed: int) -> Objective:
        objective = self.objective_class
        if not isinstance(encoder, get_type_hints(objective)["encoder"]):
            raise EvenbandError(
                f"{self.name}, [objective]: {objective.kind} cannot train a {encoder.kind} "
                "encoder. Start from a recipe of that kind, or give an `objective` that can."
            )
        with CPU.seeded(seed, 0, 1):
            built = objective(encoder, self.objective_settings)
        built.n_epochs = None if self.training.steps else self.training.epochs
        return built


def _transformer(width: int, layers: int, heads: int) -> KeyValues:
    return {"kind": "fame", "width": width, "layers": layers, "heads": heads}


_FAME: dict[str, KeyValues] = {
    "tiny": {
        "window": 4,
        "encoder": _transformer(128, 4, 4),
        "objective": {"mask": 0.5},
        "training": {"steps": 1000, "batch_size": 24, "learning_rate": 2e-3},
    },
    "small": {
        "window": 4,
        "encoder": _transformer(256, 8, 4),
        "objective": {"mask": 0.5},
        "training": {"steps": 10_000, "batch_size": 32, "learning_rate": 1e-3},
    },
    "50m": {
        "window": 10,
        "encoder": _transformer(512, 12, 8),
        "objective": {"mask": 0.5},
        "training": {"epochs": 5, "batch_size": 32, "learning_rate": 5e-4},
    },
    "1b": {
        "window": 10,
        "encoder": _transformer(2048, 20, 16),
        "objective": {"mask": 0.75},
        "training": {"epochs": 5, "batch_size": 16, "learning_rate": 2e-4},
    },
    "mlp": {
        "window": 2,
        "encoder": {"kind": "mlp", "width": 512, "layers": 6, "layer": 4, "patch": 0.25},
        "objective": {"mask": 0.5, "bands": "5hz", "target": "waveform"},
        "training": {"epochs": 10, "batch_size": 16, "learning_rate": 1e-3},
    },
}


def _with_twin(size: str, recipe: KeyValues) -> dict[str, KeyValues]:
    shared = {key: value for key, value in recipe["objective"].items() if key != "target"}
    return {
        f"fame-{size}": {**recipe, "objective": {"kind": "fame", **recipe["objective"]}},
        f"mae-{size}": {**recipe, "objective": {"kind": "mae", **shared}},
    }


_BRAINPRO: dict[str, KeyValues] = {
    "brainpro-tiny": {
        "window": 4,
        "encoder": {
            "kind": "brainpro",
            "scale": 20,
            "maps": 8,
            "filters": 8,
            "layers": 2,
            "heads": 4,
            "head_width": 16,
        },
        "objective": {"kind": "brainpro", "decoder_layers": 1},
        "training": {
            "steps": 1500,
            "batch_size": 8,
            "learning_rate": 4e-3,
            "betas": (0.9, 0.98),
            "clip": 3,
        },
    },
    "brainpro": {
        "window": 10,
        "encoder": {"kind": "brainpro"},
        "objective": {"kind": "brainpro"},
        "training": {
            "epochs": 30,
            "batch_size": 160,
            "learning_rate": 1e-4,
            "warmup": 2 / 30,
            "betas": (0.9, 0.98),
            "clip": 3,
        },
    },
}


def _own(size: str, training: KeyValues, **encoder: Any) -> KeyValues:
    """FAME's recipe of that size, with our encoder and objective."""
    base = _FAME[size]
    return {
        **base,
        "encoder": base["encoder"] | {"kind": "evenband", "dropout": 0.0, **encoder},
        "objective": {"kind": "evenband"},
        "training": base["training"] | training,
    }


OWN_RECIPE = "evenband-tiny"
RECIPES = {
    OWN_RECIPE: _own("tiny", {"steps": 400, "batch_size": 16}, layers=2, expansion=2),
    "evenband-small": _own("small", {}),
    "evenband-50m": _own("50m", {}),
    **{name: both for size, base in _FAME.items() for name, both in _with_twin(size, base).items()},
    **_BRAINPRO,
    "prime": {
        "window": 4,
        "encoder": {"kind": "prime"},
        "objective": {"kind": "prime"},
        "training": {"steps": 1200, "batch_size": 160, "learning_rate": 3e-3},
    },
}


def merged(base: KeyValues, changes: KeyValues) -> dict[str, Any]:
    """`base` with `changes`, table by table. A change of `epochs` drops the `steps` it replaces."""
    result = dict(base)
    if "epochs" in changes:
        result.pop("steps", None)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_tables else value
    return result


def make_recipe(name: str, changes: KeyValues) -> Recipe:
    """An objective of another `kind` keeps only the settings that it knows; a user's own, none."""
    is_own = name == changes.get("encoder", {}).get("kind") and name not in ENCODERS
    if name not in RECIPES and not is_own:
        raise EvenbandError(f"There is no recipe {name!r}. Use one of {', '.join(RECIPES)}.")
    base = dict(RECIPES["fame-tiny" if is_own else name])
    if is_own and not issubclass(encoder_class(changes["encoder"], name), FameEncoder | MlpEncoder):
        base["objective"] = {"kind": AnyEncoder.kind}
    for table, listed in (("encoder", ENCODERS), ("objective", OBJECTIVES)):
        if (kind := changes.get(table, {}).get("kind")) and kind not in listed:
            base[table] = {}
        elif kind and table == "objective":
            known = OBJECTIVES[kind].settings_type.model_fields
            base[table] = {key: value for key, value in base[table].items() if key in known}
    recipe = validated(Recipe, {"name": name, **merged(base, changes)}, name)
    _ = recipe.encoder_settings, recipe.objective_settings  # a mistake shows before any work
    # How an encoder is used is no part of its pretraining, so all its uses share one checkpoint.
    later = recipe.encoder_class.downstream_keys
    encoder = {key: value for key, value in recipe.encoder.items() if key not in later}
    return recipe.model_copy(update={"encoder": encoder})
