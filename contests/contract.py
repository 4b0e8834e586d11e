"""Defines a contract: one operation that many libraries implement, with their adapters.

The catalog stores a contract in this form, as JSON. So a new field needs a default, and whatever
has an order is a list, since PostgreSQL sorts keys.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Annotated, Self

from msgspec import Struct, structs

from contests.files.patterns import matching
from contests.operations import OPERATIONS
from runner.dtypes import CASE_DTYPES, dtype_named, element_bytes
from runner.edge_cases.listing import INT32_ELEMENTS, OVER_2_31
from runner.errors import InputError
from runner.expressions import evaluate
from runner.spec import Json, Mode, Pass, work_of

# The library that every gain is measured against.
BASELINE_LIBRARY = "pytorch"
# How a contract's name becomes its operation's slug, and an adapter's slug its kernel's lineage.
SLUG_PREFIX, ADAPTER_LINEAGE = "contract-", "contract/"
MAX_SIZE = 2**31 - 1

NAME_PATTERN = r"[a-z0-9][a-z0-9_-]{0,59}"
Name = Annotated[str, matching(NAME_PATTERN, "up to 60 small letters, digits, `-` and `_`")]
WebAddress = Annotated[str, matching(r"https?://\S+", "an address that starts with https://")]


class Part(Struct, frozen=True, rename="camel"):
    pass


class Library(Part, frozen=True):
    name: Name
    title: str
    # The name that pip installs.
    package: str
    license: str
    url: WebAddress
    # The whole command.
    install: str
    # The name that Python imports.
    module: str = ""
    compilers: list[str] = []
    # Whether it is one of ours, which `libraries install` knows.
    is_shipped: bool = False
    # As in `libraries.yml`.
    environment: str = "main"
    downgrades: list[str] = []


class Adapter(Part, frozen=True):
    """A few lines that call one library's kernel under the contract's signature."""

    lineage: str
    title: str
    library: Library
    calls: str
    # The lineage that the called kernel has once its library is imported.
    called_lineage: str | None
    # On a case's axes. Without one, the adapter takes every case.
    condition: str | None
    runs_on_cpu: bool
    language: str = "python"
    # Its file, from the top of its folder, and the digest by which a result names that file.
    path: str = ""
    source_digest: str = ""
    # Of its current revision in the catalog. It is empty until the contract is stored.
    digest: str = ""
    # Whether another folder than the contract's own brought it.
    is_added: bool = False
    # What it does in each call for want of a kernel. Pages and plans state no gain over that.
    detour: str | None = None

    @property
    def slug(self) -> str:
        return self.lineage.removeprefix(ADAPTER_LINEAGE)

    @property
    def name(self) -> str:
        """Return its key among the `adapters` of its `contract.yml`."""
        return self.path.removeprefix("adapters/").removesuffix(".py")

    def supports(self, case: Json) -> bool:
        return self.condition is None or bool(evaluate(self.condition, case))


class Axis(Part, frozen=True):
    """A size, or one of `choices`. A case may leave out an axis that has a `default`."""

    name: str
    meaning: str
    choices: list[str | int] = []
    default: str | int | None = None
    # An option: only a kernel that declares it is given another value than the default.
    opt_in: bool = False

    def checked(self, given: object) -> str | int:
        if self.choices:
            if (choice := next((c for c in self.choices if str(c) == str(given)), None)) is None:
                raise InputError(f"{self.name} is one of {', '.join(map(str, self.choices))}.")
            return choice
        if type(given) is not int or not (1 <= given <= MAX_SIZE or given == self.default):
            raise InputError(f"{self.name} must be a whole number from 1 to {MAX_SIZE:,}.")
        return given


class Argument(Part, frozen=True):
    name: str
    # Expressions over the axes. A plain number has no shape.
    shape: list[str | int] | None
    # PyTorch's name, where it is not the case's dtype.
    dtype: str | None
    static: bool
    overwritten: bool
    # A conditional input is passed by keyword, and only in cases that meet this.
    when: str | None = None
    # In cases that do not meet this, it has the case's dtype after all.
    dtype_when: str | None = None

    def is_in(self, case: Json) -> bool:
        return bool(evaluate(self.when or "1", case))

    def dtype_in(self, case: Json) -> str | None:
        """Return PyTorch's name, or None where it has the case's dtype."""
        return self.dtype if evaluate(self.dtype_when or "1", case) else None

    def element_count(self, case: Json) -> int:
        if not self.is_in(case):
            return 0
        return math.prod(evaluate(str(size), case) for size in self.shape or [])


class DtypeTolerance(Part, frozen=True):
    dtype: str
    relative: float
    absolute: float


class Performs(Part, frozen=True, forbid_unknown_fields=True):
    """Which of `OPERATIONS` a contract performs, so that a model's plan can use it."""

    operation: str
    # For each axis that is not named like one of its sizes: a formula over them, or a choice.
    axes: dict[str, str | int] = {}


class Reported(Part, frozen=True, forbid_unknown_fields=True):
    """Which rows of a published table time what a contract does."""

    table: str
    # The table's name for the number format, and the dtype of the cases that it gives.
    format: str
    dtype: str = "bf16"
    # The column of each axis that is not named like it.
    axes: dict[str, str] = {}
    # What other columns must hold for a row to count, and for its inputs to be like ours.
    where: dict[str, str | int | list[str]] = {}
    alike: dict[str, str | int] = {}
    # By the table's name for a kernel: our adapter that calls it, or its lineage in the catalog.
    adapted: dict[str, str] = {}
    lineages: dict[str, str] = {}
    # How what was timed differs from the signature, in sentences.
    differences: list[str] = []


class VllmKernel(Part, frozen=True, forbid_unknown_fields=True):
    """An adapter whose kernel vLLM runs: by default, or else when it is given `option`."""

    adapter: str
    # The file in vLLM's package that makes the choice.
    source: str
    option: str | None = None
    # Such as `sm_90`. Without any, it holds on all of NVIDIA's GPUs.
    architectures: list[str] = []
    # A condition on a case's axes.
    when: str | None = None
    # How vLLM's call differs from the adapter's.
    note: str | None = None

    def applies(self, architecture: str, case: Json) -> bool:
        is_for_gpu = architecture in self.architectures or (
            not self.architectures and architecture.startswith("sm_")
        )
        return is_for_gpu and bool(evaluate(self.when or "1", case))


class VllmKernels(Part, frozen=True, forbid_unknown_fields=True):
    """A contract's `vllm.yml`. The first kernel without an option that applies is the default."""

    version: str
    kernels: list[VllmKernel]


class ListedEdgeCase(Part, frozen=True):
    """An `EdgeCase` of the runner's, as far as pages and ranks need it."""

    name: str
    about: str
    required: bool
    digest: str
    met_when: str | None


class GradientTolerance(DtypeTolerance, frozen=True):
    # The share of the whole gradient's norm by which it may be off.
    norm: float


class Training(Part, frozen=True):
    """What differs in a contract's training pass, which is forward and backward together."""

    # The inputs that get a gradient, and the outputs that are given one.
    gradients: list[str]
    differentiable: list[str]
    # Inputs that only a backward may destroy.
    overwritten: list[str]
    tolerances: list[GradientTolerance]
    bytes: str
    flops: str
    problem_digest: str = ""
    default_cases: list[Json] = []
    edge_cases: list[ListedEdgeCase] = []
    # The lineages of the contract's adapters that have no backward.
    forward_only: list[str] = []
    # These are for training only, so nothing that reads the forward pass meets them.
    adapters: list[Adapter] = []


class Contract(Part, frozen=True):
    name: str
    title: str
    summary: str
    # Of all that can change a verdict: the signature, the tolerances and the reference.
    problem_digest: str
    # Of all its files and results, so that a start can tell that it has nothing to load.
    folder_digest: str
    axes: list[Axis]
    inputs: list[Argument]
    outputs: list[Argument]
    tolerances: list[DtypeTolerance]
    bytes: str
    flops: str
    # Conditions on the axes, without which a case means nothing.
    requires: list[str]
    default_cases: list[Json]
    # The families of imported operations that mean the same, and globs for their slugs.
    families: list[str]
    names: list[str]
    adapters: list[Adapter]
    # The text of its `dispatch.py`, which tells a dispatch package what the signature does not.
    dispatch: str | None = None
    # The default cases that are not for every mode, each with its modes.
    case_modes: list[tuple[Json, list[Mode]]] = []
    performs: Performs | None = None
    reported: Reported | None = None
    # What lists group it under, where that does not follow from `performs`.
    kind: str = ""
    edge_cases: list[ListedEdgeCase] = []
    vllm: VllmKernels | None = None
    training: Training | None = None
    # Only `in_pass` sets this. A contract is stored in its forward pass.
    pass_name: Pass = "forward"

    @property
    def passes(self) -> list[Pass]:
        return ["forward", "training"] if self.training else ["forward"]

    @property
    def all_adapters(self) -> list[Adapter]:
        """Return its adapters, with those that are for training only."""
        own = self.training.adapters if self.training else []
        return [*self.adapters, *(one for one in own if one not in self.adapters)]

    def pass_for(self, adapter: Adapter | None, wanted: str = "forward") -> Pass:
        """Return the wanted pass if the kernel has it, or else the one that it has."""
        if self.training is None or (adapter and adapter.lineage in self.training.forward_only):
            return "forward"
        is_training = wanted == "training" or adapter in self.training.adapters
        return "training" if is_training else "forward"

    def passes_of(self, adapter: Adapter | None) -> list[Pass]:
        """Return those that a kernel has. One that is no adapter may have all."""
        return [one for one in self.passes if self.pass_for(adapter, one) == one]

    def in_pass(self, name: Pass) -> Self:
        """Return it with the cases, formulas, digest, edge cases and adapters of that pass."""
        if name == self.pass_name:
            return self
        assert self.pass_name == "forward"
        if (training := self.training) is None:
            raise InputError(f"{self.name} has no training pass.")
        dtypes = [one.dtype for one in training.tolerances]
        shared = (one for one in self.adapters if one.lineage not in training.forward_only)
        options = (f"{name} == {usual!r}" for name, usual in self.options.items())
        return structs.replace(
            self,
            pass_name=name,
            problem_digest=training.problem_digest,
            tolerances=[one for one in self.tolerances if one.dtype in dtypes],
            bytes=training.bytes,
            flops=training.flops,
            requires=[*self.requires, *options],
            default_cases=training.default_cases,
            adapters=[*shared, *training.adapters],
            edge_cases=training.edge_cases,
            case_modes=[],
            dispatch=None,
            reported=None,
        )

    @property
    def dtypes(self) -> list[str]:
        """Return those that a case may have."""
        return [one.dtype for one in self.tolerances]

    @property
    def input_dtypes(self) -> list[str]:
        """Return the dtypes that its signature fixes for inputs, whatever the case's."""
        return [one.dtype for one in self.inputs if one.dtype and not one.dtype_when]

    @property
    def defaults(self) -> Json:
        return {axis.name: axis.default for axis in self.axes if axis.default is not None}

    @property
    def options(self) -> Json:
        """Return the default of each axis that a kernel takes only if it says so."""
        return {axis.name: axis.default for axis in self.axes if axis.opt_in}

    def case(self, given: Json) -> Json:
        """Check a case, and return it as `complete` does."""
        needed = [axis.name for axis in self.axes if axis.default is None]
        optional = [*(axis.name for axis in self.axes if axis.default is not None), "dtype"]
        if not {*needed} <= given.keys() <= {*needed, *optional}:
            raise InputError(
                f"A case of {self.name} gives {', '.join(needed)} and perhaps "
                f"{', '.join(optional)}, but this one gives {', '.join(given) or 'nothing'}."
            )
        usual = min(self.dtypes, key=CASE_DTYPES.index)
        case = self.complete(self.checked_values({"dtype": usual} | given))
        for condition in self.requires:
            if not evaluate(condition, case):
                raise InputError(f"A case of {self.name} needs {condition}.")
        return case

    def checked_values(self, given: Json) -> Json:
        """Check values for any of the axes and the dtype, and spell them as a case does."""
        axes = {axis.name: axis for axis in self.axes}
        if unknown := given.keys() - {*axes, "dtype"}:
            raise InputError(f"{self.name} has no axis {min(unknown)}. It has {', '.join(axes)}.")
        values: Json = {name: axes[name].checked(given[name]) for name in given if name in axes}
        if "dtype" in given:
            values["dtype"] = dtype_named(str(given["dtype"]))
            if values["dtype"] not in self.dtypes:
                raise InputError(f"The dtype of {self.name} is one of {', '.join(self.dtypes)}.")
        return values

    def cases(self, given: Iterable[Json]) -> list[Json]:
        """Check these cases and drop repeats. If none is given, return the contract's own."""
        checked = {tuple(case.values()): case for case in map(self.case, given)}
        return [*checked.values()] or [*map(self.complete, self.default_cases)]

    def modes_for(self, case: Json, modes: Sequence[Mode]) -> list[Mode]:
        """Return these modes, less those that the contract spares one of its own cases."""
        listed = next((own for one, own in self.case_modes if one == case), modes)
        return [mode for mode in modes if mode in listed]

    def complete(self, case: Json) -> Json:
        """Return a stored case with every axis, in the contract's order, and then its dtype."""
        values = {axis.name: case.get(axis.name, axis.default) for axis in self.axes}
        return {**{n: v for n, v in values.items() if v is not None}, "dtype": case["dtype"]}

    def without_defaults(self, case: Json) -> Json:
        """Return what identifies a case, so that a new axis leaves the old cases as they were."""
        defaults = self.defaults
        return {name: value for name, value in case.items() if value != defaults.get(name)}

    def axes_for(self, sizes: Json) -> Json:
        """Return the axes of a call that it performs, without those that keep their default."""
        formulas, values = self.performs.axes if self.performs else {}, {}
        for axis in self.axes:
            if axis.name in formulas or axis.name in sizes or axis.default is None:
                stated = formulas.get(axis.name, axis.name)
                stated = sizes.get(str(stated), stated) if axis.choices else stated
                values[axis.name] = (
                    stated if stated in axis.choices else evaluate(str(stated), sizes)
                )
        return values

    def can_perform(self, operation: str, sizes: Json) -> bool:
        """A formula may fail for some sizes, as by dividing by zero."""
        axes = {axis.name: axis for axis in self.axes}
        with suppress(ValueError, KeyError, InputError):
            if self.performs and self.performs.operation == operation:
                for name in sizes.keys() - {*OPERATIONS[operation]}:
                    axes[name].checked(sizes[name])
                self.axes_for(sizes)
                return True
        return False

    def edge_cases_met(self, case: Json) -> set[str]:
        """Return the optional edge cases that a caller may meet unawares at these sizes."""
        met = {e.name for e in self.edge_cases if e.met_when and evaluate(e.met_when, case)}
        if any(one.element_count(case) > INT32_ELEMENTS for one in (*self.inputs, *self.outputs)):
            met.add(OVER_2_31)
        return met

    def moved_bytes(self, case: Json) -> int:
        """Return how many bytes one call reads and writes."""
        return work_of(self.bytes, case)

    def held_bytes(self, case: Json) -> int:
        """Return the size of a call's tensors. It need not read all, as with idle experts."""
        tensors = [*self.inputs, *self.outputs]
        if self.training and self.pass_name == "training":
            tensors += [one for one in self.inputs if one.name in self.training.gradients]
            tensors += self.outputs
        return int(
            sum(
                element_bytes(one.dtype_in(case) or case["dtype"]) * one.element_count(case)
                for one in tensors
            )
        )

    def flop_count(self, case: Json) -> int:
        return work_of(self.flops, case)

    def means_the_same_as(self, family: str, slug: str) -> bool:
        """Say whether an imported operation is of its families, and has one of its names."""
        matched = [name for name in self.names or ["*"] if fnmatchcase(slug, name.lstrip("!"))]
        is_named = bool(matched) and not any(name.startswith("!") for name in matched)
        return is_named and family in self.families and not slug.startswith(SLUG_PREFIX)
