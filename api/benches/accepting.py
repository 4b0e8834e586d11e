"""Accepts a request to measure a contract's adapters, whether it came as JSON or from the form."""

from collections.abc import Sequence

from api.http.errors import ApiError, invalid, refusing
from api.models import Account
from catalog.contracts import StoredContract
from contests.limits import why_too_large
from evidence.measuring import measure_jobs
from jobs.models import Job
from runner.errors import InputError
from runner.spec import Json, Mode


def ask_to_bench(
    account: Account,
    contract: StoredContract,
    cases: Sequence[Json],
    modes: Sequence[Mode],
    device_kind: str,
    gpu: str = "",
) -> Job:
    with refusing(409, "NOT_MEASURABLE"):
        if contract.current_problem() is None:
            raise InputError(contract.operation.why_no_problem())
        wanted = measure_jobs.needs_for_gpu(gpu, device_kind)
    try:
        checked = contract.cases(cases) if cases else []
    except InputError as error:
        raise invalid({"cases": str(error)}) from None
    if not any(one.supports(c) for one in contract.adapters for c in contract.cases(checked)):
        raise invalid({"cases": f"No adapter of {contract.name} supports any of them."})
    for case in checked:
        if reason := why_too_large(contract, case):
            raise ApiError(400, "CASE_TOO_LARGE", reason)
    return measure_jobs.request_bench(contract, checked, modes, device_kind, wanted, account.name)
