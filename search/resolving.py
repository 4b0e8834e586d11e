"""Finds the fastest kernels for a query. Times compare only within a case, never between two."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, QuerySet

from catalog.contracts import is_contract
from catalog.db.prepared import prepared
from catalog.models import OperationProfile
from catalog.source import obtainable_ids
from evidence.models import CaseTime, Cohort, Run
from evidence.ranking.policy import EdgeVerdict, Place, RankEntry, rank_cohort
from evidence.recommending import (
    Recommendation,
    obstacles_to_shipping,
    recommend,
    recommend_leanest,
)
from search import runs
from search.cases import TimedCase, measured_cases
from search.criteria import Criteria

# How many of a case's kernels that may be shipped are set before the rule, to break their tie.
MAX_TIED = 20


@dataclass
class CaseOffer:
    """One kernel's run on one case. The run itself is loaded only when something reads it."""

    survey: "Survey"
    case: TimedCase
    run_id: int
    kernel_id: int
    is_baseline: bool
    rank: int
    # In the cohort's unit.
    time: float
    edge_verdict: EdgeVerdict | None
    # Set where the case is one of a suite's.
    case_time: CaseTime | None = None
    place: Place | None = None
    # The keys of the filters that it fails.
    failed: list[str] = field(default_factory=list)
    is_known_deployable: bool = False

    @property
    def run(self) -> Run:
        return self.survey.described({self.run_id})[self.run_id]

    @property
    def name(self) -> str:
        return self.run.implementation.name

    @property
    def obstacles(self) -> list[str]:
        if self.is_known_deployable:
            return []
        return obstacles_to_shipping(
            self.run.implementation.license_concluded,
            is_obtainable=bool(obtainable_ids([self.kernel_id])),
        )


class Survey:
    """The cases of some operations, as a query sees them."""

    def __init__(
        self,
        profiles: list[OperationProfile],
        criteria: Criteria,
        is_models_case: Callable[[TimedCase], bool | None],
    ) -> None:
        """`is_models_case` says whether a case has the sizes of a model that the query names."""
        self._criteria, self.query = criteria, criteria.query
        self._is_models_case = is_models_case
        self._cases: dict[int, list[TimedCase]] = {}
        self._tallies: dict[int, runs.Tally] = defaultdict(runs.Tally)
        self._runs: dict[int, Run] = {}
        self._contract_ids: set[int] = set()
        self.add(profiles)

    def add(self, profiles: list[OperationProfile]) -> None:
        new = [profile for profile in profiles if profile.pk not in self._cases]
        self._cases |= {profile.pk: [] for profile in new}
        self._contract_ids |= {profile.pk for profile in new if is_contract(profile.operation)}
        cases = measured_cases(new, self._criteria)
        self._tallies |= runs.tallies({c.cohort.id for c in cases}, self._criteria.on_all_runs)
        for case in cases:
            case.preference = self._preference(case)
            self._cases[case.operation_id].append(case)

    def described(self, run_ids: set[int]) -> dict[int, Run]:
        """Return at least these runs by their keys, and load each only once."""
        if new := {pk for pk in run_ids if pk not in self._runs}:
            self._runs |= {run.pk: run for run in runs.described(new)}
        return self._runs

    def exact(self, operation_id: int) -> list[TimedCase]:
        return [case for case in self._cases.get(operation_id, []) if not case.mismatches]

    def tally(self, case: TimedCase) -> runs.Tally:
        return self._tallies[case.cohort.id]

    def cases(self, operation_ids: list[int]) -> list[TimedCase]:
        """Return the operations' cases: the nearest to the query first, then the most useful."""
        found = [
            case for operation_id in operation_ids for case in self._cases.get(operation_id, [])
        ]
        return sorted(found, key=attrgetter("preference"))

    def _preference(self, case: TimedCase) -> tuple[float, ...]:
        tally, cohort = self.tally(case), case.cohort
        return (
            bool(case.mismatches),
            case.distance,
            not tally.eligible,
            self._is_models_case(case) is False,
            cohort.hardware.vendor == "cpu",
            # An unspecified case would otherwise be a backward pass as often as not.
            case.spec.get("pass", "forward") != "forward",
            not tally.deployable,
            # A contract's case states only the axes that are off their defaults.
            len(cohort.workload.cases[0]) if case.operation_id in self._contract_ids else 0,
            cohort.profile != Cohort.Profile.OURS,
            not tally.served,
            -tally.eligible,
            case.position is not None,
            -math.prod(case.sizes[-1].values()),
        )

    def fastest(
        self, cases: list[TimedCase], count: int = 1, kind: runs.Kind = "eligible"
    ) -> list[CaseOffer]:
        """Return the first runs of that kind in each case, in the order of the cases."""
        return self._loaded([*chain(*self._offers(cases, count, kind))])

    def recommended(self, cases: list[TimedCase]) -> list[CaseOffer]:
        """Return the kernel to ship for each case that has one, among those that fit the query."""
        offers = self._offers(cases, MAX_TIED, "deployable")
        each: Iterable[Recommendation[CaseOffer] | None] = map(recommend, offers)
        if self.query.wants_least_memory:
            self._loaded([*chain(*offers)])
            each = (
                recommend_leanest(own, lambda o: o.run.peak_memory_bytes or 0) for own in offers
            )
        return self._loaded([found.best for found in each if found])

    def rivals(self, case: TimedCase) -> list[CaseOffer]:
        """Return each kernel's best run that is not in doubt, whether or not it fits the query."""
        if case.position is None:
            offers = [CaseOffer(self, case, *row) for _, *row in runs.believed([case.cohort.pk])]
        else:
            offers = self._in_suite(case, runs.ranked(case.cohort.pk))
        best: dict[int, CaseOffer] = {}
        for offer in offers:
            best.setdefault(offer.kernel_id, offer)
        return [*best.values()]

    def _loaded(self, offers: list[CaseOffer]) -> list[CaseOffer]:
        self.described({offer.run_id for offer in offers})
        return offers

    def _offers(self, cases: list[TimedCase], count: int, kind: runs.Kind) -> list[list[CaseOffer]]:
        condition, is_deployable = self._criteria.on_all_runs, kind == "deployable"
        permissive = frozenset(
            name for case in cases if is_deployable for name in self.tally(case).licenses
        )
        among = condition, permissive
        rows = defaultdict(list)
        if whole := [case.cohort.pk for case in cases if case.position is None]:
            is_by_memory = self.query.wants_least_memory
            found = runs.fastest(whole, *among, count, kind=kind, is_by_memory=is_by_memory)
            for cohort_id, *row in found:
                rows[cohort_id].append(row)
        each = [
            [CaseOffer(self, case, *row) for row in rows[case.cohort.pk]]
            if case.position is None
            else self._in_suite(case, runs.every(case.cohort.pk, *among, kind=kind))[:count]
            for case in cases
        ]
        for offer in chain(*each):
            offer.is_known_deployable = is_deployable
        return each

    def _in_suite(self, case: TimedCase, wanted: list[Any]) -> list[CaseOffer]:
        kernels = {pk: (kernel_id, is_baseline) for pk, kernel_id, is_baseline, *_ in wanted}
        return [
            CaseOffer(
                self, case, pk, *kernels[pk], place.rank or 0, time.median_ns, None, time, place
            )
            for time, place in case_ranking(case)
            if (pk := time.run_id) in kernels
        ]

    def excluded(self, case: TimedCase, count: int) -> list[CaseOffer]:
        if self.tally(case).eligible == case.cohort.size:
            return []
        offers = self.fastest([case], count, "excluded")
        if not self._criteria.on_runs:
            return offers
        verdicts = {
            f"passes_{key}": ExpressionWrapper(condition, BooleanField())
            for key, condition in self._criteria.on_runs.items()
        }
        failing = Run.objects.filter(pk__in=[offer.run.pk for offer in offers])
        by_run: dict[int, Any] = {row["pk"]: row for row in failing.values("pk", **verdicts)}
        for offer in offers:
            passed = by_run[offer.run.pk]
            offer.failed = [key for key in self._criteria.on_runs if not passed[f"passes_{key}"]]
        return offers


@prepared
def _case_times(cohort_id: int, position: int) -> QuerySet[CaseTime]:
    ranked = Run.objects.filter(cohort=cohort_id).ranked()
    found = CaseTime.objects.filter(run__in=ranked, position=position)
    return found.order_by("median_ns", "run_id")


def case_ranking(case: TimedCase) -> list[tuple[CaseTime, Place]]:
    """Rank one case of a suite among all of the cohort's ranked runs, as the cohort is ranked."""
    times = _case_times(case.cohort.pk, case.position or 0)
    entries = [
        RankEntry(t.run_id, t.run_id, "passed", t.median_ns, datetime.min, t.low_ns, t.high_ns)
        for t in times
    ]
    places = rank_cohort(entries, is_upstream=False)
    return [(time, places[time.run_id]) for time in times]
