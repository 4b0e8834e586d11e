"""What the runner is asked to do: a problem, a kernel and the limits they run under."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal, TypeVar

from runner.dtypes import CASE_DTYPES, element_bytes
from runner.expressions import evaluate

Item = TypeVar("Item")
Json = dict[str, Any]
RankingBy = Literal["last", "mean", "geom"]
FormatName = Literal["gpumode", "trace", "contract", "kernelbench"]
Mode = Literal["device", "eager", "graph"]
Pass = Literal["forward", "training"]
Binding = Literal["python", "torch", "tvm-ffi"]

MODES: tuple[Mode, ...] = ("device", "eager", "graph")
PASSES: tuple[Pass, ...] = ("forward", "training")
ELEMENT_BYTES = {name: int(element_bytes(name)) for name in CASE_DTYPES}
REFERENCE_FILE, EDGE_CASES_FILE = "reference.py", "edge_cases.py"
TRAINING_FILE, GRADIENT_PREFIX = "training.py", "grad_"
# In a contract's definition, the edge cases in which gradients need only be finite.
ILL_CONDITIONED = "ill_conditioned"
# Of an output's gradient. Small enough that fp16 holds a norm's gradient on tiny rows.
GRADIENT_DEVIATION = 0.25
CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".c")
NATIVE_SUFFIXES = (*CPP_SUFFIXES, ".cu")


def content_digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def tree_digest(digests_by_path: Mapping[str, str]) -> str:
    listing = "".join(f"{digests_by_path[path]} {path}\n" for path in sorted(digests_by_path))
    return content_digest(listing.encode())


def scored(per_case: Sequence[Item], ranking_by: RankingBy) -> Sequence[Item]:
    """Given one item for each case of a suite, return those that count in its score."""
    return per_case[-1:] if ranking_by == "last" else per_case


def package_key(name: str) -> str:
    """Return a package's name in the one spelling that pip compares."""
    return re.sub(r"[-_.]+", "-", name).lower()


def is_contained_path(path: str) -> bool:
    """Whether `path`, joined to any folder, names a file inside that folder."""
    parts = path.split("/")
    return (
        not PurePosixPath(path).is_absolute()
        and not any(part in ("", ".", "..") for part in parts)
        and not any(character in path for character in "\\\0\n")
    )


@dataclass(frozen=True)
class Case:
    args: Json
    # Trace workloads only: where each input comes from, and how close an output must be.
    inputs: Json = field(default_factory=dict)
    tolerance: Json = field(default_factory=dict)

    @property
    def label(self) -> str:
        return case_label(self.args)

    @property
    def identity(self) -> Json:
        """The fields that a problem's digest covers."""
        return {"args": self.args, "inputs": self.inputs, "tolerance": self.tolerance}


def case_label(args: Json) -> str:
    return ", ".join(f"{name}={args[name]}" for name in sorted(args) if name != "seed")


@dataclass(frozen=True)
class Problem:
    """A reference and its cases, in one of the formats of `runner.formats`."""

    name: str
    files: dict[str, bytes]
    benchmarks: list[Case]
    tests: list[Case] = field(default_factory=list)
    ranking_by: RankingBy = "last"
    timeout_s: float = 180
    flops: str | None = None
    # The signature of a Trace problem or of a contract.
    definition: Json | None = None
    # GPU MODE's and Trace problems are told apart by `definition`. Later formats are named.
    declared_format: FormatName | None = None

    @property
    def format(self) -> FormatName:
        """The name of the module in `runner.formats` that runs this problem."""
        return self.declared_format or ("gpumode" if self.definition is None else "trace")

    @property
    def pass_name(self) -> Pass:
        is_training = self.format == "contract" and "training" in (self.definition or {})
        return "training" if is_training else "forward"

    @property
    def oracle_name(self) -> str:
        """Its key in `runner.formats.FORMATS`."""
        return "training" if self.pass_name == "training" else self.format

    @property
    def entry_symbol(self) -> str:
        """The function that a kernel defines, unless it names another."""
        return {"gpumode": Entry.symbol, "kernelbench": "ModelNew"}.get(self.format, "run")

    @property
    def support_files(self) -> dict[str, bytes]:
        """What a kernel may import: the type aliases and helpers, never the reference."""
        if self.format != "gpumode":
            return {}
        return {path: content for path, content in self.files.items() if path != REFERENCE_FILE}

    @property
    def digest(self) -> str:
        """Covers all that can change a verdict or a score, by a fixed list of fields."""
        identity: Json = {
            "files": {path: content_digest(body) for path, body in self.files.items()},
            "benchmarks": [case.identity for case in self.benchmarks],
            "tests": [case.identity for case in self.tests],
            "ranking_by": self.ranking_by,
            "flops": self.flops,
            "definition": self.definition,
        }
        if self.declared_format:
            identity["format"] = self.declared_format
        if self.format == "contract":
            # Each case has its own cohorts, so a new shape disturbs no ranking.
            del identity["benchmarks"], identity["tests"]
            # Nor does a new edge case discard a time, or a new condition on cases.
            identity["files"].pop(EDGE_CASES_FILE, None)
            # Nor does the reference's speed: TF32 rounds far below a tolerance for bf16.
            left_out = ("tf32", "requires", ILL_CONDITIONED)
            stated = identity["definition"].items()
            identity["definition"] = {k: v for k, v in stated if k not in left_out}
        if self.definition:
            # Sorted keys would lose the order of the arguments.
            identity["arguments"] = [*self.definition["inputs"], *self.definition["outputs"]]
        return content_digest(json.dumps(identity, sort_keys=True).encode())

    def stated_tolerance(self, dtype: str, output: str) -> dict[str, float]:
        """Return a contract's tolerance for one output. A gradient has its own."""
        definition = self.definition or {}
        own = definition["outputs"].get(output, {}).get("tolerances")
        return dict((own or definition["tolerances"])[dtype])

    def to_json(self) -> Json:
        """Everything but the files, which travel on their own."""
        fields = asdict(self)
        del fields["files"]
        if self.declared_format is None:
            # Earlier clients refuse a key that they do not know.
            del fields["declared_format"]
        return fields

    @classmethod
    def from_json(cls, fields: Json, files: dict[str, bytes]) -> "Problem":
        cases = {kind: [Case(**case) for case in fields[kind]] for kind in ("tests", "benchmarks")}
        return cls(**{**fields, **cases, "files": files})


@dataclass(frozen=True)
class Entry:
    """How to reach the function that a kernel's files define."""

    path: str
    symbol: str = "custom_kernel"
    binding: Binding = "python"
    # Trace solutions only. None means the solution did not say, and its signature decides.
    destination_passing: bool | None = None
    compile_options: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Kernel:
    files: dict[str, bytes]
    entry: Entry
    # The installed packages that it calls. A run records their versions.
    packages: tuple[str, ...] = ()
    # The packages that compile it, or `nvcc`. A run records their versions too.
    compilers: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        return tree_digest({path: content_digest(body) for path, body in self.files.items()})


@dataclass(frozen=True)
class Rival:
    """One of several kernels that are measured head to head."""

    name: str
    kernel: Kernel
    # Given a case's arguments, says whether the kernel is to run it.
    supports: Callable[[Json], bool] = lambda case: True
    # The same as an expression over the axes, for cases that only the judge draws up.
    condition: str | None = None
    # Says whether a case that it supports is to be timed in a mode.
    wants: Callable[[Json, Mode], bool] = lambda case, mode: True


@dataclass(frozen=True)
class Limits:
    memory_bytes: int = 32 << 30
    scratch_bytes: int = 4 << 30
    output_bytes: int = 16 << 20
    processes: int = 1024
    job_s: float = 1800


def work_of(formula: str, case: Json) -> int:
    """Return a contract's `bytes` or `flops` for one call."""
    return evaluate(formula, case | {"element_bytes": element_bytes(case["dtype"])})


def shape_of(spec: Json, case: Json) -> list[int]:
    """Return the shape of a contract's input or output in one call."""
    return [evaluate(str(size), case) for size in spec.get("shape", [])]
