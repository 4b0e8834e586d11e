"""Lists the outcomes that stand, for a contract's, a kernel's or a bench's dossier."""

from collections.abc import Mapping

from api.common.parts import named
from api.common.scope import devices_by_slug
from api.edge_cases import schema
from api.http.links import path_of
from catalog.contracts import StoredContract, contract_of
from catalog.descriptions import withheld_operation_ids
from catalog.models import Hardware, Implementation
from evidence.models import CPU_VENDOR
from evidence.ranking.edge_cases import EdgeOutcome, standing_outcomes
from runner.edge_cases.listing import COMMON, USUAL
from runner.edge_cases.report import Outcome
from runner.spec import Pass

# One kernel's, by the edge case's name.
Outcomes = Mapping[str, EdgeOutcome]


def listed_edge_cases(contract: StoredContract, *, is_withheld: bool) -> list[schema.EdgeCase]:
    """Put the required ones first. A contract's own are described by docstrings of its source."""
    return [
        {
            "name": one.name,
            "about": COMMON.get(one.name, "") if is_withheld else one.about,
            "required": one.required,
        }
        for one in sorted(contract.edge_cases, key=lambda one: not one.required)
    ]


def matrix(
    edge_cases: list[schema.EdgeCase], by_slug: Mapping[str, Outcomes]
) -> list[schema.MatrixRow]:
    return [
        {
            **edge,
            "outcomes": {
                slug: _outcome(own, edge) for slug, own in by_slug.items() if edge["name"] in own
            },
            "lackedOptions": {
                slug: lacked for slug, own in by_slug.items() if (lacked := _lacked(own, edge))
            },
        }
        for edge in edge_cases
    ]


def tried_devices(kernel: Implementation) -> list[tuple[schema.TriedDevice, Hardware]]:
    """Return the devices on which a kernel has any report, GPUs first."""
    ids = set(kernel.edge_reports.values_list("hardware", flat=True))
    found = [(slug, one) for slug, one in devices_by_slug().items() if one.pk in ids] if ids else []
    found.sort(key=lambda pair: pair[1].vendor == CPU_VENDOR)
    return [({"slug": slug, "model": device.model}, device) for slug, device in found]


def kernel_edge_cases(
    kernel: Implementation, pass_name: str = "forward"
) -> list[schema.KernelEdgeCases]:
    """Return its outcomes in each pass, this one first. Only a contract's kernel has any."""
    if (contract := contract_of(kernel.operation)) is None:
        return []
    passes = sorted(contract.passes_of(contract.adapter_of(kernel)), key=pass_name.__ne__)
    return [row for one in passes for row in _on_each_device(kernel, contract.in_pass(one))]


def _on_each_device(
    kernel: Implementation, contract: StoredContract
) -> list[schema.KernelEdgeCases]:
    is_withheld = contract.operation.pk in withheld_operation_ids()
    edge_cases = listed_edge_cases(contract, is_withheld=is_withheld)
    return [
        {
            "kernel": named(kernel),
            "contract": contract.name,
            "pass": contract.pass_name,
            "hardware": row,
            "packages": packages_of(own),
            "proven": is_proven(edge_cases, own),
            "outcomes": [
                {
                    **edge,
                    "outcome": _outcome(own, edge),
                    "lackedOptions": _lacked(own, edge),
                    "url": url_of(
                        "api:edge-case", kernel.slug, edge["name"], row["slug"], contract.pass_name
                    )
                    if edge["name"] in own
                    else None,
                }
                for edge in edge_cases
            ],
        }
        for row, device in tried_devices(kernel)
        if (own := standing_outcomes(contract, device.pk, [kernel.pk]).get(kernel.pk))
    ]


def packages_of(own: Outcomes) -> dict[str, str]:
    """Return the versions of the newest release tried, or PyTorch's where it calls no library."""
    software = max(own.values(), key=lambda one: one.release).file.document["software"]
    return dict(software.get("packages") or {"torch": software["torch"]})


def is_proven(edge_cases: list[schema.EdgeCase], own: Outcomes) -> bool:
    required = {edge["name"]: _outcome(own, edge) for edge in edge_cases if edge["required"]}
    return required.get(USUAL) == "right" and "not_tried" not in required.values()


def url_of(
    route: str, kernel_slug: str, name: str, hardware_slug: str, pass_name: Pass = "forward"
) -> str:
    training = "&pass=training" * (pass_name == "training")
    return f"{path_of(route, kernel_slug, name)}?hardware={hardware_slug}{training}"


def _outcome(own: Outcomes, edge: schema.EdgeCase) -> Outcome:
    return own[edge["name"]].result["outcome"] if edge["name"] in own else "not_tried"


def _lacked(own: Outcomes, edge: schema.EdgeCase) -> list[str]:
    return own[edge["name"]].lacked_options if edge["name"] in own else []
