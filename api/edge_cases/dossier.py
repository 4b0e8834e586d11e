"""Builds the dossier of one kernel on one edge case, with a script that shows its fault."""

from api.common.parts import named
from api.common.scope import names_of_card
from api.diffs.dossier import credit
from api.edge_cases import schema
from api.edge_cases.outcomes import listed_edge_cases, tried_devices, url_of
from api.http.errors import ApiError, not_found
from api.http.readers import Reader, source_for
from api.implementations.dossier import find_implementation
from api.problem_files.dossier import served_problem
from catalog.contracts import StoredContract, contract_of
from catalog.descriptions import withheld_operation_ids
from catalog.source import Source
from contests.edge_scripts import edge_script
from evidence.ranking.edge_cases import EdgeOutcome, standing_outcomes
from evidence.withholding import WITHHELD
from runner.edge_cases.listing import edge_cases_of
from runner.spec import Pass


class NoScriptError(Exception):
    """Says to a reader why an outcome has no script."""


def edge_case_dossier(
    reference: str,
    name: str,
    reader: Reader | None,
    hardware: str = "",
    pass_name: Pass = "forward",
) -> schema.EdgeCaseDossier:
    kernel = find_implementation(reference)
    source = source_for(reader, kernel)
    if (contract := contract_of(kernel.operation)) is None:
        raise not_found("outcome", name)
    contract = contract.in_pass(contract.pass_for(contract.adapter_of(kernel), pass_name))
    device, found = _worst_outcome(contract, source, name, hardware)
    report, result = found.file.document, found.result
    is_withheld = contract.operation.pk in withheld_operation_ids()
    listed = listed_edge_cases(contract, is_withheld=is_withheld)
    may_quote = source.may_be_quoted and not is_withheld
    try:
        script, why_no_script = _script(contract, source, found), None
    except (NoScriptError, ApiError) as error:
        script, why_no_script = None, str(error)
    route = "api:edge-case-script"
    script_url = url_of(route, kernel.slug, name, device["slug"], contract.pass_name)
    software = report["software"]
    versions = {
        **software.get("packages", {}),
        **software.get("compilers", {}),
        **{key: software[key] for key in ("torch", "triton", "cuda", "python")},
        "driver": report["device"].get("driver"),
    }
    return {
        **next(edge for edge in listed if edge["name"] == name),
        "kernel": named(kernel),
        "contract": contract.name,
        "pass": contract.pass_name,
        "hardware": device,
        "dtype": report["dtype"],
        "versions": {key: version for key, version in versions.items() if version},
        "observedAt": report["startedAt"],
        "outcome": result["outcome"],
        "lackedOptions": found.lacked_options,
        "reason": result["reason"] and (result["reason"] if may_quote else WITHHELD),
        "case": result["case"],
        "seed": result["seed"],
        "passed": result["passed"],
        "script": script,
        "scriptUrl": script and script_url,
        "scriptCredit": script and credit(source),
        "whyNoScript": why_no_script,
    }


def _worst_outcome(
    contract: StoredContract, source: Source, name: str, hardware: str
) -> tuple[schema.TriedDevice, EdgeOutcome]:
    pk, devices = source.implementation.pk, tried_devices(source.implementation)
    if hardware:
        cards = names_of_card(hardware) or names_of_card(f"NVIDIA {hardware}")
        exact = [pair for pair in devices if pair[0]["slug"] == hardware]
        devices = exact or [pair for pair in devices if pair[1] in cards]
    found = [
        (row, outcome)
        for row, device in devices
        if (outcome := standing_outcomes(contract, device.pk, [pk]).get(pk, {}).get(name))
    ]
    if not found:
        raise not_found("outcome", name, where=" on that hardware" if hardware else "")
    return max(found, key=lambda pair: pair[1].severity)


def _script(contract: StoredContract, source: Source, found: EdgeOutcome) -> str:
    """The script quotes the kernel and the contract, so both must be served."""
    if found.result["outcome"] in ("right", "not_tried"):
        raise NoScriptError("No call went wrong, so there is none to repeat.")
    if found.lacked_options:
        raise NoScriptError("The kernel was not called, so there is no call to repeat.")
    if found.result["case"] is None:
        raise NoScriptError("Its report names no call, as when a kernel fails before its first.")
    if reason := source.why_not_served:
        raise NoScriptError(reason)
    problem = served_problem(contract.operation, contract.pass_name)[0].for_runner()
    kernel = source.for_runner()
    if len(kernel.files) > 1 or (kernel.entry.symbol, kernel.entry.binding) != ("run", "python"):
        raise NoScriptError("A script holds only a kernel of one Python file whose entry is `run`.")
    try:
        edges = {(one.name, one.digest): one for one in edge_cases_of(problem)}
        edge = edges[found.result["name"], found.result["digest"]]
        text = source.main_file.decode("utf-8-sig")
        return edge_script(problem, edge, found.file.document, found.result, text)
    except (SyntaxError, ValueError, KeyError):
        raise NoScriptError("The kernel's file or its report cannot be made into one.") from None
