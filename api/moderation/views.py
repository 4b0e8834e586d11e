"""Lets a moderator retract a run or take down a kernel's files."""

from rest_framework import serializers
from rest_framework.request import Request

from api.http import access
from api.http.errors import refusing
from api.http.queries import Query, body
from api.http.routes import route
from api.implementations.dossier import find_implementation
from api.models import Scope
from api.runs.dossier import find_run, run_dossier
from api.runs.schema import RunDossier
from api.submissions.schema import TakenDown
from catalog import takedowns
from catalog.db.snapshot import snapshot
from evidence.retractions import retract
from evidence.takedowns import take_down


class ModerationBody(Query):
    reason = serializers.CharField(max_length=1000, help_text="Readers see it.")


class TakedownBody(ModerationBody):
    dryRun = serializers.BooleanField(default=False, help_text="Only say what it would reach.")


@route(
    "runs/<str:reference>/retraction",
    "Retract a run, for good",
    body=ModerationBody,
    scope="moderate",
)
def retraction(request: Request, reference: str) -> RunDossier:
    access.bearer(request, Scope.MODERATE)
    retract(find_run(reference), body(ModerationBody, request)["reason"])
    with snapshot():
        return run_dossier(find_run(reference))


@route(
    "implementations/<str:reference>/takedown",
    "Stop serving a kernel's files",
    body=TakedownBody,
    scope="moderate",
)
def takedown(request: Request, reference: str) -> TakenDown:
    access.bearer(request, Scope.MODERATE)
    slug, asked = find_implementation(reference).slug, body(TakedownBody, request)
    with refusing(404, "SOURCE_NOT_AVAILABLE"):
        digests = takedowns.digests_of(slug, [], all_revisions=False)
    if not asked["dryRun"]:
        take_down(digests, asked["reason"])
    return {"files": sorted(digests), "implementations": takedowns.slugs_with(digests)}
