"""Describes the requests and answers for benches."""

from typing import Literal, TypedDict

from rest_framework import serializers

from api.common.schema import Id, InPass
from api.http.queries import PassQuery, name_field
from api.submissions.schema import FleetJob
from contests.runners import Control
from runner.edge_cases.report import EdgeReport
from runner.result import Result
from runner.spec import MODES, Json, Mode

# Enough for any contract's own cases.
MAX_CASES = 256


class BenchBody(PassQuery):
    cases = serializers.ListField(
        child=serializers.DictField(),
        max_length=MAX_CASES,
        required=False,
        help_text="Each has every axis, and perhaps `dtype`. By default the contract's own.",
    )
    modes = serializers.ListField(
        child=serializers.ChoiceField(MODES),
        max_length=len(MODES),
        required=False,
        help_text="By default all that the device has, or for training `device`.",
    )
    device = serializers.ChoiceField(["cuda", "cpu"], default="cuda")
    gpu = name_field("Such as H100. The job waits until a worker has one. By default any.")


class BenchedKernel(TypedDict):
    contract: str
    kernel: str
    library: str | None


class BenchedRun(BenchedKernel):
    """`status` and `reason` are its result's, unless a required edge case overrules its pass."""

    runId: Id
    status: str
    reason: str | None
    result: Result


class BenchedEdgeCases(BenchedKernel):
    report: EdgeReport


class AbsentKernel(BenchedKernel):
    """It needs a GPU, or the worker lacks its library and `reason` says how to install it."""

    status: Literal["unsupported"]
    reason: str
    cases: list[Json]


class Bench(FleetJob, InPass):
    """Runs appear when the job is done."""

    url: str
    contracts: list[str]
    # By contract, those that its signature fixes for inputs, whatever a case's dtype.
    inputDtypes: dict[str, list[str]]
    # By contract, the default of each of its options.
    options: dict[str, Json]
    # Those that it was asked to measure. A submitted kernel's rivals are only among the runs.
    kernels: list[str]
    cases: list[Json]
    modes: list[Mode]
    hardware: str | None
    runs: list[BenchedRun]
    edgeReports: list[BenchedEdgeCases]
    controls: list[Control]
    absent: list[AbsentKernel]
