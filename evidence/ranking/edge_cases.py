"""Says which outcomes of edge cases stand for a kernel, and what follows for each of its runs.

An outcome counts only while the contract has that edge case, with that digest. Of several on one
release of a library the worst stands, since a race passes on most days.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from django.db.models import QuerySet

from catalog.contracts import StoredContract, contract_of, library_twins, possible_twins
from catalog.db.batches import batches
from catalog.models import Implementation, Operation
from contests.contract import ListedEdgeCase
from evidence.models import Cohort, EdgeReportFile, Run
from evidence.ranking.policy import EdgeVerdict
from evidence.ranking.releases import Release, release_of
from runner.edge_cases.listing import USUAL
from runner.edge_cases.report import FAILURES, SEVERITY, EdgeResult, failure_reason
from runner.options import lacked_options


@dataclass(frozen=True)
class EdgeOutcome:
    """What one report says of one edge case. Its texts may quote the kernel's source."""

    edge_case: ListedEdgeCase
    result: EdgeResult
    file: EdgeReportFile
    release: Release
    lacked_options: list[str]

    @property
    def is_failure(self) -> bool:
        return self.edge_case.required and self.result["outcome"] in FAILURES

    @property
    def severity(self) -> int:
        return SEVERITY.index(self.result["outcome"])


def standing_outcomes(
    contract: StoredContract, hardware_id: int, kernel_ids: Collection[int] | None = None
) -> dict[int, dict[str, EdgeOutcome]]:
    """Return by kernel, and by edge case in the contract's order, the outcome that stands.

    It is the worst of any dtype, each on the newest release tried. Retired revisions of adapters
    are among the kernels.
    """
    files = EdgeReportFile.objects.filter(hardware=hardware_id)
    if kernel_ids is not None:
        files = files.filter(implementation__in=kernel_ids)
    found = {}
    for kernel_id, outcomes in _outcomes_by_kernel(contract, files).items():
        newest = {one.file.dtype: one.release for one in sorted(outcomes, key=lambda o: o.release)}
        current = (one for one in outcomes if one.release == newest[one.file.dtype])
        found[kernel_id] = _worst_of_each(contract, current)
    return found


def stated_outcomes(own: dict[str, EdgeOutcome]) -> dict[str, str]:
    """Leave out the edge cases that were not tried, or that need an option the kernel lacks."""
    outcomes = {name: one.result["outcome"] for name, one in own.items() if not one.lacked_options}
    return {name: outcome for name, outcome in outcomes.items() if outcome != "not_tried"}


def verdicts_by_run(cohort_ids: list[int]) -> dict[int, EdgeVerdict]:
    """Return what the edge cases say of each of these cohorts' runs that is a contract's."""
    cohorts = Cohort.objects.filter(pk__in=cohort_ids).of_contracts()
    found: dict[int, EdgeVerdict] = {}
    for operation in Operation.objects.filter(pk__in=cohorts.values("workload__operation")):
        if contract := contract_of(operation):
            own = cohorts.filter(workload__operation=operation)
            for one in contract.each_pass():
                runs = Run.objects.filter(cohort__in=own.of_pass(one.pass_name).values("pk"))
                found |= dict(_verdicts(one, runs))
    return found


def failed_kernels(kernel_ids: Collection[int]) -> set[int]:
    """Return those of the kernels whose newest release fails a required edge case."""
    files = EdgeReportFile.objects.filter(implementation__in=kernel_ids)
    operations = Operation.objects.filter(pk__in=files.values("implementation__operation"))
    return {
        kernel_id
        for contract in filter(None, map(contract_of, operations))
        for kernel_id, outcomes in _outcomes_by_kernel(contract, files).items()
        if _failure(outcomes, max(one.release for one in outcomes))
    }


def failed_twins(contract: StoredContract) -> dict[int, str]:
    """Return the imported kernels whose adapters all fail a required edge case, with one's slug."""
    if not (twins := library_twins(contract)):
        return {}
    adapters = Implementation.objects.filter(digest__in=[one.digest for one in contract.adapters])
    ids = dict(adapters.values_list("digest", "pk"))
    failed = failed_kernels([*ids.values()])
    return {
        pk: own[0].slug
        for pk, own in twins.items()
        if all(ids.get(a.digest) in failed for a in own)
    }


def cohorts_of_kernels(kernel_ids: Iterable[int]) -> set[int]:
    """Return the cohorts to judge and rank again when these kernels gain a report."""
    ids = {*kernel_ids}
    kernels = (Implementation.objects.filter(pk__in=batch) for batch in batches(ids))
    operation_ids = {pk for each in kernels for pk in each.values_list("operation", flat=True)}
    ids |= {pk for batch in batches(operation_ids) for pk in possible_twins(batch)}
    runs = (Run.objects.filter(implementation__in=batch) for batch in batches(ids))
    return {pk for each in runs for pk in each.values_list("cohort", flat=True).distinct()}


def _verdicts(contract: StoredContract, runs: QuerySet[Run]) -> Iterator[tuple[int, EdgeVerdict]]:
    files = EdgeReportFile.objects.filter(implementation__in=runs.values("implementation"))
    by_kernel = _outcomes_by_kernel(contract, files)
    rows = runs.values_list(
        *("pk", "implementation", "cohort__hardware", "cohort__workload__dtypes"),
        "result_file__document__software__packages",
    )

    # A kernel's runs on all its cases share one.
    @cache
    def verdict_of(kernel_id: int, hardware_id: int, dtype: str, release: Release) -> EdgeVerdict:
        outcomes = by_kernel.get(kernel_id, [])
        own = (
            one
            for one in outcomes
            if (one.file.hardware_id, one.file.dtype, one.release) == (hardware_id, dtype, release)
        )
        return _verdict(contract, _worst_of_each(contract, own), _failure(outcomes, release))

    for pk, kernel_id, hardware_id, dtypes, packages in rows:
        yield pk, verdict_of(kernel_id, hardware_id, " ".join(dtypes), release_of(packages))


def _verdict(
    contract: StoredContract, own: dict[str, EdgeOutcome], failure: EdgeOutcome | None
) -> EdgeVerdict:
    tried = {n: o for n, one in own.items() if (o := one.result["outcome"]) != "not_tried"}
    required = {one.name for one in contract.edge_cases if one.required}
    return {
        "isProven": tried.get(USUAL) == "right" and required <= tried.keys(),
        "outcomes": stated_outcomes(own),
        "failure": _described(failure.result) if failure else None,
    }


def _described(failure: EdgeResult) -> dict[str, str]:
    reason = failure_reason(failure["name"], failure["reason"])
    return {"edgeCase": failure["name"], "status": FAILURES[failure["outcome"]], "reason": reason}


def _failure(outcomes: list[EdgeOutcome], release: Release) -> EdgeOutcome | None:
    """Return the worst failure, of any device and dtype, that this release has not mended."""
    right = {
        (one.edge_case.name, one.file.dtype)
        for one in outcomes
        if one.release == release and one.result["outcome"] == "right"
    }
    failures = [
        one
        for one in outcomes
        if one.is_failure
        and not (release > one.release and (one.edge_case.name, one.file.dtype) in right)
    ]
    return max(failures, key=lambda one: one.severity, default=None)


def _outcomes_by_kernel(
    contract: StoredContract, files: QuerySet[EdgeReportFile]
) -> dict[int, list[EdgeOutcome]]:
    listed = {(one.name, one.digest): one for one in contract.edge_cases}
    current = files.filter(
        implementation__operation=contract.operation, problem_digest=contract.problem_digest
    )
    found, options = defaultdict(list), contract.options
    for file in current.order_by("pk"):
        release = release_of(file.document["software"].get("packages"))
        for result in file.document["edgeCases"]:
            if edge_case := listed.get((result["name"], result["digest"])):
                lacked = lacked_options(result, options)
                outcome = EdgeOutcome(edge_case, result, file, release, lacked)
                found[file.implementation_id].append(outcome)
    return found


def _worst_of_each(
    contract: StoredContract, outcomes: Iterable[EdgeOutcome]
) -> dict[str, EdgeOutcome]:
    worst = {one.edge_case.name: one for one in sorted(outcomes, key=lambda one: one.severity)}
    return {one.name: worst[one.name] for one in contract.edge_cases if one.name in worst}
