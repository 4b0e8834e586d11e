"""Describes the requests and answers for edge cases."""

from typing import TypedDict

from api.common.schema import InPass, Named, Timestamp
from api.http.queries import HARDWARE, PassQuery, name_field
from runner.edge_cases.report import Outcome
from runner.spec import Json


class EdgeCaseQuery(PassQuery):
    hardware = name_field(f"{HARDWARE} By default the one with the worst outcome.")


class EdgeCase(TypedDict):
    """A kernel that is `wrong` or has `crashed` on a `required` one holds no rank."""

    name: str
    about: str
    required: bool


class EdgeCaseOutcome(EdgeCase):
    """The worst of any dtype, on the newest release tried. `url` has the details."""

    outcome: Outcome
    # Where it is `refused` only because it sets options that the kernel does not take.
    lackedOptions: list[str]
    url: str | None


class TriedDevice(TypedDict):
    slug: str
    model: str


class KernelEdgeCases(InPass):
    """One kernel on one device, with every edge case of its contract, the required ones first."""

    kernel: Named
    contract: str
    hardware: TriedDevice
    # The version of each library that it calls.
    packages: dict[str, str]
    # Whether it was right on the usual values, and every required edge case was tried.
    proven: bool
    outcomes: list[EdgeCaseOutcome]


class MatrixRow(EdgeCase):
    """`outcomes` are by kernel's slug, for the kernels that have one on this device."""

    outcomes: dict[str, Outcome]
    # Likewise, for those that have `refused` only because they do not take these options.
    lackedOptions: dict[str, list[str]]


class EdgeCaseDossier(EdgeCase, InPass):
    """`script` fails where the kernel does. Where there is none, `whyNoScript` says why."""

    kernel: Named
    contract: str
    hardware: TriedDevice
    dtype: str
    versions: dict[str, str]
    observedAt: Timestamp
    outcome: Outcome
    lackedOptions: list[str]
    # What came back, or why it was not tried.
    reason: str | None
    case: Json | None
    seed: int | None
    # A line for each input.
    passed: list[str]
    script: str | None
    scriptUrl: str | None
    scriptCredit: str | None
    whyNoScript: str | None
