"""Describes dense MLPs, and experts with their router."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from planning.number_formats import FP8_BLOCK, FP8_SCHEMES, MXFP4_BLOCK, PLAIN, Format
from planning.steps import SplitError, Step
from runner.errors import InputError
from runner.spec import Json

SILU = ("silu", "swish")
TANH_GELU = ("gelu_pytorch_tanh", "gelu_new")
# gpt-oss's activation.
CLAMPED_SWIGLU = "swigluoai"
GATED, UNGATED = ("gate_proj", "up_proj", "down_proj"), ("up_proj", "down_proj")


@dataclass(frozen=True)
class Mlp:
    width: int
    activation: str
    module: str = "mlp"
    # What checkpoints call its projections, with the down projection last.
    projections: tuple[str, ...] = GATED
    has_bias: bool = False
    # A shared expert is added to the routed ones before their all-reduce.
    is_shared_expert: bool = False

    def add_to(self, step: Step) -> None:
        hidden, width = step.model.hidden, step.split(self.width, "intermediate features")
        is_gated = self.projections != UNGATED
        *ups, down = (f"{self.module}.{name}" for name in self.projections)
        role = self._role("Gate and up projection" if is_gated else "Up projection")
        step.linear(role, hidden, (1 + is_gated) * width, ups, has_bias=self.has_bias)
        operation, unknown = "gated_silu" if is_gated else "activation", ""
        if is_gated and self.activation in TANH_GELU:
            operation = "gated_gelu"
        elif self.activation not in SILU:
            unknown = f"The activation is {self.activation!r}."
        sizes = {"tokens": step.serving.tokens, "intermediate": width}
        step.add(self._role("Activation"), operation, sizes, unknown=unknown)
        step.linear(self._role("Down projection"), width, hidden, [down], has_bias=self.has_bias)
        step.all_reduces += not self.is_shared_expert

    def _role(self, part: str) -> str:
        return f"Shared expert: {part.lower()}" if self.is_shared_expert else part


class Router(NamedTuple):
    scoring: str = "softmax"
    # Only the experts of the best `top_groups` may be chosen.
    groups: int = 1
    top_groups: int = 1
    renormalises: bool = True
    has_bias: bool = False
    # Each expert's weight is multiplied by a learned scale.
    has_scales: bool = False
    # Its name in checkpoints, in the families where it may be quantized.
    modules: tuple[str, ...] = ()


@dataclass(frozen=True)
class Experts:
    number: int
    top_k: int
    width: int
    activation: str
    router: Router
    module: str = "mlp.experts"
    projections: tuple[str, ...] = GATED
    has_bias: bool = False
    shared: Mlp | None = None
    has_shared_gate: bool = False
    # The experts work on this many features, between two projections. 0 is the hidden size.
    latent: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.top_k <= self.number:
            raise InputError(f"A token cannot take {self.top_k} of {self.number} experts.")

    def add_to(self, step: Step) -> None:
        hidden, router = step.model.hidden, self.router
        step.linear("Router", hidden, self.number, router.modules, has_bias=router.has_bias)
        sizes: Json = {"tokens": step.serving.tokens, "experts": self.number, "top_k": self.top_k}
        sizes |= {} if router.scoring == "softmax" else {"scoring": router.scoring}
        if router.top_groups < router.groups:
            sizes["groups"] = router.groups
            sizes |= {"top_groups": router.top_groups} if router.top_groups > 1 else {}
        unknown = "" if router.renormalises else "The chosen experts' weights are not renormalised."
        step.add("Expert routing", "expert_routing", sizes, unknown=unknown)
        step.hold(self.number * router.has_scales)
        if self.latent:
            step.linear("Into the experts' latent", hidden, self.latent, ["mixer.fc1_latent_proj"])
        self._add_routed(step)
        if self.latent:
            step.linear(
                "Out of the experts' latent", self.latent, hidden, ["mixer.fc2_latent_proj"]
            )
        if self.shared:
            self.shared.add_to(step)
        if self.has_shared_gate:
            step.linear("Shared expert: its own gate", hidden, 1)
            step.leave_out("Multiplying by the sigmoid of a gate")
        step.leave_out("Any imbalance among experts")
        step.all_reduces += 1
        step.has_experts = True

    def _add_routed(self, step: Step) -> None:
        format = step.format_of([f"{self.module}.{{}}.{n}" for n in self.projections], self.number)
        hidden, ep = self.latent or step.model.hidden, step.serving.ep
        experts, width, all_tokens = self._share_of_one_gpu(step, format)
        # Of all pairs of a token and an expert, one GPU gets an even share.
        top_k = max(self.top_k // ep, 1)
        tokens = math.ceil(all_tokens * self.top_k / (ep * top_k))
        sizes: Json = {"tokens": tokens, "hidden": hidden, "intermediate": width}
        sizes |= {"experts": experts, "top_k": top_k}
        sizes |= {"scales": format.scheme} if format.scheme in ("tensor", "token") else {}
        each = len(self.projections) * hidden * width
        step.hold(experts * each, format)
        step.hold(experts * (2 * width + hidden) * self.has_bias)
        # So many are chosen at least once, on average, if tokens choose evenly.
        chosen = experts * (1 - (1 - top_k / experts) ** tokens)
        operation, unknown = self._operation(format, width)
        step.add(
            "Experts",
            operation,
            sizes,
            unknown=unknown,
            format=format,
            weights=round(chosen * each),
        )

    def _share_of_one_gpu(self, step: Step, format: Format) -> tuple[int, int, int]:
        """Return its experts, their width, and the tokens that may choose them."""
        tp, ep = step.serving.tp, step.serving.ep
        if self.number % ep:
            raise SplitError("ep", f"{self.number} experts cannot be split evenly among {ep} GPUs.")
        if tp % ep and ep % tp:
            raise SplitError("ep", f"ep is {ep}, which is no divisor or multiple of tp, {tp}.")
        # Beyond `tp`, each further group of GPUs brings a batch of its own.
        slices, batches = max(tp // ep, 1), max(ep // tp, 1)
        if batches > 1:
            step.leave_out("Sending tokens to their experts' GPUs, and back")
        if format.scheme == "mxfp4":
            width = math.ceil(self.width / slices / MXFP4_BLOCK) * MXFP4_BLOCK
        elif self.width % slices:
            uneven = f"{self.width:,} features of an expert cannot be split evenly"
            raise SplitError("tp", f"{uneven} among {slices} GPUs.")
        else:
            width = self.width // slices
        return self.number // ep, width, step.serving.tokens * batches

    def _operation(self, format: Format, width: int) -> tuple[str, str]:
        """Return the nearest operation, and how these experts differ from it."""
        operation, activations, reasons = "expert_mlp", [*SILU], []
        if format.scheme in FP8_SCHEMES:
            operation = "expert_mlp_fp8"
        elif format.scheme == "mxfp4" and self.has_bias:
            operation, activations = "expert_mlp_mxfp4", [CLAMPED_SWIGLU]
        elif format != PLAIN:
            reasons.append(f"It is quantized: {format.label}.")
        if self.activation not in activations:
            reasons.append(f"The activation is {self.activation!r}.")
        elif self.projections == UNGATED:
            reasons.append("The activation has no gate.")
        if format.scheme == "block" and width % FP8_BLOCK:
            reasons.append(f"A width of {width:,} cuts the blocks of scales, as `ep` would not.")
        return operation, " ".join(reasons)
