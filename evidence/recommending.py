"""Says which kernel is recommended for one case. Search, pages, plans and packages all ask here.

It is pure. A kernel that is known to be wrong never gets this far, since it holds no rank.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypedDict, TypeVar

from catalog.licenses import is_permissive
from evidence.ranking.policy import EdgeVerdict
from evidence.units import MIB, plural

UNPROVEN = "It has not been through all the required edge cases."
LIMIT_VERBS = {"wrong": "is wrong on", "crashed": "crashes on", "refused": "refuses"}


class EdgeLimit(TypedDict):
    """An edge case on which the outcome is `wrong`, `crashed` or `refused`."""

    name: str
    outcome: str


class StatedLimits(TypedDict):
    """`proven` says that it has been through all the required edge cases."""

    proven: bool
    limits: list[EdgeLimit]
    # Both in words. It is null for a proven kernel without limits.
    limitsSummary: str | None


class Candidate(Protocol):
    """One kernel's time on the case."""

    @property
    def kernel_id(self) -> int: ...

    @property
    def name(self) -> str: ...

    @property
    def rank(self) -> int | None: ...

    @property
    def time(self) -> float:
        """In the unit of the case's cohort."""

    @property
    def is_baseline(self) -> bool:
        """Whether it is PyTorch's own form, or what a publisher measures the others against."""

    @property
    def obstacles(self) -> list[str]:
        """What `obstacles_to_shipping` says of the kernel."""

    @property
    def edge_verdict(self) -> EdgeVerdict | None: ...


Rival = TypeVar("Rival", bound=Candidate)


@dataclass(frozen=True)
class Recommendation(Generic[Rival]):
    """One kernel, and the others of its case by how they fared against it, each fastest first."""

    best: Rival
    passed_over: list[Rival]
    tied: list[Rival]
    beaten: list[Rival]

    @property
    def summary(self) -> str:
        """Say what it beat."""
        tie = f" It ties with {plural(len(self.tied), 'other')}." if self.tied else ""
        if self.beaten:
            name, ratio = self.beaten[0].name, self.runner_up_ratio
            margin = f"takes {ratio:,.2f} times as long" if ratio else "is slower"
            if len(self.beaten) == 1:
                return f"It beat {name}, which {margin}.{tie}"
            return f"It beat {len(self.beaten):,} kernels. The best of them, {name}, {margin}.{tie}"
        if self.tied or self.passed_over:
            return f"It beat no other kernel.{tie}"
        return "No other kernel has a time to trust on this case, so nothing shows that it is fast."

    @property
    def runner_up_ratio(self) -> float | None:
        """Return how many times as long the best of the beaten kernels takes."""
        return self.beaten[0].time / self.best.time if self.beaten and self.best.time else None

    @property
    def warnings(self) -> list[str]:
        return self.warnings_or("It does not pass the filters.")

    def warnings_or(self, other_reason: str) -> list[str]:
        """Name the fastest kernel that was passed over, and say why."""
        if not self.passed_over:
            return []
        faster = self.passed_over[0]
        gain = f"{self.best.time / faster.time:,.2f} times as fast" if faster.time else "faster"
        why = self.why_passed_over(faster) or other_reason
        return [f"{faster.name} is {gain} on this case, but does not qualify. {why}"]

    def why_passed_over(self, faster: Rival) -> str:
        yields = is_proven(self.best) and not is_proven(faster)
        return " ".join([*faster.obstacles, *[UNPROVEN] * yields])


def recommend(candidates: Sequence[Rival]) -> Recommendation[Rival] | None:
    """Pick the fastest kernel with a rank that may be shipped. `candidates` are fastest first.

    One that has not been through all the required edge cases yields to one that has.
    """
    allowed = _allowed(candidates)
    tied = [one for one in allowed if one.rank == allowed[0].rank]
    # A tie goes to PyTorch, since a library that is no faster is not worth installing.
    best = min(tied, key=lambda one: (not one.is_baseline, one.time, one.kernel_id), default=None)
    return compare(best, [one for one in candidates if one is not best]) if best else None


def recommend_leanest(
    candidates: Sequence[Rival], peak_bytes: Callable[[Rival], int]
) -> Recommendation[Rival] | None:
    """Do as `recommend`, among those that it would allow and that hold the fewest mebibytes."""
    allowed = _allowed(candidates)
    least_mib = min((peak_bytes(one) // MIB for one in allowed), default=0)
    leanest = (one for one in allowed if peak_bytes(one) // MIB == least_mib)
    return recommend(sorted(leanest, key=lambda one: one.time))


def _allowed(candidates: Sequence[Rival]) -> list[Rival]:
    allowed = [one for one in candidates if one.rank is not None and not one.obstacles]
    return [*filter(is_proven, allowed)] or allowed


def in_recommended_order(candidates: Sequence[Rival]) -> list[Rival]:
    """Return the recommended kernel, then the one that is recommended without it, and so on."""
    order, left = [], list(candidates)
    while found := recommend(left):
        order.append(found.best)
        left = [one for one in left if one is not found.best]
    return order


def compare(best: Rival, others: Sequence[Rival]) -> Recommendation[Rival]:
    """Sort the other kernels with a rank into those faster than `best`, tied and slower."""
    rank = best.rank or 0
    return Recommendation(
        best,
        passed_over=[one for one in others if one.rank and one.rank < rank],
        tied=[one for one in others if one.rank == rank],
        beaten=[one for one in others if one.rank and one.rank > rank],
    )


def is_proven(candidate: Candidate) -> bool:
    return candidate.edge_verdict is not None and candidate.edge_verdict["isProven"]


def stated_limits(candidate: Candidate) -> StatedLimits:
    outcomes = sorted(candidate.edge_verdict["outcomes"].items()) if candidate.edge_verdict else []
    limits = [EdgeLimit(name=name, outcome=one) for name, one in outcomes if one in LIMIT_VERBS]
    clauses = [
        f"{verb} {', '.join(names)}"
        for outcome, verb in LIMIT_VERBS.items()
        if (names := [limit["name"] for limit in limits if limit["outcome"] == outcome])
    ]
    sentences = [] if is_proven(candidate) else [UNPROVEN]
    sentences += [f"Of the edge cases, it {'; '.join(clauses)}."] if clauses else []
    summary = " ".join(sentences) or None
    return {"proven": is_proven(candidate), "limits": limits, "limitsSummary": summary}


def obstacles_to_shipping(license_concluded: str, *, is_obtainable: bool) -> list[str]:
    """Return why a user could not put a kernel into their own product, if anything stops them."""
    obstacles = {
        f"Its licence is {license_concluded or 'unknown'}.": not is_permissive(license_concluded),
        "Its source is not served here, and no install line brings it.": not is_obtainable,
    }
    return [reason for reason, holds in obstacles.items() if holds]
