"""Describes the layers that keep a state of fixed size in place of a cache."""

from dataclasses import dataclass

from planning.number_formats import PLAIN, Format
from planning.steps import Step

STATE = Format("", 32)


@dataclass(frozen=True)
class GatedDeltaNet:
    k_heads: int
    v_heads: int
    key_dim: int
    value_dim: int
    kernel_size: int
    # What checkpoints call the projections to queries, keys, values and gates, and to the rates.
    input_modules: tuple[str, ...]
    rate_modules: tuple[str, ...]

    def add_to(self, step: Step) -> None:
        hidden, serving = step.model.hidden, step.serving
        k_heads = step.split(self.k_heads, "key heads of linear attention")
        v_heads = step.split(self.v_heads, "value heads of linear attention")
        values = v_heads * self.value_dim
        channels = 2 * k_heads * self.key_dim + values
        step.linear("Linear attention input", hidden, channels + values, self.input_modules)
        step.linear("Linear attention rates", hidden, 2 * v_heads, self.rate_modules)
        _add_convolution(step, channels, self.kernel_size, has_bias=False)
        sizes = {"batch": serving.batch, "tokens": serving.tokens // serving.batch}
        sizes |= {"k_heads": k_heads, "v_heads": v_heads, "head_dim": self.key_dim}
        sizes |= {} if self.value_dim == self.key_dim else {"value_dim": self.value_dim}
        state = step.hold_cache(serving.batch * values * self.key_dim, STATE)
        step.hold(2 * v_heads)
        step.add("Linear attention", "gated_delta_rule", sizes, format=STATE, cached=state)
        rows = {"tokens": serving.tokens * v_heads, "hidden": self.value_dim}
        step.add("Gated norm", "gated_rms_norm", rows, weights=step.hold(self.value_dim))
        step.linear("Linear attention output", values, hidden, ["linear_attn.out_proj"])
        step.all_reduces += 1


@dataclass(frozen=True)
class Mamba2:
    heads: int
    head_dim: int
    groups: int
    state_size: int
    kernel_size: int
    has_bias: bool
    has_convolution_bias: bool

    def add_to(self, step: Step) -> None:
        hidden, serving = step.model.hidden, step.serving
        heads = step.split(self.heads, "Mamba heads")
        groups = step.split_or_copy(self.groups, "Mamba groups")
        width = heads * self.head_dim
        channels = width + 2 * groups * self.state_size
        outputs = width + channels + heads
        step.linear("Mamba input", hidden, outputs, ["mixer.in_proj"], has_bias=self.has_bias)
        _add_convolution(step, channels, self.kernel_size, has_bias=self.has_convolution_bias)
        sizes = {"batch": serving.batch, "tokens": serving.tokens // serving.batch, "heads": heads}
        sizes |= {"head_dim": self.head_dim, "groups": groups, "state_size": self.state_size}
        state = step.hold_cache(serving.batch * width * self.state_size, STATE)
        step.hold(3 * heads)
        step.add("Mamba scan", "selective_scan", sizes, format=STATE, cached=state)
        rows = {"tokens": serving.tokens, "hidden": width}
        step.add("Gated norm", "gated_rms_norm", rows, weights=step.hold(width))
        step.linear("Mamba output", width, hidden, ["mixer.out_proj"], has_bias=self.has_bias)
        step.all_reduces += 1


def _add_convolution(step: Step, channels: int, kernel_size: int, *, has_bias: bool) -> None:
    sizes = {"tokens": step.serving.tokens, "channels": channels, "kernel_size": kernel_size}
    weights = step.hold(channels * (kernel_size + has_bias))
    cached = step.hold_cache(step.serving.batch * channels * (kernel_size - 1), PLAIN)
    step.add("Convolution", "causal_convolution", sizes, weights=weights, cached=cached)
