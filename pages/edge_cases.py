"""Lays out the outcomes of edge cases: a contract's matrix, and each kernel's limits."""

from html import escape

from django.utils.safestring import SafeString

from api.contracts.schema import ContractDossier
from api.edge_cases.outcomes import url_of
from runner.edge_cases.report import FAILURES
from runner.spec import Json, Pass

# A sign and a word, so that colour is never the only difference.
SIGNS = {"right": "✓", "refused": "⊘", "wrong": "✕", "crashed": "↯", "not_tried": "–"}
LABELS = {
    outcome: SafeString(f'{sign} <span class="word">{outcome.replace("_", " ")}</span>')
    for outcome, sign in SIGNS.items()
}
RIGHT_CELL = '<td class="right">✓<span class="unseen"> right</span></td>'


def matrix_of(contract: ContractDossier, lines: list[Json]) -> list[Json]:
    """Return a row for each edge case. `lines` are the columns."""
    hardware = contract["hardware"]["slug"] if contract["hardware"] else ""
    slugs = [line["kernel"]["slug"] for line in lines]
    return [
        {
            **row,
            # A template's loop is too slow for this many cells.
            "cells": SafeString(
                "".join(_cell(dict(row), slug, hardware, contract["pass"]) for slug in slugs)
            ),
        }
        for row in contract["edgeCases"]
    ]


def limits_of(contract: ContractDossier, slug: str) -> list[Json]:
    """Return the edge cases on which a kernel was tried and was not right."""
    hardware = contract["hardware"]["slug"] if contract["hardware"] else ""
    return [
        {
            **row,
            "outcome": outcome,
            "url": url_of("edge-case", slug, row["name"], hardware, contract["pass"]),
        }
        for row in contract["edgeCases"]
        if (outcome := row["outcomes"].get(slug, "not_tried")) not in ("right", "not_tried")
        if slug not in row["lackedOptions"]
    ]


def by_outcome(outcomes: list[Json]) -> Json:
    """Sort one kernel's outcomes into the right ones and the others, of which some are failures."""
    applying = [one for one in outcomes if not one["lackedOptions"]]
    others = [one for one in applying if one["outcome"] != "right"]
    return {
        "count": len(applying),
        "right_count": len(applying) - len(others),
        "lacked_options": [*dict.fromkeys(n for one in outcomes for n in one["lackedOptions"])],
        "others": others,
        "has_failed": any(map(is_failure, others)),
    }


def is_failure(limit: Json) -> bool:
    return bool(limit["required"]) and limit["outcome"] in FAILURES


def _cell(row: Json, slug: str, hardware: str, pass_name: Pass) -> str:
    if (outcome := row["outcomes"].get(slug)) is None:
        return f'<td class="not_tried">{LABELS["not_tried"]}</td>'
    if outcome == "right":
        return RIGHT_CELL
    if lacked := row["lackedOptions"].get(slug):
        title = escape(f"It does not take the option {', '.join(lacked)}.")
        return f'<td class="not_tried" title="{title}">n/a</td>'
    style = "broken" if is_failure({**row, "outcome": outcome}) else outcome
    url = escape(url_of("edge-case", slug, row["name"], hardware, pass_name))
    return f'<td class="{style}"><a href="{url}">{LABELS[outcome]}</a></td>'
