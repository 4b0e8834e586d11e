"""Chooses the match that answers a search: the first that has something usable."""

from typing import NamedTuple

from django.db.models import QuerySet

from catalog.contracts import is_contract
from catalog.db.prepared import prepared
from catalog.indexes import words
from catalog.indexes.operations import DESCRIPTION_WEIGHT
from catalog.models import OperationProfile
from runner.dtypes import dtype_named
from search.cases import TimedCase, asked_variants
from search.criteria import Criteria
from search.matching import OperationMatch, mentions_dtype, profiles_in_brief
from search.reading import ReadQuery
from search.resolving import Survey
from search.shortlist import Unranked, unranked
from search.vocabulary import OPERATIONS

# Of the matches, how many are looked at for a time, and how many for an unmeasured kernel.
MAX_SURVEYED, MAX_SEARCHED = 20, 256
# A name that loses more than this to the first match's says that it computes something else too.
CLOSE_TEXT_POINTS = 4.0
# An answer is out of reach if one wants to ship it, and has no source or install line to get it by.
NO_ANSWER, OUT_OF_REACH, USABLE = range(3)


class Choice(NamedTuple):
    """The operation to resolve with its equivalents, and unmeasured kernels of other matches."""

    kin: list[OperationProfile]
    unmeasured_ids: list[int]


def kin_of(match: OperationMatch) -> list[OperationProfile]:
    """Return the operation and then its equivalents, whose evidence answers the same question."""
    return [match.profile, *_other_kin(match.profile.kin, match.pk)]


@prepared
def _other_kin(kin: str, operation_id: int) -> QuerySet[OperationProfile]:
    return profiles_in_brief(OperationProfile.objects.filter(kin=kin).exclude(pk=operation_id))


def choose(
    matches: list[OperationMatch],
    first_kin: list[OperationProfile],
    reading: ReadQuery,
    criteria: Criteria,
    survey: Survey,
) -> Choice:
    """Choose among matches that all fit the search.

    Prefer a contract, then any measured answer, then a kernel that declares the GPU.
    """
    first, own = matches[0], Choice(first_kin, [])
    if reading.operations:
        return own
    wants_to_ship = any(not one.is_negated for one in criteria.query.on("license"))

    def worth(profiles: list[OperationProfile]) -> int:
        tallies = [survey.tally(case) for one in profiles for case in survey.exact(one.pk)]
        if not (eligible := [tally for tally in tallies if tally.eligible]):
            return NO_ANSWER
        return USABLE if not wants_to_ship or any(t.deployable for t in eligible) else OUT_OF_REACH

    def better_among(others: list[OperationMatch]) -> Choice | None:
        measured = [match for match in others if match.has_eligible_run][:MAX_SURVEYED]
        survey.add([match.profile for match in measured])
        best = max(measured, key=lambda match: worth([match.profile]), default=None)
        return _of(best, [], survey) if best and worth([best.profile]) > worth(first_kin) else None

    def timed(profiles: list[OperationProfile]) -> list[TimedCase]:
        return [c for c in survey.cases([one.pk for one in profiles]) if survey.tally(c).eligible]

    if contract := _contract_among(matches, reading, criteria):
        survey.add([contract.profile])
        if worth([contract.profile]) == USABLE:
            return Choice([contract.profile], [])
    if worth(first_kin) == USABLE:
        return own
    apt = [match for match in matches if _is_as_apt(match, first, reading, criteria)]
    close = [m for m in apt if m.text_points >= first.text_points - CLOSE_TEXT_POINTS]
    if better := better_among(close):
        return better
    if worth(first_kin):
        return own

    def is_timed_there(profiles: list[OperationProfile]) -> bool:
        return not all(case.is_on_other_hardware_or_dtype for case in timed(profiles))

    ours = [contract.profile] if contract and timed([contract.profile]) else []
    # Other sizes on the right GPU say more than no time at all.
    if is_timed_there(ours):
        return Choice(ours, [])
    kernels = _unmeasured(close, criteria)
    if timed(first_kin):
        is_nearer = ours and timed(ours)[0].distance < timed(first_kin)[0].distance
        kin = ours if is_nearer and not is_timed_there(first_kin) else first_kin
        return Choice(kin, [pk for pk, _ in kernels])
    if not kernels and (better := better_among(apt)):
        return better
    kernels = kernels or _unmeasured(apt, criteria)
    if kernels:
        return _of(kernels[0][1], [pk for pk, _ in kernels], survey)
    return Choice(ours, []) if ours else own


def _contract_among(
    matches: list[OperationMatch], reading: ReadQuery, criteria: Criteria
) -> OperationMatch | None:
    """Return the first contract that the search names."""
    named = (m for m in matches if is_contract(m.operation) and is_named_by(m, reading))
    return next((m for m in named if _is_as_apt(m, matches[0], reading, criteria)), None)


def is_named_by(match: OperationMatch, reading: ReadQuery) -> bool:
    """Say whether the search names an operation, wholly or by what it computes.

    So `attention` means an attention contract, but `add` does not mean the fused add and norm.
    """
    said = {other for term in reading.terms for other in (term, *words.broader(term))}
    names = ({t for t in name if not dtype_named(t)} for name in match.profile.names)
    return any(name and (name & OPERATIONS or name) <= said for name in names)


def _of(match: OperationMatch, unmeasured_ids: list[int], survey: Survey) -> Choice:
    kin = kin_of(match)
    survey.add(kin)
    return Choice(kin, unmeasured_ids)


def _is_as_apt(
    match: OperationMatch, first: OperationMatch, reading: ReadQuery, criteria: Criteria
) -> bool:
    """Say whether a later match may answer in place of the first.

    Its names must have each word that the first's have, and no pass or dtype that was not asked.
    """
    profile = match.profile
    if any("backward" in name for name in profile.names[:1]) and "backward" not in reading.terms:
        return False
    if profile.named_dtypes and not (
        criteria.query.on("dtype") and criteria.admits_dtypes(profile.named_dtypes)
    ):
        return False
    unnamed = {
        term
        for term in reading.required_terms
        if first.profile.weights.get(term, 0) > DESCRIPTION_WEIGHT >= profile.weights.get(term, 0)
    }
    # A contract has a variant as an axis, and not in its name.
    return unnamed <= {one.term for one in asked_variants([profile], unnamed).get(profile.pk, [])}


def _unmeasured(
    matches: list[OperationMatch], criteria: Criteria
) -> list[tuple[int, OperationMatch]]:
    """Return the kernels that declare the GPU: of a known dtype first, then installable ones."""

    def fits_dtype(profile: OperationProfile) -> bool | None:
        stated = profile.dtypes + profile.named_dtypes
        if not criteria.query.on("dtype") or (not stated and mentions_dtype(profile, criteria)):
            return True
        return criteria.admits_dtypes(stated) if stated else None

    fitting = [match for match in matches if fits_dtype(match.profile) is not False]
    by_key = {match.pk: match for match in fitting[:MAX_SEARCHED]}
    rows = [
        (kernel, by_key[kernel.operation_id])
        for kernel in unranked(by_key.keys(), criteria)
        if criteria.admits_declared(kernel.architectures)
    ]

    def preference(row: tuple[Unranked, OperationMatch]) -> tuple[float, ...]:
        kernel, match = row
        return not fits_dtype(match.profile), not kernel.install_command, -match.text_points

    return [(kernel.pk, match) for kernel, match in sorted(rows, key=preference)]
