"""A decoder's two files: a JSON description, and its tensors."""

from pathlib import Path

from torch import Tensor

from evenband.decoding.decoder import Decoder, Wiring
from evenband.decoding.embedder import Block, Embedder
from evenband.decoding.heads import build_head
from evenband.decoding.input_spec import InputSpec
from evenband.errors import EvenbandError, validated
from evenband.models.checkpoint import WEIGHTS, load_strictly, load_tensors, save_tensors
from evenband.models.checksums import weights_digest
from evenband.models.registry import build_encoder
from evenband.settings import KeyValues
from evenband.storage import read_versioned, write_json
from evenband.training.runtime import CPU

FORMAT_VERSION = 2
DESCRIPTION = "decoder.json"
WITHIN_A_RUN = "decoder"  # the folder itself holds a checkpoint


class Description(Wiring):
    kind: str = "decoder"
    format_version: int = FORMAT_VERSION
    score: KeyValues
    input: InputSpec
    encoders: list[KeyValues]
    names: list[str]
    blocks: list[Block]
    heads: list[KeyValues]
    trained_on: list[KeyValues]
    weights: str | None  # a digest, so that the files of two decoders cannot be mixed


def describe(decoder: Decoder) -> KeyValues:
    embedder = decoder.embedder
    return Description(
        **dict(decoder.wiring),
        score=decoder.score,
        input=embedder.spec,
        encoders=[encoder.description() for encoder in embedder.encoders],
        names=embedder.names,
        blocks=embedder.blocks,
        heads=[head.description() for head in decoder.heads],
        trained_on=list(decoder.trained_on),
        weights=weights_digest(decoder.state_dict()),
    ).model_dump(mode="json")


def save_decoder(decoder: Decoder, folder: Path) -> None:
    """The description is written last, so a folder that has one is complete."""
    save_tensors(folder / WEIGHTS, decoder.state_dict())
    write_json(folder / DESCRIPTION, describe(decoder))


def read_decoder(folder: Path) -> Decoder:
    path = folder / DESCRIPTION
    content: KeyValues = read_versioned(path, "decoder", FORMAT_VERSION)
    tensors = load_tensors(folder / WEIGHTS)
    if content["format_version"] == 1:
        try:
            content, tensors = _from_format_1(content, tensors)
        except KeyError as error:
            raise EvenbandError(f"{path} is damaged: it lacks {error}. Restore it.") from None
    stored = validated(Description, content, path)
    if stored.weights not in (None, weights_digest(tensors)):
        raise EvenbandError(
            f"{folder / WEIGHTS} is not of the decoder that {DESCRIPTION} describes. Restore both "
            "from one run."
        )
    with CPU.seeded(0):  # loading leaves the caller's random numbers alone
        encoders = [build_encoder(description, path) for description in stored.encoders]
        heads = [build_head(description, path) for description in stored.heads]
    wiring = Wiring(**stored.model_dump(include=set(Wiring.model_fields)))
    decoder = Decoder(Embedder(encoders, stored.blocks, stored.input, stored.names), heads, wiring)
    decoder.score, decoder.trained_on = stored.score, stored.trained_on
    decoder.offset = tensors.get("offset")
    for encoder in encoders:
        encoder.trained_on = stored.trained_on
    load_strictly(decoder, tensors, folder / WEIGHTS)
    return decoder.eval()


def _from_format_1(
    old: KeyValues, tensors: dict[str, Tensor]
) -> tuple[KeyValues, dict[str, Tensor]]:
    """It had one encoder and one head. A stack was an encoder of the kind `joined`."""
    head, is_stack = dict(old["readout"]), old["encoder"]["kind"] == "joined"
    alone = {"encoder": old["encoder"], "views": head.pop("views")}
    members = old["encoder"]["members"] if is_stack else [alone]
    blocks = [(n, view) for n, member in enumerate(members) for view in member["views"]]
    task = {**old["intake"]["task"], "restore_reference": False}
    content = {
        **{key: old[key] for key in ("classes", "n_times", "score", "trained_on")},
        **{key: head.pop(key) for key in ("piece", "centred_by")},
        "input": {**old["intake"], "task": task},
        "encoders": [member["encoder"] for member in members],
        "names": [member["name"] for member in members if is_stack],
        "blocks": blocks,
        "heads": [{"kind": "readout", **head}],
        "reads": [list(range(len(blocks)))],
        "weights": None,
    }
    homes = {"readout": "heads.0", "encoder": "embedder" if is_stack else "embedder.encoders.0"}
    parts = {name: name.partition(".") for name in tensors}
    return content, {f"{homes[parts[n][0]]}.{parts[n][2]}": t for n, t in tensors.items()}
