"""Describes the requests and answers for models."""

from typing import Any, Literal, NotRequired, TypedDict

from rest_framework import serializers

from api.common.schema import Id, Level, Named, Timestamp
from api.contracts.schema import Setting
from api.http.queries import HARDWARE, Query, name_field
from api.reported.schema import ReportedPoint
from contests.contract import MAX_SIZE
from contests.facts import AdaptedLibrary
from contests.operations import OPERATIONS
from evidence.recommending import StatedLimits
from planning.dispatch.libraries import LibraryChoice
from planning.plans import Gap, StepTotal
from planning.steps import (
    CACHE_FORMATS,
    DEFAULT_DTYPE,
    DEFAULT_PAGE_SIZE,
    MAX_CONTEXT,
    PHASES,
    Memory,
    Phase,
)
from planning.traces.request import MAX_TRACED_OPERATIONS
from runner.dtypes import CASE_DTYPES
from runner.spec import MODES, Json

# It travels in an address, which a server refuses from 64 KiB. A character may take 12 bytes.
MAX_PASTED_CHARACTERS = 5000


class DeviceQuery(Query):
    hardware = name_field(f"{HARDWARE} By default the most measured GPU.")
    mode = serializers.ChoiceField(
        MODES,
        required=False,
        allow_blank=True,
        help_text="By default the first of graph, eager and device that has results.",
    )


class ServingQuery(DeviceQuery):
    phase = serializers.ChoiceField(PHASES, default="decode")
    batch = serializers.IntegerField(min_value=1, max_value=2**16, default=1)
    tp = serializers.IntegerField(
        min_value=1,
        max_value=1024,
        required=False,
        help_text="GPUs that share each tensor. By default 1, or a shipped model's usual number.",
    )
    ep = serializers.IntegerField(
        min_value=1,
        max_value=1024,
        default=1,
        help_text="GPUs among which the experts are divided.",
    )
    cache = serializers.ChoiceField(
        [*CACHE_FORMATS],
        required=False,
        allow_blank=True,
        help_text="The cache's format: the `same` as `dtype`, or `fp8`. By default the config's.",
    )
    pageSize = serializers.IntegerField(min_value=1, max_value=2**16, default=DEFAULT_PAGE_SIZE)
    dtype = serializers.ChoiceField(
        CASE_DTYPES,
        required=False,
        allow_blank=True,
        help_text="By default the config's, or else bf16.",
    )

    def get_fields(self) -> dict[str, Any]:
        # `context` is also an attribute of every serializer, so it cannot be declared as a field.
        text = "Tokens in each sequence. By default 2,048 for decode, and 8,192 for prefill."
        context = serializers.IntegerField(
            min_value=1, max_value=MAX_CONTEXT, required=False, help_text=text
        )
        return {**super().get_fields(), "context": context}


class ModelQuery(ServingQuery):
    config = name_field(
        "The text of a `config.json`, for the model named `custom`.",
        max_length=MAX_PASTED_CHARACTERS,
    )


def libraries_field() -> serializers.ListField:
    return serializers.ListField(
        child=name_field("A library's name."),
        default=list,
        max_length=100,
        help_text="Those that a package is to take, whatever they save or pin.",
    )


class ModelRequest(ServingQuery):
    config = serializers.DictField(help_text="A Hugging Face `config.json`.")
    withShapes = serializers.BooleanField(default=False, help_text="Adds `shapes` to the answer.")
    withLibraries = libraries_field()


class SizeField(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        is_choice = isinstance(data, str) and data.isalnum() and len(data) <= 60
        if not (is_choice or (type(data) is int and 1 <= data <= MAX_SIZE)):
            raise serializers.ValidationError(f"It is a word, or a number from 1 to {MAX_SIZE:,}.")
        return data


class TracedCalls(Query):
    name = name_field("The operator or kernel.", required=True, allow_blank=False)
    calls = serializers.IntegerField(min_value=1, max_value=MAX_SIZE)
    tracedNs = serializers.IntegerField(min_value=0, max_value=2**53, help_text="Of all calls.")
    operation = serializers.ChoiceField([*OPERATIONS], required=False)
    sizes = serializers.DictField(child=SizeField(), required=False)
    dtype = serializers.ChoiceField(CASE_DTYPES, default=DEFAULT_DTYPE)
    note = name_field("How it differs from its operation, or why it has none.")


class TraceRequest(DeviceQuery):
    hardware = name_field(f"{HARDWARE} By default the traced one.")
    device = name_field("The traced GPU's name, or `cpu`.", required=True, allow_blank=False)
    operations = serializers.ListField(
        child=TracedCalls(), min_length=1, max_length=MAX_TRACED_OPERATIONS
    )
    withShapes = serializers.BooleanField(default=False, help_text="Adds `shapes` to the answer.")
    withLibraries = libraries_field()


class TaggedModel(TypedDict):
    model: str
    operations: int


class ListedModel(Named):
    architecture: str


class ModelList(TypedDict):
    """`kernel` counts operations by `model:` tag. `serving` is KernelIndex's, and always empty."""

    models: list[ListedModel]
    families: list[str]
    kernel: list[TaggedModel]
    serving: list[Named]
    generatedAt: Timestamp


class PlannedKernel(Named, StatedLimits):
    """A submitted kernel has no `library`."""

    library: AdaptedLibrary | None


class TimedKernel(PlannedKernel):
    medianNs: float
    runId: Id
    evidence: Level


class MeasuredNeighbour(TypedDict):
    case: Json
    # The axes on which the estimate's neighbours differ.
    differences: Json
    medianNs: float
    runId: Id


class KernelTime(PlannedKernel):
    """A measured time has a `runId`. An estimate lies between its `neighbours`.

    `error` is the median relative error of estimating the nearest measured sizes without them. A
    kernel with only two sizes takes its rivals' median, and it is null if they have none either.
    """

    kind: Literal["measured", "estimate"]
    latencyNs: float
    runId: Id | None
    neighbours: list[MeasuredNeighbour]
    error: float | None


class EstimatedKernel(KernelTime):
    pytorch: KernelTime | None


class VllmOption(TypedDict):
    """vLLM's option `text` selects `kernel`. `savingNs` is net, over all rows that it changes."""

    text: str
    kernel: KernelTime
    source: str
    note: str | None
    savingNs: float


class VllmTime(KernelTime):
    """What that `version` of vLLM runs by default, as its file `source` says.

    `wrongOn` names a required edge case that it fails, which keeps it from being the best.
    """

    version: str
    source: str
    note: str | None
    wrongOn: str | None
    option: VllmOption | None


class PlannedOperation(TypedDict):
    """`best` is the fastest kernel that you may ship, among `rivals` that have a rank.

    Without one, it has a `gap`, and perhaps an `estimate` and a `reported` time. `stepNs`, the gain
    and the savings are of `best` or `estimate`, and the savings of all its calls together.
    `share` is its part of the total's `bestNs`. If it is not `described`, it differs from its
    `contract`, which then only names the axes of its `case`, and nothing can time it.
    `contract` is null where none is like it.
    `quantization` is the format of its weights, or of the cache that it reads.
    `pytorchDetour` is what PyTorch does in each call for want of a kernel. It gives no gain.
    `untimed` names the adapters that take its case and have no time, and so might be faster.
    `warnings` say why a kernel that is faster was passed over.
    """

    role: str
    contract: str | None
    case: Json
    described: bool
    quantization: str | None
    callsPerStep: int
    best: TimedKernel | None
    pytorch: TimedKernel | None
    pytorchDetour: str | None
    estimate: EstimatedKernel | None
    reported: ReportedPoint | None
    vllm: VllmTime | None
    rivals: int
    untimed: list[str]
    warnings: list[str]
    stepNs: float | None
    share: float | None
    gainOverPytorch: float | None
    savingOverPytorchNs: float | None
    savingOverVllmNs: float | None
    gap: Gap | None


class PlanMemory(Memory):
    """`freeBytes` is what the weights and the cache leave of the card's `deviceBytes`.

    It is below 0 if they do not fit, and null if a size is not known.
    """

    deviceBytes: int | None
    freeBytes: int | None


class PlanSetting(Setting):
    # As it was asked for, if the catalog knows no such `hardware`.
    gpu: str


class ModelPlan(Named, PlanSetting):
    """No contract describes what is `unknown`. Neither that nor `leftOut` is in the total."""

    phase: Phase
    batch: int
    context: int
    tp: int
    ep: int
    # The cache's format, or null where it is `dtype`.
    cache: str | None
    memory: PlanMemory
    pageSize: int
    dtype: str
    architecture: str
    layers: int
    # The largest saving comes first: over vLLM's kernel, and then over PyTorch's.
    operations: list[PlannedOperation]
    total: StepTotal
    unknown: list[str]
    leftOut: list[str]
    # Those that a package takes, and those that it leaves out.
    libraries: list[LibraryChoice]
    # By contract, the parts of its cases that stay the same in every step of either phase.
    shapes: NotRequired[dict[str, list[Json]]]


class TracedOperation(PlannedOperation):
    """`callsPerStep` counts its calls in the whole trace."""

    tracedNs: int
    tracedShare: float
    note: str | None


class TraceTotal(TypedDict):
    """Of `tracedNs`, `mappedNs` has a contract, and `comparedNs` has the times for a saving."""

    tracedNs: int
    mappedNs: int
    comparedNs: int
    savingOverPytorchNs: float | None
    estimates: int
    gaps: int


class TracePlan(PlanSetting):
    """Traced times and ours can be set side by side only if `isTracedDevice`."""

    tracedDevice: str
    isTracedDevice: bool
    # Longest first.
    operations: list[TracedOperation]
    total: TraceTotal
    libraries: list[LibraryChoice]
    shapes: NotRequired[dict[str, list[Json]]]
