"""Holds the sizes of the models whose shapes are the contracts' default cases."""

import re
from pathlib import Path

import msgspec

from catalog.identity import slug_of
from runner.spec import Json

# Its owner on the Hub, and the tuning, which changes no shape.
AROUND_A_NAME = r"^[\w-]+/|meta-|[ _-](instruct|chat|base)\b|'s$"


class ShippedModel(msgspec.Struct):
    slug: str
    name: str
    # The keys of its `config.json` that decide a shape.
    config: Json
    # The GPUs that it usually runs on, which is the default of `tp`.
    tp: int = 1


SHIPPED_MODELS = msgspec.json.decode(
    Path(__file__).with_name("shipped_models.json").read_bytes(), type=list[ShippedModel]
)
LLAMA, QWEN = SHIPPED_MODELS[:2]


def shipped_model(name: str) -> ShippedModel | None:
    return next((one for one in SHIPPED_MODELS if one.slug == name.lower()), None)


def models_matching(names: list[str]) -> list[ShippedModel]:
    """Return those that `model:NAME` means in a search, where a name's beginning is enough."""
    beginnings = tuple(_bare(re.sub(AROUND_A_NAME, "", name.lower())) for name in names)
    return [one for one in SHIPPED_MODELS if _bare(one.slug).startswith(beginnings)]


def _bare(name: str) -> str:
    """People write `llama3.1 8B` as well as `Llama-3.1-8B`."""
    return slug_of(name).replace("-", "")
