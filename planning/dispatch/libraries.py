"""Chooses the libraries that a package takes: those that save enough, and can be installed."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypedDict

from contests.facts import AdaptedLibrary

MIN_SAVED_SHARE = 0.01
# PyTorch brings these, so a kernel that needs no more costs nothing to install.
BUNDLED_PACKAGES = ("torch", "triton")


class LibraryChoice(TypedDict):
    """`savedShare` is what the step saves by it, or would, beside the libraries that are taken."""

    name: str
    title: str
    taken: bool
    savedShare: float
    reason: str


class Timed(NamedTuple):
    library: AdaptedLibrary | None
    time_ns: float


class Work(NamedTuple):
    """Calls on one case, with its kernels in the order in which they are recommended."""

    calls: int
    kernels: Sequence[Timed]


def needs_installing(library: AdaptedLibrary | None) -> bool:
    return library is not None and library["package"] not in BUNDLED_PACKAGES


def choose_libraries(
    steps: Sequence[Sequence[Work]], asked: Collection[str]
) -> list[LibraryChoice]:
    """Take the library that saves most of some step, and repeat while one saves enough.

    Those that are `asked` for are taken whatever they save or pin.
    """
    timed = (one.library for step in steps for work in step for one in work.kernels)
    libraries = {one["name"]: one for one in timed if one and needs_installing(one)}
    taken = libraries.keys() & asked

    def share_of(name: str) -> float:
        times = [(_time_ns(s, taken - {name}), _time_ns(s, taken | {name})) for s in steps]
        return max((1 - including / without for without, including in times if without), default=0)

    while True:
        able = sorted(n for n in libraries.keys() - taken if not _conflict(n, taken, libraries))
        if not able or share_of(best := max(able, key=share_of)) < MIN_SAVED_SHARE:
            break
        taken.add(best)
    # A later one may have made an earlier one needless.
    for name in sorted(taken - {*asked}, key=lambda one: (share_of(one), one)):
        if share_of(name) < MIN_SAVED_SHARE:
            taken.remove(name)

    choices: list[LibraryChoice] = []
    for name, library in libraries.items():
        share, conflict = max(share_of(name), 0), _conflict(name, taken - {name}, libraries)
        saving = f"{share:.1%} of the step"
        if name in taken:
            reason = f"It saves {saving}. {conflict}".strip()
        elif conflict and share >= MIN_SAVED_SHARE:
            reason = f"It would save {saving}. {conflict}"
        else:
            reason = f"It would save {saving}, which is under {MIN_SAVED_SHARE:.0%}."
        choices.append(
            {
                "name": name,
                "title": library["title"],
                "taken": name in taken,
                "savedShare": round(share, 4),
                "reason": reason,
            }
        )
    return sorted(choices, key=lambda one: (not one["taken"], -one["savedShare"], one["name"]))


def _time_ns(step: Sequence[Work], taken: Collection[str]) -> float:
    def is_there(library: AdaptedLibrary | None) -> bool:
        return library is None or not needs_installing(library) or library["name"] in taken

    # A case that only a missing library has goes to a fallback, which has no time.
    return sum(
        work.calls
        * next((one.time_ns for one in work.kernels if is_there(one.library)), _untimed_ns(work))
        for work in step
    )


def _untimed_ns(work: Work) -> float:
    """Count a fallback as twice the slowest kernel, so that the only library of a case is taken."""
    return 2 * max((one.time_ns for one in work.kernels), default=0)


def _conflict(name: str, taken: Collection[str], libraries: Mapping[str, AdaptedLibrary]) -> str:
    library = libraries[name]
    if library["downgrades"]:
        return f"Installing it downgrades {' and '.join(library['downgrades'])}."
    for other in (libraries[one] for one in sorted(taken)):
        if other["environment"] != library["environment"]:
            return f"It cannot be installed beside {other['title']}."
    return ""
