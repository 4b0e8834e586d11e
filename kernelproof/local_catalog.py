"""Lets a command use this machine's catalog and device, with no server, token or worker."""

import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import httpx
from django.core.wsgi import get_wsgi_application
from msgspec import structs

from catalog.contracts import StoredContract, stored_contracts
from catalog.models import Implementation
from contests.folders import ContractFolder
from contests.runners import Runners
from contests.sweep import Contest, Sweep
from evidence.measuring.bench_jobs import entrant_of
from evidence.units import plural
from kernelproof.client.api import Api
from kernelproof.home import prepare_home
from kernelproof.http.privacy import IN_PROCESS_KEY
from mirror.fetch.request import Request
from mirror.importing import run_import
from runner.errors import InputError
from runner.result import Device
from runner.spec import Json, Mode


def local_api(url: str) -> Api:
    """Return a client that calls the site in this process. Its answers' links start with `url`."""
    prepare_home()
    application: Any = get_wsgi_application()
    # Whoever can open the database needs no token to read it, and nothing travels unencrypted.
    trusted = {IN_PROCESS_KEY: True, "HTTP_X_FORWARDED_PROTO": "https"}
    transport = httpx.WSGITransport(lambda environ, start: application(environ | trusted, start))
    return Api(url, transport=transport)


def measure_cases(
    runners: Runners,
    device: Device,
    mode: Mode,
    cases: Mapping[str, list[Json]],
    on_step: Callable[[str], None],
) -> list[str]:
    """Bench these cases of each contract, and store the results. An interruption keeps those done.

    Return why some adapters could not run.
    """
    with tempfile.TemporaryDirectory(prefix="kernelproof-") as scratch:
        saved = Path(scratch, "measured")
        folders = [_folder(one, saved) for one in stored_contracts() if one.name in cases]
        plans = [
            (folder, runner, plan)
            for folder in folders
            for asked in [folder.contract.cases(cases[folder.contract.name])]
            for runner, plan in runners.plan(folder.problem, asked, folder.entrants, device).items()
        ]
        try:
            # A second sweep finds all saved but the times that were too noisy to rank.
            for runner in [*dict.fromkeys(runner for _, runner, _ in plans)] * 2:
                contests = [Contest(folder, plan) for folder, own, plan in plans if own is runner]
                Sweep(runner, device, [mode], saved, False, on_step).run(contests)
        finally:
            if saved.exists():
                request = Request(str(saved), Path(scratch, "cache"), on_step)
                run_import("contracts", request, lambda report: None)
    reasons = Counter(one["reason"] for *_, plan in plans for one in plan.absent)
    return [f"{plural(count, 'adapter')}: {reason}" for reason, count in reasons.items()]


def _folder(contract: StoredContract, saved: Path) -> ContractFolder:
    """Take its code from the catalog, which also holds imported contracts and adapters."""
    if (problem := contract.operation.current_problem()) is None:
        raise InputError(contract.operation.why_no_problem())
    kernels = Implementation.objects.filter(digest__in=[a.digest for a in contract.adapters])
    entrants = [entrant_of(kernel, contract.adapter_of(kernel)) for kernel in kernels]
    forward = structs.replace(contract, training=None)
    return ContractFolder(saved / contract.name, forward, problem.for_runner(), entrants)
