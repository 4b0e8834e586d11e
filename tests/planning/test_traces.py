import gzip
import json
from functools import partial

import pytest
import torch
from torch.nn import functional

from authoring.trace_report import trace_lines
from evidence.models import Run
from mirror.contracts import load_contracts
from planning.traces import events
from planning.traces.request import MAX_TRACED_OPERATIONS, trace_request
from planning.traces.timing import read_trace
from runner.errors import InputError
from tests.helpers.contracts import GPU, copy_contract, load_rmsnorm
from tests.helpers.schemas import assert_as_documented

NORM = {
    "Input Dims": [[1, 1, 4096], [], [4096], []],
    "Input type": ["c10::BFloat16", "ScalarList", "c10::BFloat16", ""],
}


def event(category, name, start_us, duration_us, thread=1, **args):
    span = {"ts": start_us, "dur": duration_us, "pid": 1, "tid": thread}
    return {"ph": "X", "cat": category, "name": name, **span, "args": args}


def gpu_trace():
    """Its times are made up. Kernels run long after their launches, on a thread of their own."""
    return {
        "traceEvents": [
            event("kernel", "norm_kernel", 500, 7, 7, correlation=1, device=1),
            event("kernel", "scale_kernel", 510, 2, 7, correlation=2, device=1),
            event("kernel", "add_kernel", 520, 3, 7, device=1, **{"External id": 9}),
            event("kernel", "graphed_kernel", 530, 20, 7, correlation=3, device=1),
            event("gpu_user_annotation", "forward", 500, 50, 7),
            event("cpu_op", "CompiledFunction", 0, 100),
            event("cpu_op", "aten::rms_norm", 10, 40, **NORM),
            event("cuda_runtime", "cudaLaunchKernel", 12, 1, correlation=1),
            event("cpu_op", "aten::mul", 20, 10),
            event("cuda_driver", "cuLaunchKernel", 22, 1, correlation=2),
            event("cpu_op", "aten::add", 60, 10, **{"External id": 9}),
            event("cpu_op", "aten::view", 80, 10),
            event("cuda_runtime", "cudaGraphLaunch", 200, 1, correlation=3),
        ],
        "baseTimeNanoseconds": 1.5e18,
        "deviceProperties": [{"id": 0, "name": "Another"}, {"id": 1, "name": GPU}],
    }


def test_a_real_trace_gives_each_call_its_operation_and_counts_no_time_twice(tmp_path):
    x, weight = torch.randn(2, 5, 32), torch.randn(48, 32)
    heads = torch.randn(2, 4, 5, 8, dtype=torch.bfloat16)
    with torch.profiler.profile(record_shapes=True) as profile:
        with torch.autocast("cpu", torch.bfloat16):
            functional.linear(x, weight)
            functional.linear(x, weight)
        functional.gelu(functional.layer_norm(x, (5, 32))).softmax(-1).softmax(0)
        functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        functional.cross_entropy(weight, torch.zeros(48, dtype=torch.int64))
        weight.T @ weight
    profile.export_chrome_trace(str(path := tmp_path / "trace.json"))
    trace = read_trace(path)
    found = {
        one.operation: (calls, one.dtype, *dict(one.sizes).values())
        for one, calls, _ in trace.operators
        if one.operation
    }
    assert found == {
        "linear": (2, "bf16", 10, 32, 48),
        "layer_norm": (1, "fp32", 2, 160),
        "row_softmax": (1, "fp32", 10, 32),
        "prefill_attention": (1, "bf16", 2, 5, 4, 4, 8),
        "cross_entropy": (1, "fp32", 48, 32),
    }
    assert {"aten::gelu", "aten::to", "aten::mm"} <= {one.name for one, *_ in trace.operators}
    outermost_us = sum(one.cpu_time_total for one in profile.events() if not one.cpu_parent)
    assert sum(one.time_ns for one in trace.operators) == pytest.approx(outermost_us * 1e3, 0.01)


@pytest.mark.parametrize("chunk", [1, 7, 1000])
def test_a_kernels_time_goes_to_the_operator_that_launched_it(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(events, "CHUNK_BYTES", chunk)
    (path := tmp_path / "trace").write_bytes(gzip.compress(json.dumps(gpu_trace()).encode()))
    trace = read_trace(path)
    assert trace.device == GPU
    assert [(one.name, time_ns) for one, _, time_ns in trace.operators] == [
        *(("graphed_kernel", 20_000), ("aten::rms_norm", 9000), ("aten::add", 3000))
    ]


def test_the_command_says_what_the_best_kernels_would_save(
    transactional_db, command, tmp_path, monkeypatch
):
    load_rmsnorm(tmp_path / "contracts")
    monkeypatch.setattr("kernelproof.management.commands.model.load_contracts", lambda: None)
    (path := tmp_path / "trace.json").write_text(json.dumps(gpu_trace()))
    plan = command("model", path, "--local", "--mode=device")
    graphed, norm, _ = plan["operations"]
    assert (graphed["contract"], graphed["tracedShare"]) == (None, 0.625)
    assert (norm["best"]["slug"], norm["savingOverPytorchNs"]) == ("rmsnorm-flashinfer", 4000)
    assert "would save 4.000 µs, or 12.5% of the trace" in "\n".join(trace_lines(plan))


def test_the_route_takes_a_long_trace_and_refuses_odd_sizes(db, client, tmp_path):
    load_rmsnorm(tmp_path / "contracts")
    many = [event("cpu_op", f"acme::op{n}", 10 * n, 5) for n in range(MAX_TRACED_OPERATIONS + 9)]
    (path := tmp_path / "trace.json").write_text(json.dumps(many))
    assert events.is_trace(path)

    def ask(body, status):
        response = client.post("/api/v1/resolve/trace", body, "application/json")
        assert response.status_code == status
        assert_as_documented("POST", "/api/v1/resolve/trace", status, response.json())
        return response.json()

    assert ask(trace_request(read_trace(path)), 200)["total"]["tracedNs"] == 5000 * len(many)
    row = {"name": "a", "calls": 1, "tracedNs": 1, "operation": "rms_norm"}
    for sizes in ({}, {"tokens": "a", "hidden": 1}, {"tokens": [], "hidden": 1}):
        ask({"device": GPU, "operations": [row | {"sizes": sizes}]}, 400)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_trace_that_was_saved_again_with_a_byte_order_mark_reads_the_same(tmp_path, encoding):
    (plain := tmp_path / "plain.json").write_text(json.dumps(gpu_trace()))
    (saved := tmp_path / "saved.json").write_text(plain.read_text(), encoding)
    assert events.is_trace(saved)
    assert [*events.read_events(saved, {})] == gpu_trace()["traceEvents"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(gpu_trace()).encode()[:-200], "cut short"),
        (gzip.compress(json.dumps(gpu_trace()).encode())[:-30], "cut short"),
        (b'{"traceEvents": []}', "no operator or kernel"),
        (b'{"traceEvents": [3]}', "not the profiler's"),
        (json.dumps([event("cpu_op", "aten::mm", 0, 1)]).encode(), "record_shapes=True"),
    ],
    ids=range(5),
)
def test_a_faulty_trace_is_refused_with_its_fault(tmp_path, content, message):
    (path := tmp_path / "trace.json").write_bytes(content)
    assert events.is_trace(path)
    with pytest.raises(InputError, match=message):
        read_trace(path)


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_measure_needs_no_server_token_or_worker(command, tmp_path, monkeypatch):
    copy_contract(tmp_path / "contracts")
    load = partial(load_contracts, tmp_path / "contracts")
    monkeypatch.setattr("kernelproof.management.commands.model.load_contracts", load)
    monkeypatch.setattr("mirror.contracts.load_contracts", lambda _: load())
    monkeypatch.delenv("KERNELPROOF_TOKEN", raising=False)
    path = tmp_path / "trace.json"
    path.write_text(json.dumps([event("cpu_op", "aten::rms_norm", 0, 9, **NORM)]))
    plan = command("model", path, "--measure")
    assert (plan["isTracedDevice"], plan["hardware"]["modes"]) == (True, ["eager"])
    # On a busy machine, the time may be too noisy to rank.
    assert {(run.implementation.slug, run.status) for run in Run.objects.all()} == {
        ("rmsnorm-pytorch", "passed")
    }
