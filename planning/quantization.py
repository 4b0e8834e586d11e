"""Says which modules of a model are quantized, and how, by each quantization tool's own rules."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from contests.files.documents import convert
from planning.module_names import Deadline, Matcher, matcher
from planning.number_formats import (
    FP8_BLOCK,
    MXFP4,
    PLAIN,
    USUAL_GROUP,
    Format,
    bits_in,
    format_named,
    fp8,
    integers,
)
from planning.quantization_settings import (
    Integers,
    ModuleGroup,
    Settings,
    cache_format,
    read_settings,
)
from runner.spec import Json

LM_HEAD = "lm_head"
MAX_LABEL_CHARACTERS = 100

# Some modules, or None for all, and their format. The first rule to fit holds.
Rule = tuple[Matcher | None, Format]


class Quantization:
    def __init__(self, document: Json, roots: Sequence[str]) -> None:
        """`roots` are the names that the model's checkpoints give the module with its layers."""
        self._deadline, self._roots, self.cache = Deadline(), roots, PLAIN
        self._methods: list[tuple[str, list[Rule]]] = []
        self._known: dict[object, Format] = {}
        # Experts that the settings do not tell apart by their numbers are all like the first.
        self._numbers = {0}
        for method, settings, stated in read_settings(document):
            self._numbers.update(map(int, re.findall(r"\d{1,4}", str(stated))))
            with self._deadline:
                rules = _Reader(settings, stated, self._deadline).rules(method)
            if any(format != PLAIN for _, format in rules):
                self._methods.append((method, rules))
            if self.cache == PLAIN and (name := cache_format(settings)):
                cache = Format(name, bits_in(name), "tensor" if name == "fp8" else "other")
                self.cache = _labelled(cache, method)

    def format_of(self, modules: Sequence[str], experts: int = 1) -> Format:
        """Return the format of the first of these modules that is quantized.

        A name starts below the root, as `layers.0.mlp.up_proj` does. `{}` is each expert's number.
        """
        if not self._methods:
            return PLAIN
        if (key := (*modules, experts)) not in self._known:
            numbers = sorted(number for number in self._numbers if number < experts)
            names = (name.format(number) for number in numbers for name in modules)
            with self._deadline:
                quantized = (one for one in map(self._format, names) if one != PLAIN)
                self._known[key] = next(quantized, PLAIN)
        return self._known[key]

    def _format(self, module: str) -> Format:
        self._deadline.seconds_left()
        names = [f"{root}.{module}" for root in self._roots]
        if module == LM_HEAD:
            names = [root.rpartition(".model")[0] + f".{LM_HEAD}" for root in self._roots]
            names = [name.removeprefix(".") for name in names]
        for method, rules in self._methods:
            fitting = (one for fits, one in rules if fits is None or any(map(fits, names)))
            if (format := next(fitting, PLAIN)) != PLAIN:
                return _labelled(format, method)
        return PLAIN


def _labelled(format: Format, method: str) -> Format:
    """A label is printed in a terminal, so it keeps none of a config's control characters."""
    label = f"{format.label[:MAX_LABEL_CHARACTERS]} ({method[:MAX_LABEL_CHARACTERS]})"
    return format._replace(label=re.sub(r"[^ -~]", "?", label))


@dataclass(frozen=True)
class _Reader:
    """Turns one method's settings into rules."""

    settings: Settings
    stated: Json
    deadline: Deadline

    def rules(self, method: str) -> list[Rule]:
        settings, skipped = self.settings, self.settings.skipped
        match method:
            case "fp8" | "fbgemm-fp8":
                # Any other list is of a tool that has quantized the model further.
                listed = [
                    *(settings.ignored_layers or []),
                    *(settings.modules_to_not_convert or []),
                ]
                *kept, rest = self._all_but([LM_HEAD, *(listed or ["gate"])], self._fp8())
                in_fp4 = ["experts"] if settings.expert_dtype == "fp4" else []
                return [*kept, (self._named(in_fp4), MXFP4), rest]
            case "awq":
                return self._all_but(
                    [LM_HEAD, *skipped], self._integers(settings.zero_point is not False)
                )
            case "bitsandbytes":
                kind = (settings.bnb_4bit_quant_type or "fp4") if settings.load_in_4bit else "int8"
                return self._all_but(skipped or [LM_HEAD], Format(f"{kind} weights", bits_in(kind)))
            case "mxfp4":
                # Where the config lists no skipped modules, attention is skipped, as in gpt-oss.
                unquantized = [LM_HEAD, "gate", *(skipped or ["self_attn"])]
                return self._all_but(unquantized, MXFP4)
            case "compressed-tensors" | "sparseml":
                return self.compressed_tensors()
        own = {"modelopt": self.modelopt, "gptq": self.gptq, "quark": self.quark, "mlx": self.mlx}
        return own.get(method, self.unknown)()

    def compressed_tensors(self) -> list[Rule]:
        groups = [
            # A preset, such as W4A16, lists only its targets.
            (group.targets, group.format)
            if isinstance(group, ModuleGroup)
            else (group, format_named(name))
            for name, group in (self.settings.config_groups or {}).items()
            if name != "UNQUANTIZED"
        ]
        # A group that names a module overrules one that names its class.
        groups.sort(key=lambda group: "Linear" in group[0])
        rules: list[Rule] = [(self._targets(self.settings.skipped), PLAIN)]
        rules += [(self._targets(targets), stated) for targets, stated in groups]
        sparsity = self.settings.sparsity_config
        if sparsity and sparsity.format != "dense":
            rules += [(self._targets(sparsity.ignore or []), PLAIN)]
            sparse = Format(f"{sparsity.format} weights")
            rules += [(self._targets(sparsity.targets or ["Linear"]), sparse)]
        return rules

    def modelopt(self) -> list[Rule]:
        settings, algorithm = self.settings, (self.settings.quant_algo or "").lower()
        rules: list[Rule] = [(self._named(settings.skipped), PLAIN)]
        if settings.quantized_layers:
            formats = {
                n: format_named(one.quant_algo or "")
                for n, one in settings.quantized_layers.items()
            }
            return rules + self._by_format(formats)
        if algorithm in ("", "mixed_precision") and settings.config_groups:
            return rules + self.compressed_tensors()
        if not self.stated.keys() & {"quant_algo", "kv_cache_quant_algo", "kv_cache_scheme"}:
            return self.unknown()
        if algorithm in ("", "none", "no_quant"):
            return []
        # Early releases list nothing, and leave these two alone.
        unlisted = [] if settings.skipped else [(self._named([LM_HEAD, "gate"]), PLAIN)]
        return [*rules, *unlisted, (None, format_named(algorithm))]

    def gptq(self) -> list[Rule]:
        settings = self.settings
        rules: list[Rule] = [(self._named(settings.skipped), PLAIN)]
        if not settings.lm_head:
            rules.append((lambda name: name == LM_HEAD, PLAIN))
        if blocks := settings.modules_in_block_to_quantize:
            chosen = self._named([LM_HEAD, *(name for block in blocks for name in block)])
            rules.append((lambda name: not chosen(name), PLAIN))
        else:
            rules.append((self._named(["gate"]), PLAIN))
        is_shifted = settings.sym is False
        overrides = settings.dynamic if isinstance(settings.dynamic, dict) else {}
        for pattern, override in overrides.items():
            names = matcher(self.deadline, expressions=[re.sub(r"^[+-]:", "", pattern)])
            is_skipped = pattern.startswith("-:")
            rules.append((names, PLAIN if is_skipped else self._integers(is_shifted, override)))
        return [*rules, (None, self._integers(is_shifted))]

    def quark(self) -> list[Rule]:
        settings = self.settings
        by_name = {name: one.format for name, one in (settings.layer_quant_config or {}).items()}
        usual = (settings.layer_type_quant_config or {}).get("Linear", settings.global_quant_config)
        if usual is None and not by_name:
            return self.unknown()
        skipped = self._named(settings.skipped)
        return [
            (skipped, PLAIN),
            *self._by_format(by_name),
            (None, usual.format if usual else PLAIN),
        ]

    def mlx(self) -> list[Rule]:
        """MLX may list a module by name, with its own settings, or with false to skip it."""
        formats = {
            name: self._mlx(convert(own, Integers, "The config's quantization")) if own else PLAIN
            for name, own in self.stated.items()
            if own is False or isinstance(own, dict)
        }
        # It keeps all experts of a layer in one module.
        formats = {re.sub(r"switch_mlp\..*", "experts", name): one for name, one in formats.items()}
        mode = self.settings.mode or "affine"
        usual = self._mlx() if mode == "affine" else format_named(mode)
        return [*self._by_format(formats), (None, usual)]

    def unknown(self) -> list[Rule]:
        """Take every module as quantized, but for those that the config lists as skipped."""
        return [
            (self._named(self.settings.skipped), PLAIN),
            (None, Format("weights in an unknown format")),
        ]

    def _fp8(self) -> Format:
        """vLLM scales activations by token, unless the checkpoint brings their scale."""
        match self.settings.weight_block_size:
            case None | []:
                return fp8("tensor" if self.settings.activation_scheme == "static" else "token")
            case block if block == [FP8_BLOCK, FP8_BLOCK]:
                return fp8("block")
        return Format(f"fp8 weights in blocks of {self.settings.weight_block_size}", 8)

    def _integers(self, has_zero_points: bool, override: Integers | None = None) -> Format:
        usual, own = self.settings, override or Integers()
        group = own.group_size or usual.group_size or usual.q_group_size or USUAL_GROUP
        bits = own.bits or usual.bits or usual.w_bit
        return integers(bits, group, has_zero_points=has_zero_points)

    def _mlx(self, override: Integers | None = None) -> Format:
        """Its offsets are floats, which the kernels for int4 do not take."""
        return self._integers(True, override)._replace(scheme="other")

    def _all_but(self, skipped: list[str], stated: Format) -> list[Rule]:
        """`transformers` also reads a skipped name as a regular expression, up to a dot."""
        expressions = [name for name in skipped if re.search(r"[\\(|+$^]|\.\*", name)]
        expressions = [name for name in expressions if not name.startswith(("*", "re:"))]
        bounded = [rf"(?:{name})(?:(?<=\.)|(?=\.|$))" for name in expressions]
        by_expression = matcher(self.deadline, expressions=bounded)
        return [(self._named(skipped), PLAIN), (by_expression, PLAIN), (None, stated)]

    def _by_format(self, formats: dict[str, Format]) -> list[Rule]:
        names: dict[Format, list[str]] = {}
        for name, stated in formats.items():
            names.setdefault(stated, []).append(name)
        return [(self._named(some), stated) for stated, some in names.items()]

    def _named(self, names: list[str]) -> Matcher:
        """Match modules by any piece of their names, by wildcards, and by `re:` expressions."""
        wildcards = [name for name in names if "*" in name and not name.startswith("re:")]
        return matcher(
            self.deadline, pieces=names, wildcards=wildcards, expressions=_expressions(names)
        )

    def _targets(self, names: list[str]) -> Matcher | None:
        """compressed-tensors takes a whole name, a class or a `re:` expression."""
        if "Linear" in names:
            return None
        exact = [LM_HEAD if name == "ParallelLMHead" else name for name in names]
        return matcher(self.deadline, exact=exact, expressions=_expressions(names))


def _expressions(names: Iterable[str]) -> list[str]:
    return [name.removeprefix("re:") for name in names if name.startswith("re:")]
