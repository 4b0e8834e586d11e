"""Describes a contract's dispatch table."""

from typing import Annotated, TypedDict

from msgspec import Meta

from contests.facts import AdaptedLibrary, Signature
from evidence.recommending import StatedLimits
from runner.spec import Json


class DispatchKernel(TypedDict):
    """With `needsPrepare`, it is right only for the static inputs that it was set up with."""

    name: str
    slug: str
    library: AdaptedLibrary | None
    # Of its latest run in this table: its library, PyTorch, Triton and the driver.
    versions: dict[str, str]
    needsPrepare: bool
    # The static inputs that its `setup` may keep. Any call that has one needs `prepare`.
    keeps: list[str]
    # A condition on the axes. Without one, it takes every case.
    supports: str | None


class DispatchPick(StatedLimits):
    kernel: str
    runId: Annotated[str, Meta(extra_json_schema={"format": "uuid"})]
    medianNs: float
    # The optional edge cases that it gets right.
    provenOn: list[str]
    # The inputs whose gradients it gets right.
    gradients: list[str]


class PassedOverKernel(TypedDict):
    kernel: str
    reason: str


class DispatchRow(TypedDict):
    """The recommended kernel comes first. If it needs `prepare`, the best that does not follows.

    `ranking` has every kernel that may be shipped, in the order in which they are recommended.
    `device` is a GPU's name as PyTorch gives it, or `cpu`.
    """

    device: str
    case: Json
    kernels: list[DispatchPick]
    ranking: list[DispatchPick]
    passedOver: list[PassedOverKernel]


class DispatchTable(TypedDict):
    """`declaration` is the contract's `dispatch.py`.

    A call that no row serves goes to the first of these that takes it: the kernel `gpuFallback`,
    the declaration's `run`, the kernel `fallback`, and the `reference`.
    """

    name: str
    title: str
    mode: str
    signature: Signature
    # The operation of a model's step that it performs.
    operation: str | None
    trafficAxes: list[str]
    # For each edge case that a caller may meet unawares, the cases in which that is so.
    metWhen: dict[str, str]
    declaration: str | None
    gpuFallback: str | None
    fallback: str | None
    reference: str | None
    kernels: list[DispatchKernel]
    rows: list[DispatchRow]
