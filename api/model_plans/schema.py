"""Describes the requests and answers for models."""

from typing import Any, NotRequired, TypedDict

from rest_framework import serializers

from api.common.schema import Id, Level, Named, Timestamp
from api.contracts.schema import MeasuredDevice
from api.http.queries import HARDWARE, Query, name_field
from contests.facts import AdaptedLibrary
from evidence.recommending import StatedLimits
from planning.plans import Gap, StepTotal
from planning.steps import CACHE_FORMATS, DEFAULT_PAGE_SIZE, MAX_CONTEXT, PHASES, Memory, Phase
from runner.dtypes import CASE_DTYPES
from runner.spec import MODES, Json

# It travels in an address, which a server refuses from 64 KiB. A character may take 12 bytes.
MAX_PASTED_CHARACTERS = 5000


class ServingQuery(Query):
    hardware = name_field(f"{HARDWARE} By default the most measured GPU.")
    mode = serializers.ChoiceField(
        MODES,
        required=False,
        allow_blank=True,
        help_text="By default the first of graph, eager and device that has results.",
    )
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


class ModelRequest(ServingQuery):
    config = serializers.DictField(help_text="A Hugging Face `config.json`.")
    withShapes = serializers.BooleanField(default=False, help_text="Adds `shapes` to the answer.")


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


class TimedKernel(Named, StatedLimits):
    """A submitted kernel has no `library`."""

    library: AdaptedLibrary | None
    medianNs: float
    runId: Id
    evidence: Level


class PlannedOperation(TypedDict):
    """`best` is the fastest kernel that you may ship, among `rivals` that have a rank.

    `share` is its part of the total's `bestNs`. If it is not `described`, it differs from its
    `contract`, which then only names the axes of its `case`, and nothing can time it.
    `contract` is null where none is like it.
    `quantization` is the format of its weights, or of the cache that it reads.
    """

    role: str
    contract: str | None
    case: Json
    described: bool
    quantization: str | None
    callsPerStep: int
    best: TimedKernel | None
    pytorch: TimedKernel | None
    rivals: int
    stepNs: float | None
    share: float | None
    gainOverPytorch: float | None
    gap: Gap | None


class ModelPlan(Named):
    """No contract describes what is `unknown`. Neither that nor `leftOut` is in the total."""

    phase: Phase
    batch: int
    context: int
    tp: int
    ep: int
    # The cache's format, or null where it is `dtype`.
    cache: str | None
    memory: Memory
    pageSize: int
    dtype: str
    architecture: str
    layers: int
    devices: list[MeasuredDevice]
    # As it was asked for, if the catalog knows no such `hardware`.
    gpu: str
    hardware: MeasuredDevice | None
    mode: str
    operations: list[PlannedOperation]
    total: StepTotal
    unknown: list[str]
    leftOut: list[str]
    # By contract, the parts of its cases that stay the same in every step of either phase.
    shapes: NotRequired[dict[str, list[Json]]]
