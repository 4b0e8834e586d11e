"""One FlashInfer Trace or SOL-ExecBench definition with its workloads, and one solution."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from catalog.errors import InputError
from mirror.jsonl import read_lines
from mirror.readers.documents import convert, parse_json, read_bytes, read_text
from runner import spec
from runner.spec import Json

MAX_TENSOR_FILE_BYTES = 1 << 30
DEFAULT_TOLERANCE = {"max_atol": 0.01, "max_rtol": 0.01}
# The share of elements that must be within tolerance, as each upstream's own harness has it.
SOL_MATCHED_RATIO, FLASHINFER_MATCHED_RATIO, FLASHINFER_LOW_BIT_MATCHED_RATIO = 0.99, 1.0, 0.95


class Axis(Struct):
    type: Literal["const", "var", "expr"]


class Tensor(Struct):
    shape: list[str | int] | None
    dtype: str


class Definition(Struct):
    name: str
    axes: dict[str, Axis]
    inputs: dict[str, Tensor]
    outputs: Annotated[dict[str, Tensor], Meta(min_length=1)]
    reference: str


class Input(Struct):
    type: Literal["random", "scalar", "safetensors", "custom"]
    path: str = ""


class Workload(Struct):
    axes: dict[str, int]
    inputs: dict[str, Input] = {}
    tolerance: dict[str, float | bool | None] | None = None


class SolutionSpec(Struct):
    entry_point: Annotated[str, Meta(pattern=r"^.+::\w+$")]
    binding: Literal["torch", "tvm-ffi"] | None = None
    destination_passing_style: bool | None = None
    compile_options: dict[str, list[str]] | None = None
    # Only SOL-ExecBench has this field, and it binds through PyTorch alone.
    languages: list[str] | None = None


class SolutionFile(Struct):
    path: str
    content: str | None = None


class Solution(Struct):
    definition: str
    spec: SolutionSpec
    sources: list[SolutionFile]


def is_trace_folder(folder: Path) -> bool:
    return (folder / "definition.json").is_file() or (folder / "definitions").is_dir()


def read_solution(path: Path) -> tuple[spec.Kernel, str]:
    """The kernel, and the name of the definition that it solves."""
    solution = convert(_read_json(path), Solution, str(path))
    files = {}
    for file in solution.sources:
        if not spec.is_contained_path(file.path):
            raise InputError(f"{path}: the file name {file.path!r} leaves the solution's folder.")
        content = file.content and file.content.encode()
        beside = path.parent / file.path
        files[file.path] = (
            read_bytes(beside, path.parent) if file.content is None else content or b""
        )
    how = solution.spec
    entry_path, _, symbol = how.entry_point.rpartition("::")
    if entry_path not in files:
        raise InputError(f"{path}: the entry point's file {entry_path} is not among its sources.")
    binding: spec.Binding = "python"
    if entry_path.endswith(spec.NATIVE_SUFFIXES):
        binding = how.binding or ("torch" if how.languages else "tvm-ffi")
    entry = spec.Entry(
        entry_path, symbol, binding, how.destination_passing_style, how.compile_options or {}
    )
    return spec.Kernel(files, entry), solution.definition


def read_problem(folder: Path, definition_name: str | None) -> spec.Problem:
    """`folder` is one SOL-ExecBench problem, or the top of a FlashInfer Trace set."""
    is_sol = (folder / "definition.json").is_file()
    path = folder / "definition.json" if is_sol else _find_definition(folder, definition_name)
    document = _read_json(path)
    definition = convert(document, Definition, str(path))
    is_low_bit = any(t.dtype.startswith(("float8", "float4")) for t in definition.inputs.values())
    ratio = FLASHINFER_LOW_BIT_MATCHED_RATIO if is_low_bit else FLASHINFER_MATCHED_RATIO
    tolerance = DEFAULT_TOLERANCE | {
        "required_matched_ratio": SOL_MATCHED_RATIO if is_sol else ratio
    }
    variables = {name for name, axis in definition.axes.items() if axis.type == "var"}
    files = {spec.REFERENCE_FILE: definition.reference.encode()}
    cases = []
    for origin, raw in _workloads(folder, definition.name, is_sol=is_sol):
        workload = convert(raw, Workload, origin)
        if missing := sorted(variables - workload.axes.keys()):
            raise InputError(f"{origin} gives no value for the axis {missing[0]}.")
        inputs = dict(raw.get("inputs", {}))
        for name, source in workload.inputs.items():
            if source.type == "safetensors":
                content = read_bytes(folder / source.path, folder, MAX_TENSOR_FILE_BYTES)
                stored_as = f"tensors/{spec.content_digest(content).removeprefix('sha256:')}"
                files[stored_as] = content
                inputs[name] = inputs[name] | {"path": stored_as}
        stated = {k: v for k, v in (workload.tolerance or {}).items() if v is not None}
        # An index that is 1% off is simply wrong.
        limits = {**tolerance, "exact_integers": not stated, **stated}
        cases.append(spec.Case(dict(workload.axes), inputs, limits))
    if not cases:
        raise InputError(f"{folder} has no workload for {definition.name}.")
    return spec.Problem(definition.name, files, cases, ranking_by="geom", definition=document)


def _read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def _find_definition(folder: Path, name: str | None) -> Path:
    """Layouts differ between copies, so files are matched by the names inside them."""
    paths = sorted((folder / "definitions").rglob("*.json"), key=lambda path: path.stem != name)
    if name is None:
        if len(paths) != 1:
            raise InputError(f"{folder} has {len(paths)} definitions. Give a solution's JSON file.")
        return paths[0]
    for path in paths:
        document = _read_json(path)
        if isinstance(document, dict) and document.get("name") == name:
            return path
    raise InputError(f"{folder} has no definition named {name}.")


def _workloads(folder: Path, name: str, *, is_sol: bool) -> Iterator[tuple[str, Json]]:
    paths = [folder / "workload.jsonl"] if is_sol else sorted(folder.glob("workloads/**/*.json*"))
    for path in paths:
        if path.suffix == ".json":
            documents = [(str(path), _read_json(path))]
        else:
            lines = [(f"{path}:{number}", line) for number, line in read_lines(path)]
            documents = [(origin, parse_json(line, origin)) for origin, line in lines]
        for origin, document in documents:
            document = convert(document, dict[str, Any], origin)
            # A workload stands bare, or inside a trace that has no solution.
            if is_sol or document.get("definition", path.stem) == name:
                yield origin, document.get("workload", document)
