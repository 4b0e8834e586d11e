"""Builds the rows of a search's answer: operations, kernels and timed runs."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from itertools import chain

from django.db.models import Count, Max, QuerySet

from api.common import parts
from api.search import schema
from catalog.db.prepared import prepared
from catalog.models import Implementation, OperationAlias
from catalog.source import obtainable_ids, served_implementation_ids
from evidence.measuring.recording import OUR_SLUG
from evidence.models import Run
from evidence.recommending import obstacles_to_shipping
from runner.shell import shell_command
from search.matching import OperationMatch
from search.resolving import CaseOffer, Survey

MAX_ALIASES = 5


def match_rows(matches: list[OperationMatch], survey: Survey, api_url: str) -> list[schema.Match]:
    ids = [match.pk for match in matches]
    aliases: dict[int, list[str]] = defaultdict(list)
    for pk, name in _aliases(ids):
        aliases[pk].append(name)
    latest, kernel_counts = dict(_last_observed(ids)), dict(_kernel_counts(ids))
    exact = {pk: [case for case in survey.cases([pk]) if not case.mismatches] for pk in ids}
    shipping = {pk: [c for c in exact[pk] if survey.tally(c).deployable][:1] for pk in ids}
    fastest = survey.fastest([cases[0] for cases in exact.values() if cases])
    deployable = survey.recommended([*chain(*shipping.values())])
    rows = iter(offer_rows([*fastest, *deployable], api_url))
    best = {offer.case.operation_id: next(rows) for offer in fastest}
    best_deployable = {offer.case.operation_id: next(rows) for offer in deployable}

    def row(match: OperationMatch) -> schema.Match:
        pk = match.pk
        tallies = {case.cohort.pk: survey.tally(case) for case in exact[pk]}.values()
        head = best.get(pk)
        time = head["primary"] if head else None
        return {
            **parts.named(match.operation),
            "family": match.operation.family,
            "aliases": aliases[pk][:MAX_ALIASES],
            "implementations": kernel_counts.get(pk, 0),
            "runs": match.ranked_runs,
            "lastObservedAt": parts.timestamp(latest[pk]) if pk in latest else None,
            "match": {
                "matching": sum(tally.eligible for tally in tallies),
                "withSource": sum(tally.served for tally in tallies),
                "best": {"value": time["value"], "unit": time["unit"]} if time else None,
                "facetLabel": f"{head['hardware']['model']} · {head['workloadSummary']}"
                if head
                else None,
            },
            "bestEligible": head,
            "bestDeployable": best_deployable.get(pk),
            "differs": None,
        }

    return [row(match) for match in matches]


@prepared
def _aliases(operation_ids: Collection[int]) -> QuerySet[OperationAlias, tuple[int, str]]:
    aliases = OperationAlias.objects.filter(operation__in=operation_ids)
    return aliases.order_by("pk").values_list("operation", "name")


@prepared
def _last_observed(operation_ids: Collection[int]) -> QuerySet[Run, tuple[int, datetime]]:
    runs = Run.objects.filter(cohort__workload__operation__in=operation_ids)
    return runs.values_list("cohort__workload__operation").annotate(Max("observed_at"))


@prepared
def _kernel_counts(operation_ids: Collection[int]) -> QuerySet[Implementation, tuple[int, int]]:
    kernels = Implementation.objects.filter(operation__in=operation_ids)
    return kernels.values_list("operation").annotate(Count("pk"))


def vendor_command(kernel: Implementation, api_url: str) -> str:
    return shell_command(
        "kernelproof vendor",
        kernel.slug,
        f"third_party/{kernel.slug}",
        api=api_url,
        accept_unknown_license=not kernel.license_concluded,
    )


def offer_rows(offers: list[CaseOffer], api_url: str) -> list[schema.OfferedRun]:
    ids = {offer.kernel_id for offer in offers}
    served, obtainable = served_implementation_ids(ids), set(obtainable_ids(ids))
    return [_offer(o, o.kernel_id in served, o.kernel_id in obtainable, api_url) for o in offers]


def _offer(
    offer: CaseOffer, is_served: bool, is_obtainable: bool, api_url: str
) -> schema.OfferedRun:
    row: schema.OfferedRun = {
        **parts.result_row(offer.run, is_served=is_served),
        **_delivery(offer.run.implementation, is_served, is_obtainable, api_url),
        "workloadSummary": offer.case.label,
        "match": "compatible" if offer.case.mismatches else "exact",
        "mismatches": [
            {"field": field, "requested": requested, "observed": observed}
            for field, requested, observed in offer.case.mismatches
        ],
    }
    if (time := offer.case_time) and (place := offer.place):
        row["rank"], row["tiedWithPrevious"] = place.rank, place.is_tied_with_previous
        # The run's is that of its largest case.
        row["peakBytes"] = None
        row["primary"] = {
            **parts.measured(offer.run),
            "statistic": "median",
            "value": time.median_ns,
            "sampleCount": None,
            "uncertainty": {"low": time.low_ns, "high": time.high_ns},
        }
    return row


def kernel_rows(kernels: list[Implementation], api_url: str) -> list[schema.FoundImplementation]:
    ids = {kernel.pk for kernel in kernels}
    served, obtainable = served_implementation_ids(ids), set(obtainable_ids(ids))
    return [
        {
            "implementation": parts.named(kernel),
            "operation": parts.named(kernel.operation),
            "language": kernel.language,
            "license": parts.license_facts(kernel),
            "install": parts.install(kernel),
            "architectures": kernel.declared_architectures,
            "sourceAvailable": kernel.pk in served,
            **_delivery(kernel, kernel.pk in served, kernel.pk in obtainable, api_url),
        }
        for kernel in kernels
    ]


def _delivery(
    kernel: Implementation, is_served: bool, is_obtainable: bool, api_url: str
) -> schema.Delivery:
    # A library's files are of little use without the rest of it, so its install line comes first.
    command = kernel.install_command or (vendor_command(kernel, api_url) if is_served else None)
    # An adapter of our own is the kernel itself, and its install line gets only what it imports.
    if is_served and kernel.lineage.startswith("contract/") and kernel.project.slug == OUR_SLUG:
        command = f"{kernel.install_command} && {vendor_command(kernel, api_url)}"
    obstacles = obstacles_to_shipping(kernel.license_concluded, is_obtainable=is_obtainable)
    return {
        "command": command if is_obtainable else None,
        "deployable": not obstacles,
        "notDeployableBecause": obstacles,
    }
