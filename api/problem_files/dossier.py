"""Describes the problem that checks an operation's kernels, and where a new time would rank."""

from collections.abc import Collection

from django.db.models import QuerySet
from django.urls import reverse

from api.common import parts
from api.http.errors import ApiError
from api.problem_files import schema
from catalog.db.prepared import prepared
from catalog.models import Operation, Problem, Takedown, Terms
from catalog.source import license_text
from evidence.ranking.hypothetical_rank import hypothetical_rank
from evidence.ranking.policy import is_too_noisy
from evidence.ranking.records import record_holders
from runner.result import Protocol, Score
from runner.spec import Pass


def served_problem(operation: Operation, pass_name: Pass = "forward") -> tuple[Problem, Terms]:
    problem = operation.current_problem(pass_name)
    if problem is None and pass_name != "forward" and operation.current_problem():
        reason = f"{operation.slug} has no {pass_name} pass."
    elif problem is None:
        reason = operation.why_no_problem()
    elif takedown := next(iter(_takedowns(set(problem.file_digests.values()))), None):
        reason = f"Its problem was taken down on {takedown.at:%Y-%m-%d}: {takedown.reason}"
    elif not (terms := _terms(problem.terms_id or 0)) or not terms[0].allow_serving:
        reason = f"No known terms allow us to redistribute the problem of {operation.slug}."
    else:
        return problem, terms[0]
    raise ApiError(404, "PROBLEM_NOT_AVAILABLE", reason)


@prepared
def _takedowns(digests: Collection[str]) -> QuerySet[Takedown]:
    return Takedown.in_force().filter(digest__in=digests).order_by("pk")


@prepared
def _terms(pk: int) -> QuerySet[Terms]:
    return Terms.objects.filter(pk=pk)


def problem_dossier(operation: Operation, pass_name: Pass = "forward") -> schema.OperationProblem:
    problem, terms = served_problem(operation, pass_name)
    return {
        "operation": parts.named(operation),
        "digest": problem.digest,
        # Text, because the order of a definition's keys is the order of its arguments.
        "spec": problem.spec_json,
        "files": [
            {
                "path": path,
                "digest": digest,
                "url": reverse("api:problem-file", args=[operation.slug, path])
                + "?pass=training" * (pass_name == "training"),
            }
            for path, digest in sorted(problem.file_digests.items())
        ],
        "license": terms.license_name,
        "licenseId": terms.license_id,
        "licenseText": license_text(terms),
        "attribution": {"text": terms.attribution, "url": terms.url or None},
    }


def place_dossier(
    operation: Operation, problem_digest: str, hardware: str, protocol: Protocol, score: Score
) -> schema.Prospect:
    if is_too_noisy(score["valueNs"], score["lowNs"], score["highNs"]):
        return {"place": None, "reason": "It is inconclusive: its interval is too wide to rank."}
    prospect = hypothetical_rank(operation, problem_digest, hardware, protocol, score)
    if prospect is None:
        return {
            "place": None,
            "reason": _why_no_place(operation, problem_digest, hardware, protocol),
        }
    head = record_holders([prospect.cohort.pk]).in_brief().first()
    assert prospect.place.rank is not None
    place: schema.ProspectivePlace = {
        "comparisonKey": prospect.cohort.key,
        "rank": prospect.place.rank,
        "size": prospect.cohort.size + 1,
        "tied": prospect.is_tied,
        "head": {**parts.named(head.implementation), "valueNs": head.value or 0.0}
        if head
        else None,
    }
    return {"place": place, "reason": None}


def _why_no_place(
    operation: Operation, problem_digest: str, hardware: str, protocol: Protocol
) -> str:
    if not Problem.objects.filter(key=operation.problem_key, digest=problem_digest).exists():
        return f"This problem's code or cases differ from those of {operation.slug}."
    return (
        f"No kernel of {operation.slug} is ranked on {hardware} by this protocol at "
        f"{protocol['precision']} precision."
    )
