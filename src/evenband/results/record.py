"""What every result says of how it was made."""

from typing import Any

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer

from evenband.settings import KeyValues

Interval = tuple[float, float]


class Result(BaseModel):
    """A field that does not apply is left at its default, None, and is then no key in the file."""

    def content(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @model_serializer(mode="wrap")
    def _without_what_does_not_apply(self, dump: SerializerFunctionWrapHandler) -> KeyValues:
        optional = {
            name for name, field in type(self).model_fields.items() if field.default is None
        }
        return {k: v for k, v in dump(self).items() if v is not None or k not in optional}


class DataStamp(Result):
    name: str
    fingerprint: str
    simulated: bool


class Record(Result):
    format_version: int = 1
    data: DataStamp
    task: KeyValues
    config: KeyValues
    seed: int
    device: str
    precision: str
    versions: dict[str, str]
