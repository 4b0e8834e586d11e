"""Finds and checks the settings that quantization tools leave in a config."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from contests.files.documents import convert
from planning import number_formats as formats
from planning.number_formats import Format
from runner.errors import InputError
from runner.spec import Json

# Where a config holds the `hf_quant_config.json` that lay beside it.
MODELOPT_KEY = "hf_quant_config"

Names = list[Annotated[str, msgspec.Meta(max_length=2000)]]
Bits = Annotated[float, msgspec.Meta(ge=0, le=64)]
# -1 stands for a whole row.
GroupSize = Annotated[int, msgspec.Meta(ge=-1, le=2**24)]


class _Numbers(msgspec.Struct):
    num_bits: Annotated[int, msgspec.Meta(ge=0, le=64)] | None = None
    type: str = "int"
    dtype: str | None = None
    group_size: GroupSize | None = None
    symmetric: bool | None = True
    # What shares a scale, in the words of compressed-tensors and of Quark.
    strategy: str | None = None
    qscheme: str | None = None
    block_structure: list[int] | str | None = None

    def __str__(self) -> str:
        return self.dtype or f"{'fp' if self.type == 'float' else self.type}{self.num_bits or ''}"

    @property
    def is_fp8(self) -> bool:
        return str(self) in ("fp8", "fp8_e4m3")

    @property
    def scaled_by(self) -> str:
        usual = "group" if self.group_size else "tensor"
        return (self.strategy or self.qscheme or usual).removeprefix("per_")


class ModuleGroup(msgspec.Struct):
    """What compressed-tensors or Quark does to some modules."""

    targets: Names = msgspec.field(default_factory=lambda: ["Linear"])
    weights: _Numbers | None = None
    input_activations: _Numbers | None = None
    weight: _Numbers | list[_Numbers] | None = None
    input_tensors: _Numbers | list[_Numbers] | None = None
    output_tensors: _Numbers | None = None

    @property
    def format(self) -> Format:
        weights = _first(self.weights or self.weight)
        inputs = _first(self.input_activations or self.input_tensors)
        if not weights:
            return Format(f"{inputs} activations", 16) if inputs else formats.PLAIN
        if inputs and inputs.is_fp8 and weights.is_fp8:
            if weights.block_structure in ([128, 128], "128x128"):
                return formats.fp8("block")
            if (scales := {weights.scaled_by, inputs.scaled_by}) <= {"tensor", "channel", "token"}:
                return formats.fp8("tensor" if scales == {"tensor"} else "token")
        bits = weights.num_bits or formats.bits_in(str(weights))
        own = Format(f"{weights} weights", bits)
        if str(weights) == "fp4":
            own = {16: formats.NVFP4, 32: formats.MXFP4}.get(weights.group_size or 0, own)
        elif str(weights).startswith(("int", "uint")):
            is_shifted = weights.symmetric is False
            own = formats.integers(bits, weights.group_size, has_zero_points=is_shifted)
        return Format(f"{own.label} and {inputs} activations", own.bits) if inputs else own


def _first(stages: _Numbers | list[_Numbers] | None) -> _Numbers | None:
    """Quark lists the stages of a format whose scales are quantized too."""
    return next(iter(stages), None) if isinstance(stages, list) else stages


class Integers(msgspec.Struct):
    """What GPTQ or MLX says of some modules, where they differ from the rest."""

    bits: Bits | None = None
    group_size: GroupSize | None = None


class _Sparsity(msgspec.Struct):
    format: str = "dense"
    targets: Names | None = None
    ignore: Names | None = None


class _Algorithm(msgspec.Struct):
    quant_algo: str | None = None


class _Export(msgspec.Struct):
    kv_cache_group: Names | None = None


class Settings(msgspec.Struct):
    """The keys of all methods. Each reads only its own."""

    quant_method: str | None = None
    bits: Bits | None = None
    w_bit: Bits | None = None
    group_size: GroupSize | None = None
    q_group_size: GroupSize | None = None
    sym: bool | None = None
    zero_point: bool | None = None
    expert_dtype: str | None = None
    activation_scheme: str | None = None
    weight_block_size: list[int] | None = None
    mode: str | None = None
    ignore: Names | None = None
    exclude: Names | None = None
    exclude_modules: Names | None = None
    ignored_layers: Names | None = None
    modules_to_not_convert: Names | None = None
    llm_int8_skip_modules: Names | None = None
    kv_cache_scheme: _Numbers | str | None = None
    kv_cache_quant_algo: str | None = None
    config_groups: dict[str, ModuleGroup | Names] | None = None
    sparsity_config: _Sparsity | None = None
    quant_algo: str | None = None
    quantized_layers: dict[str, _Algorithm] | None = None
    lm_head: bool | None = None
    dynamic: dict[str, Integers | None] | bool | None = None
    modules_in_block_to_quantize: list[Names] | None = None
    load_in_4bit: bool | None = None
    bnb_4bit_quant_type: str | None = None
    global_quant_config: ModuleGroup | None = None
    layer_quant_config: dict[str, ModuleGroup] | None = None
    layer_type_quant_config: dict[str, ModuleGroup] | None = None
    kv_cache_quant_config: dict[str, ModuleGroup] | None = None
    export: _Export | None = None

    @property
    def skipped(self) -> list[str]:
        lists = (
            *(self.ignore, self.exclude, self.exclude_modules, self.ignored_layers),
            *(self.modules_to_not_convert, self.llm_int8_skip_modules),
        )
        return [name for names in lists for name in names or []]


def read_settings(document: Json) -> Iterator[tuple[str, Settings, Json]]:
    """Yield each method that was applied, with its settings as checked and as written."""
    for key, stated in _stated(document).items():
        settings = convert(stated, Settings, f"The config's {key} cannot be read")
        yield _method(key, stated), settings, stated


def _stated(document: Json) -> dict[str, Json]:
    """Return each description of quantization by its key, without those that repeat another."""
    found = {}
    for key in (MODELOPT_KEY, "quantization", "quantization_config", "compression_config"):
        if not (stated := document.get(key)):
            continue
        if not isinstance(stated, dict):
            raise InputError(f"The config's {key} must be a JSON object.")
        # ModelOpt's file, and early releases of compressed-tensors, nest their settings.
        inner = stated.get("quantization") or stated.get("quantization_config")
        found[key] = stated | inner if isinstance(inner, dict) else stated
    own = found.get("quantization_config", {})
    if own and "expert_dtype" in document:
        # DeepSeek states it beside the other settings.
        own = found["quantization_config"] = {"expert_dtype": document["expert_dtype"]} | own
    if MODELOPT_KEY in found and own and _method("quantization_config", own) == "modelopt":
        beside = {key: value for key, value in found[MODELOPT_KEY].items() if value}
        found[MODELOPT_KEY] = found.pop("quantization_config") | beside
    elif "quantization" in found and own and not own.get("quant_method"):
        # MLX writes its settings under both keys.
        del found["quantization_config"]
    return found


def _method(key: str, stated: Json) -> str:
    named = str(stated.get("quant_method") or "").lower().replace("_", "-")
    if key == MODELOPT_KEY or named.startswith("modelopt"):
        return "modelopt"
    # Some tools state no method, and only their keys tell.
    signs = {
        "modelopt": "quant_algo" in stated or "kv_cache_quant_algo" in stated,
        "compressed-tensors": "config_groups" in stated or "sparsity_config" in stated,
        "bitsandbytes": "load_in_4bit" in stated or "load_in_8bit" in stated,
        "mlx": key == "quantization" and "bits" in stated,
    }
    return named or next((method for method, holds in signs.items() if holds), "no stated method")


def cache_format(settings: Settings) -> str:
    scheme = settings.kv_cache_quant_algo or settings.kv_cache_scheme
    if settings.export and settings.export.kv_cache_group:
        scheme = scheme or "fp8"
    for of_cache in (settings.kv_cache_quant_config or {}).values():
        scheme = of_cache.output_tensors or scheme
    for group in (settings.config_groups or {}).values():
        if isinstance(group, ModuleGroup) and any(
            one.endswith("Attention") for one in group.targets
        ):
            scheme = scheme or group.input_activations
    # The fp8 method states only how the cache is scaled.
    text = str(scheme or "").lower()
    if text in ("static", "dynamic", "fp8_e4m3"):
        return "fp8"
    return "" if text in ("none", "no_quant") else text
