"""Decides levels, ranks and records within one cohort. It is pure, and nothing else does so."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict

from evidence.ranking.releases import Release
from runner.result import WRONG_ANSWERS
from runner.sampling import MAX_HALF_WIDTH

# Raise this when the same runs would get other places. Stored ones then follow by themselves.
RANKING_VERSION = 10

LEVELS = ("reported", "reproducible", "verified", "replicated")
# Two cards of one model differ by a percent or two.
AGREEMENT = 0.03

NOISY, FAILED_LATER, FAILED_EARLIER = "NOISY", "FAILED_LATER", "FAILED_EARLIER"
FAILED_EDGE_CASE, RETIRED, TAKEN_DOWN = "FAILED_EDGE_CASE", "RETIRED", "TAKEN_DOWN"
# The exclusions that follow from the policy and cast doubt on a passed run, as a flag does.
EXPLANATIONS = {
    NOISY: "Its times vary too much to rank. It may be measured again.",
    FAILED_LATER: "The kernel later failed this problem on this GPU model.",
    FAILED_EARLIER: "The kernel passed this time, but has given a wrong answer on this or another "
    "case of the problem.",
    FAILED_EDGE_CASE: "The kernel passed this case, but gives a wrong answer or crashes on an edge "
    "case that its contract requires.",
    RETIRED: "The contract has since changed its reference, or replaced or dropped this adapter.",
    TAKEN_DOWN: "The kernel's source was taken down.",
}


class EdgeVerdict(TypedDict):
    """What the edge cases say of a run, by its kernel, device model, dtype and library release."""

    # Whether it was right on the usual values, and every required edge case was tried.
    isProven: bool
    # Of those that were tried, by name.
    outcomes: dict[str, str]
    # The `status` and `reason` that a required `edgeCase` gives it, from any device and dtype.
    failure: dict[str, str] | None


@dataclass(frozen=True, slots=True)
class Failure:
    """A verdict of our runner against a run's kernel, on the same problem."""

    status: str
    # Whether it is of the run's own case and GPU model, and of a later release or time.
    is_later: bool
    protocol_version: int
    # Whether the run that it bears on was judged by a later version of the protocol.
    is_by_older_judge: bool = False


@dataclass(frozen=True, slots=True)
class RankEntry:
    """The facts of one run. Lower values are better."""

    run_id: int
    implementation_id: int
    status: str
    value: float | None
    observed_at: datetime
    low: float | None = None
    high: float | None = None
    flag_codes: Sequence[str] = ()
    is_retracted: bool = False
    is_superseded: bool = False
    is_retired: bool = False
    is_taken_down: bool = False
    has_raw_samples: bool = False
    is_doubted: bool = False
    # The physical device, if a worker of this installation measured it.
    measured_on: str | None = None
    failures: Sequence[Failure] = ()
    release: Release = ()
    edge_verdict: EdgeVerdict | None = None


@dataclass
class Place:
    level: str
    exclusions: list[str]
    edge_verdict: EdgeVerdict | None
    rank: int | None = None
    is_tied_with_previous: bool = False
    is_leader: bool = False
    broke_record: bool = False


def rank_cohort(entries: Sequence[RankEntry], *, is_upstream: bool) -> dict[int, Place]:
    """Return each run's place, by run id."""
    eligible = [entry for entry in entries if not _exclusions(entry)]
    repeats: dict[int, list[RankEntry]] = defaultdict(list)
    for entry in eligible:
        repeats[entry.implementation_id].append(entry)
    places = {
        entry.run_id: Place(
            _level(entry, repeats[entry.implementation_id]), _exclusions(entry), entry.edge_verdict
        )
        for entry in entries
    }
    _mark_records([entry for entry in eligible if not entry.is_doubted], places)
    if not is_upstream:
        eligible = [max(runs, key=_standing_order) for runs in repeats.values() if runs]
    previous_rank, leader = 0, None
    for position, entry in enumerate(sorted(eligible, key=_by_value), 1):
        place = places[entry.run_id]
        place.is_tied_with_previous = leader is not None and _ties(leader, entry, is_upstream)
        if not place.is_tied_with_previous:
            # Upstream's ranks are dense. Ours count all who are ahead.
            previous_rank, leader = previous_rank + 1 if is_upstream else position, entry
        place.rank = previous_rank
    if best := min((e for e in eligible if not e.is_doubted), key=_by_value, default=None):
        places[best.run_id].is_leader = True
    for place in places.values():
        if place.rank is None and not place.exclusions:
            place.exclusions.append("MEASURED_AGAIN")
    return places


def _standing_order(entry: RankEntry) -> tuple[Release, bool, datetime, int]:
    """Order one kernel's runs, of which the last stands for it.

    Its speed is no part of this, since measuring again must not buy a rank.
    """
    return entry.release, entry.measured_on is not None, entry.observed_at, entry.run_id


def is_too_noisy(value: float | None, low: float | None, high: float | None) -> bool:
    if value is None or low is None or high is None:
        return False
    return (high - low) / 2 > MAX_HALF_WIDTH * value


def _exclusions(entry: RankEntry) -> list[str]:
    # The first protocol gave `timer_mismatch` to honest kernels on a busy machine.
    failures = [
        one for one in entry.failures if (one.status, one.protocol_version) != ("timer_mismatch", 1)
    ]
    has_failed_later = any(one.is_later for one in failures)
    # Or a kernel with a race could be measured until it got lucky.
    was_wrong = any(one.status in WRONG_ANSWERS and not one.is_by_older_judge for one in failures)
    has_failed_edge_case = bool(entry.edge_verdict and entry.edge_verdict["failure"])
    # An upstream's interval means what that upstream chose, so only our runner's is judged.
    is_from_runner = entry.has_raw_samples or entry.measured_on is not None
    reasons = {
        f"STATUS_{entry.status.upper()}": entry.status != "passed",
        "RETRACTED": entry.is_retracted,
        "SUPERSEDED": entry.is_superseded,
        RETIRED: entry.is_retired,
        TAKEN_DOWN: entry.is_taken_down,
        "MISSING_PRIMARY_METRIC": entry.value is None,
        NOISY: is_from_runner and is_too_noisy(entry.value, entry.low, entry.high),
        FAILED_LATER: has_failed_later,
        FAILED_EARLIER: was_wrong and not has_failed_later,
        FAILED_EDGE_CASE: entry.status == "passed" and has_failed_edge_case,
    }
    reasons |= {code.upper(): True for code in entry.flag_codes}
    return [code for code, applies in reasons.items() if applies]


def _level(entry: RankEntry, eligible_repeats: list[RankEntry]) -> str:
    if entry.measured_on is None:
        return "reproducible" if entry.has_raw_samples else "reported"
    is_replicated = not _exclusions(entry) and any(
        other.measured_on not in (None, entry.measured_on) and agree(entry, other)
        for other in eligible_repeats
    )
    return "replicated" if is_replicated else "verified"


def _mark_records(eligible: list[RankEntry], places: dict[int, Place]) -> None:
    best = float("inf")
    for entry in sorted(eligible, key=lambda entry: (entry.observed_at, _by_value(entry))):
        if _value(entry) < best:
            best = _value(entry)
            places[entry.run_id].broke_record = True


def _ties(leader: RankEntry, entry: RankEntry, is_upstream: bool) -> bool:
    """Say whether a run ties with its group's fastest, so that no chain of overlaps ties all."""
    return leader.value == entry.value or (not is_upstream and _overlap(leader, entry))


def agree(first: RankEntry, second: RankEntry) -> bool:
    faster, slower = sorted((_value(first), _value(second)))
    return slower <= faster * (1 + AGREEMENT) or _overlap(first, second)


def _overlap(first: RankEntry, second: RankEntry) -> bool:
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return False
    return first.low <= second.high and second.low <= first.high


def _value(entry: RankEntry) -> float:
    assert entry.value is not None
    return entry.value


def _by_value(entry: RankEntry) -> tuple[float, datetime, int]:
    return _value(entry), entry.observed_at, entry.run_id
