"""Reads a Hugging Face `config.json` as the modules of `transformers` would."""

from functools import cache
from pathlib import Path

import msgspec

from contests.files.documents import convert
from contests.files.yaml_files import read_yaml
from planning.families import compositions
from planning.families.keys import Name, Names, read_keys
from planning.quantization import Quantization
from planning.steps import Architecture
from runner.dtypes import dtype_named
from runner.errors import InputError
from runner.spec import Json

# Checkpoints differ in where they keep a text model that is part of a larger one.
NESTED_ROOTS = ("model", "model.language_model", "language_model.model")


class Family(msgspec.Struct):
    architecture: str
    layers: str
    defaults: Json
    # What its checkpoints call the module that has the layers.
    roots: tuple[str, ...] = ("model",)


class Relative(msgspec.Struct):
    family: str
    architecture: str
    other_architectures: tuple[str, ...] = ()
    # None for a model that has no `text_config`.
    ties: bool | None = None


class Known(msgspec.Struct):
    families: dict[str, Family]
    relatives: dict[str, Relative]


class _Header(msgspec.Struct):
    architectures: Names | None = None
    dtype: Name | None = None
    torch_dtype: Name | None = None
    tie_word_embeddings: bool | None = None
    text_config: Json | None = None


@cache
def known() -> Known:
    return read_yaml(Path(compositions.__file__).with_name("families.yml"), Known)


def model_types() -> list[str]:
    """Leave out those of text models that are published only inside a larger one."""
    return sorted(one for one in known().families | known().relatives if not one.endswith("_text"))


def read_architecture(document: object) -> Architecture:
    if not isinstance(document, dict):
        raise InputError("A config is a JSON object.")
    kind, header = family_of(document), convert(document, _Header, "The config cannot be read")
    names = (kind.architecture, *kind.other_architectures)
    if other := next((one for one in header.architectures or [] if one not in names), None):
        raise InputError(f"The architecture {other!r} is not known. {kind.architecture} is.")
    family, text = known().families[kind.family], document
    roots, ties = family.roots, None
    if kind.ties is not None:
        # Some state the text model's keys at their top level.
        text, roots = header.text_config or document, NESTED_ROOTS
        if text.get("model_type"):
            family = known().families[family_of(text).family]
        ties = header.tie_word_embeddings
        ties = bool(text.get("tie_word_embeddings", kind.ties)) if ties is None else ties
    config = read_keys(text, family.defaults)
    blocks_of = getattr(compositions, family.layers)
    return Architecture(
        name=kind.architecture,
        dtype=_dtype(header) or _dtype(convert(text, _Header, "The config cannot be read")),
        hidden=config.hidden_size,
        vocab=config.vocab_size,
        has_tied_embeddings=config.tie_word_embeddings if ties is None else ties,
        blocks_by_layer=[blocks_of(config, layer) for layer in range(config.num_hidden_layers)],
        quantization=Quantization(text | {k: v for k, v in document.items() if v}, roots),
    )


def family_of(document: Json) -> Relative:
    model_type = document.get("model_type")
    if isinstance(model_type, str):
        if family := known().families.get(model_type):
            return Relative(model_type, family.architecture)
        if relative := known().relatives.get(model_type):
            return relative
    listed = f"The known values of model_type are {', '.join(model_types())}."
    if model_type is None:
        raise InputError(f"The config has no model_type, so its layers cannot be told. {listed}")
    stated = document.get("architectures")
    named = f" ({str(stated[0])[:100]!r})" if stated and isinstance(stated, list) else ""
    raise InputError(f"The architecture {str(model_type)[:100]!r}{named} is not known. {listed}")


def _dtype(header: _Header) -> str | None:
    key, stated = ("dtype", header.dtype) if header.dtype else ("torch_dtype", header.torch_dtype)
    if not stated or stated == "auto":
        return None
    if dtype := dtype_named(stated):
        return dtype
    raise InputError(
        f"The config's {key} is {stated!r}, which is no dtype. "
        "The usual ones are bfloat16, float16 and float32."
    )
