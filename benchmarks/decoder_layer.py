"""Builds a Llama decoder layer from a dispatch package, and sets it against transformers' layer.

    kernelproof model llama-3.1-8b --gpu H100 --vendor best_kernels
    python -m benchmarks.decoder_layer best_kernels

It needs the package's requirements and `transformers`, and no server.
"""

import argparse
import importlib
import inspect
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import torch

from planning.calls import performers
from planning.configs import read_architecture
from planning.layers.attention import Attention
from planning.shipped import LLAMA
from planning.steps import Serving, Step
from runner.spec import Json

DTYPE = torch.bfloat16
# Of what the layer adds to its input, as a root mean square. The two round at different points.
MAX_ERROR = 0.03
ROUNDS, CALLS_IN_A_ROUND = 9, 20
OUTSIDE_LAYERS = ("First norm", "LM head", "Softmax of logits", "Sampling")


class FixedCache:
    """Holds the keys and values for transformers, and overwrites the last token's in place."""

    def __init__(self, keys: torch.Tensor, values: torch.Tensor) -> None:
        self.keys, self.values = keys, values

    def update(self, key: torch.Tensor, value: torch.Tensor, *_: Any, **__: Any) -> Any:
        self.keys[:, :, -1:], self.values[:, :, -1:] = key, value
        return self.keys, self.values


class Layers:
    """Holds both layers, with the same random weights, inputs and cache."""

    def __init__(self, package: ModuleType, config: Json, serving: Serving, device: str) -> None:
        transformers = importlib.import_module("transformers")
        llama = importlib.import_module("transformers.models.llama.modeling_llama")
        self._package, self._serving = package, serving
        model = read_architecture(config)
        if (
            model.name != "LlamaForCausalLM"
            or config.get("attention_bias")
            or config.get("mlp_bias")
        ):
            sys.exit("This benchmark builds only Llama's layer, without biases.")
        self._model = cast(Attention, model.blocks_by_layer[0][0])
        self._prepared: dict[str, Callable[..., Any]] = {}
        theirs = transformers.LlamaConfig.from_dict(config, attn_implementation="sdpa")
        self._eps = theirs.rms_norm_eps
        torch.manual_seed(0)
        with torch.device(device):
            self.layer = llama.LlamaDecoderLayer(theirs, 0).to(DTYPE).eval().requires_grad_(False)
            self._draw_weights()
            self._x, self._residual = torch.randn(2, serving.tokens, model.hidden, dtype=DTYPE)
            self._hidden = (self._x + self._residual).view(serving.batch, -1, model.hidden)
            self._draw_angles(llama.LlamaRotaryEmbedding(theirs))
            self._cache = self._draw_cache() if serving.phase == "decode" else None
        is_renamed = "cache" in inspect.signature(self.layer.forward).parameters
        self._cache_keyword = {"cache" if is_renamed else "past_key_values": self._cache}

    def _draw_weights(self) -> None:
        attention, mlp = self.layer.self_attn, self.layer.mlp
        for weight in self.layer.parameters():
            if weight.dim() == 1:
                weight.uniform_(0.5, 1.5)
            else:
                weight.normal_(std=weight.shape[1] ** -0.5)
        self._qkv = torch.cat([getattr(attention, f"{one}_proj").weight for one in "qkv"])
        self._gate_up = torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight])

    def _draw_angles(self, rotary: Any) -> None:
        serving, half = self._serving, self._model.head_dim // 2
        places = torch.arange(max(serving.context, 8192))
        cos, sin = (one[0] for one in rotary(torch.empty(0), places[None]))
        self._cos_sin_cache = torch.cat([cos[:, :half], sin[:, :half]], -1)
        first = serving.context - 1 if serving.phase == "decode" else 0
        self._positions = places[first : serving.context].repeat(serving.batch)
        self._angles = [one[self._positions].to(DTYPE) for one in (cos, sin)]

    def _draw_cache(self) -> FixedCache:
        batch, context, size = self._serving.batch, self._serving.context, self._serving.page_size
        pages = -(-context // size)
        shape = (batch * pages, size, self._model.kv_heads, self._model.head_dim)
        self._paged = [torch.randn(shape, dtype=DTYPE) for _ in "kv"]
        # An average of many values is small, and a fault in attention would then hardly show.
        self._paged[1] *= context**0.5 / 2
        self._page_table = torch.randperm(batch * pages).int().view(batch, pages)
        self._lengths = torch.full((batch,), context, dtype=torch.int32)
        self._last_slots = self._page_table[:, -1].long() * size + (context - 1) % size
        gathered = (one[self._page_table].flatten(1, 2)[:, :context] for one in self._paged)
        return FixedCache(*(one.transpose(1, 2).contiguous() for one in gathered))

    def theirs(self, layer: Callable[..., torch.Tensor]) -> torch.Tensor:
        angles = [one.view(self._serving.batch, -1, one.shape[-1]) for one in self._angles]
        return layer(self._hidden, position_embeddings=angles, **self._cache_keyword)

    def ours(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the layer's output and the residual, which the next layer's norm would add."""
        layer, kernels, call, eps = self.layer, self._package, self._call, self._eps
        norm, gemm = kernels.fused_add_rmsnorm, kernels.gemm
        x, residual = call("norm", norm, self._x, self._residual, layer.input_layernorm.weight, eps)
        x = self._attend(call("qkv", gemm, x, self._qkv))
        x = call("output", gemm, x, layer.self_attn.o_proj.weight)
        x, residual = call("norm 2", norm, x, residual, layer.post_attention_layernorm.weight, eps)
        x = call("activation", kernels.silu_and_mul, call("gate, up", gemm, x, self._gate_up))
        return call("down", gemm, x, layer.mlp.down_proj.weight), residual

    def _attend(self, qkv: torch.Tensor) -> torch.Tensor:
        model, kernels, call = self._model, self._package, self._call
        heads = qkv.view(len(qkv), -1, model.head_dim)
        counts = [model.q_heads, model.kv_heads, model.kv_heads]
        q, k, v = (one.contiguous() for one in torch.split(heads, counts, 1))
        q, k = call("rope", kernels.rope, q, k, self._positions, *self._angles, self._cos_sin_cache)
        if self._cache is None:
            prompts = (one.unflatten(0, (self._serving.batch, -1)) for one in (q, k, v))
            output = call("attention", kernels.attention_prefill, *prompts)
        else:
            for cache, new in zip(self._paged, (k, v), strict=True):
                cache.flatten(0, 1).index_copy_(0, self._last_slots, new)
            paging = (*self._paged, self._page_table, self._lengths)
            output = call("attention", kernels.attention_decode, q, *paging)
        flat: torch.Tensor = output.reshape(len(qkv), -1)
        return flat

    def _call(self, place: str, function: Callable[..., Any], *arguments: Any) -> Any:
        if place not in self._prepared:
            self._prepared[place] = self._package.prepare(function, *arguments)
        return self._prepared[place](*arguments)

    def error(self) -> float:
        """Call this first, since our layer overwrites its inputs."""
        hidden = self._hidden.flatten(0, 1).float()
        expected = self.theirs(self.layer).flatten(0, 1).float()
        output, residual = self.ours()
        difference = output.float() + residual.float() - expected
        return float(difference.norm() / (expected - hidden).norm())


def median_us(function: Callable[[], object], device: str) -> float:
    def round_us() -> float:
        start = time.perf_counter()
        for _ in range(CALLS_IN_A_ROUND):
            function()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / CALLS_IN_A_ROUND

    round_us()
    return round(statistics.median(round_us() for _ in range(ROUNDS)), 1)


def replayed_us(function: Callable[[], object]) -> float | str:
    """Return the time of a CUDA graph, or why there is none."""
    graph = torch.cuda.CUDAGraph()
    try:
        # A failed capture may spoil the process, so its commonest cause is looked for first.
        torch.cuda.set_sync_debug_mode("error")
        function()
    except RuntimeError as error:
        return f"Not captured: {error}"
    finally:
        torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph):
        function()
    return median_us(graph.replay, "cuda")


def planned_us(provenance: Json, config: Json, serving: Serving, gpu: str) -> float | None:
    """Return what the model's page sums for one layer, or None if that has a gap."""
    model = read_architecture(config)
    runs = [run for run in provenance["runs"] if run["device"] == gpu]
    total_ns = 0.0
    for call in Step(model, serving).calls:
        if call.role not in OUTSIDE_LAYERS and not call.unknown:
            contract = performers(call)[0]
            wanted = contract.name, call.case_in(contract)
            same = (r for r in runs if (r["contract"], r["case"]) == wanted)
            if (winner := next(same, None)) is None:
                return None
            total_ns += winner["medianNs"] * call.calls_per_step
    return round(total_ns / model.layers / 1000, 1)


def measure(layers: Layers, device: str, *, compiles: bool) -> Json:
    error = layers.error()
    forms: dict[str, Callable[[], object]] = {
        "package": layers.ours,
        "transformers": lambda: layers.theirs(layers.layer),
    }
    if compiles:
        compiled = torch.compile(layers.layer, dynamic=False)
        forms["transformersCompiled"] = lambda: layers.theirs(compiled)
    row = {"error": round(error, 4), "eagerUs": {n: median_us(f, device) for n, f in forms.items()}}
    if device == "cuda":
        row["graphUs"] = {name: replayed_us(form) for name, form in forms.items()}
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="What `kernelproof model --vendor` wrote.")
    parser.add_argument("--config", type=Path, help="Default: Llama-3.1-8B's sizes.")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--context", type=int, default=2048, help="For decode.")
    parser.add_argument("--prompt", type=int, default=8192, help="For prefill.")
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    folder = options.package.resolve()
    sys.path.insert(0, str(folder.parent))
    package = importlib.import_module(folder.name)
    provenance = json.loads((folder / "dispatch.kernelproof.json").read_bytes())
    config = json.loads(options.config.read_bytes()) if options.config else LLAMA.config
    gpu = torch.cuda.get_device_name() if options.device == "cuda" else "cpu"
    decode, errors = Serving(context=options.context), []
    for serving in (decode, replace(decode, batch=64), Serving("prefill", 1, options.prompt)):
        with torch.no_grad():
            layers = Layers(package, config, serving, options.device)
            row = measure(layers, options.device, compiles=not options.no_compile)
        step = {"phase": serving.phase, "batch": serving.batch, "context": serving.context}
        planned = {"mode": provenance["mode"], "us": planned_us(provenance, config, serving, gpu)}
        print(json.dumps({"device": gpu, **step, **row, "planned": planned}), flush=True)
        errors.append(row["error"])
    if not all(error < MAX_ERROR for error in errors):
        sys.exit(f"The layer differs from transformers' by more than {MAX_ERROR:.0%}.")


if __name__ == "__main__":
    main()
