"""Writes as JSON how to measure what a search asked for."""

from urllib.parse import urlencode

from api.search import schema
from catalog.hardware import card_key
from contests.case_text import case_text
from contests.folders import shipped_names
from contests.limits import why_too_large
from evidence.measuring.measure_jobs import known_cards
from runner.result import of_pass
from runner.shell import shell_command
from runner.spec import Json
from search.criteria import architectures_of
from search.query import Query
from search.unmeasured_case import UnmeasuredCase


def measuring_offer(found: UnmeasuredCase, query: Query, api_url: str) -> schema.ToMeasure | None:
    """There is none for AMD's cards, which our runner cannot measure on."""
    contract, case = found
    asked = next(iter(query.wanted("gpu")), None)
    if asked and any(name.startswith("gfx") for name in architectures_of(asked)):
        return None
    gpu = next((card for card in known_cards() if card_key(card) == card_key(asked or "")), None)
    flags: Json = {"case": case_text(contract.without_defaults(case)), "mode": query.wanted("mode")}
    flags |= of_pass(contract.pass_name)
    on_workers = shell_command("kernelproof bench", contract.name, **flags, gpu=gpu, api=api_url)
    form = urlencode({**case, **of_pass(contract.pass_name), **({"hardware": gpu} if gpu else {})})
    is_allowed = why_too_large(contract, case) is None and bool(gpu or not asked)
    target = contract.name if contract.name in shipped_names() else f"./{contract.name}"
    return {
        "contract": {"name": contract.title, "slug": contract.name},
        "case": contract.without_defaults(case),
        "gpu": gpu or asked,
        "command": shell_command("kernelproof bench", target, **flags),
        "workersCommand": on_workers if is_allowed else None,
        "formPath": f"/contracts/{contract.name}/measure?{form}" if is_allowed else None,
    }
