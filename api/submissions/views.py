"""Serves the routes for submissions and workers."""

import base64
from typing import Any, get_args

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.http import access
from api.http.bodies import MAX_UPLOAD_BYTES
from api.http.errors import ApiError, refusing
from api.http.queries import OPERATION, Query, body, name_field
from api.http.readers import Reader, reader_of, source_for
from api.http.routes import route
from api.implementations.dossier import find_implementation
from api.models import Scope
from api.runs.dossier import find_run, run_dossier
from api.runs.schema import RunDossier
from api.submissions import accepting
from api.submissions.dossier import submission_dossier
from api.submissions.schema import Fleet, FleetJob, StoredSubmission, SubmissionDossier
from api.submissions.workers import cancel_job, fleet_dossier, job_row
from catalog.db.snapshot import snapshot
from catalog.models import Implementation
from mirror.submissions.kernels import project_slug
from mirror.submissions.results import record_upload
from runner.spec import MODES, Binding


def words_field(help_text: str) -> serializers.ListField:
    child = serializers.CharField(max_length=300)
    return serializers.ListField(child=child, max_length=50, required=False, help_text=help_text)


class SentFile(Query):
    path = serializers.CharField(max_length=1000, trim_whitespace=False)
    content = serializers.CharField(allow_blank=True, trim_whitespace=False)
    encoding = serializers.ChoiceField(["utf-8", "base64"], default="utf-8")

    def validate(self, attrs: dict[str, str]) -> tuple[str, bytes]:
        if attrs["encoding"] == "utf-8":
            return attrs["path"], attrs["content"].encode()
        try:
            return attrs["path"], base64.b64decode("".join(attrs["content"].split()), validate=True)
        except ValueError:
            raise serializers.ValidationError({"content": "It is not base64."}) from None


class SentEntry(Query):
    path = name_field("By default the first source file that defines the symbol.")
    symbol = name_field("By default `custom_kernel`, or `run` for a Trace definition.")
    binding = serializers.ChoiceField(get_args(Binding), required=False)
    destinationPassing = serializers.BooleanField(allow_null=True, required=False)
    compileOptions = serializers.DictField(child=words_field("Flags."), required=False)


class SentAncestor(Query):
    slug = serializers.CharField(max_length=300)
    digest = serializers.CharField(max_length=300)


class DeviceBody(Query):
    device = serializers.ChoiceField(
        ["cuda", "cpu"], required=False, help_text="By default each capable GPU model."
    )


class MeasureBody(DeviceBody):
    mode = serializers.ChoiceField(
        MODES, required=False, help_text="By default `device`, and for a contract's kernel all."
    )
    gpu = name_field("Such as H100. The job waits until a worker has one.")


class SubmissionBody(DeviceBody):
    name = serializers.CharField(max_length=100)
    description = name_field(max_length=2000)
    language = serializers.CharField(max_length=40, help_text="Such as python, triton or cuda.")
    license = serializers.CharField(max_length=200, help_text="An SPDX expression.")
    architectures = words_field("It is measured only on these. By default on any.")
    dtypes = words_field("Such as bf16.")
    operation = name_field(f"{OPERATION} Or else give `problemFiles`.")
    files = serializers.ListField(child=SentFile(), min_length=1, max_length=1000)
    problemFiles = serializers.ListField(child=SentFile(), required=False, max_length=1000)
    entry = SentEntry(required=False)
    derivedFrom = SentAncestor(required=False)


class CancellationBody(Query):
    """It has no fields, and may be left out."""


class ResultBody(Query):
    implementation = serializers.CharField(max_length=300, help_text="Its slug, id or digest.")
    result = serializers.DictField(help_text="What `measure --json` or `check --json` printed.")


@route("submissions", "Submit a kernel", StoredSubmission, body=SubmissionBody, scope="submit")
def submit(request: Request) -> Response:
    account = access.bearer(request, Scope.SUBMIT).account
    fields: dict[str, Any] = body(SubmissionBody, request, MAX_UPLOAD_BYTES)
    kernel, is_new, is_corrected, is_queued = accepting.submit(
        account, fields, fields["files"], fields.get("problemFiles", [])
    )
    with snapshot():
        dossier: StoredSubmission = {
            **_dossier(request, kernel),
            "created": is_new,
            "corrected": is_corrected,
            "queued": is_queued,
        }
    return Response(dossier, 201 if is_new else 200, headers={"Location": dossier["url"]})


@route("submissions/<str:reference>", "A kernel's place in the queue, and its verdicts")
def submission(request: Request, reference: str) -> SubmissionDossier:
    return _dossier(request, find_implementation(reference))


@route(
    "implementations/<str:reference>/measurements",
    "Ask for a measurement",
    body=MeasureBody,
    scope="measure",
)
def measure(request: Request, reference: str) -> SubmissionDossier:
    account = access.bearer(request, Scope.MEASURE).account
    kernel = find_implementation(reference)
    given = body(MeasureBody, request)
    accepting.ask_to_measure(
        account, kernel, given.get("device"), given.get("mode"), given.get("gpu", "")
    )
    with snapshot():
        return _dossier(request, kernel)


@route("results", "Upload a result file", RunDossier, body=ResultBody, scope="submit or measure")
def results(request: Request) -> Response:
    token = access.bearer(request, Scope.SUBMIT, Scope.MEASURE)
    fields = body(ResultBody, request, MAX_UPLOAD_BYTES)
    kernel = find_implementation(fields["implementation"])
    if Scope.MEASURE not in token.scopes and kernel.project.slug != project_slug(
        token.account.name
    ):
        raise ApiError(
            403, "SCOPE_MISSING", "A result for another's kernel needs the scope measure."
        )
    with refusing(400, "INVALID_RESULT"):
        run, is_new = record_upload(fields["result"], kernel)
    with snapshot():
        return Response(
            run_dossier(find_run(run.digest), reader_of(request)), 201 if is_new else 200
        )


@route("workers", "The workers and the queue")
def workers(request: Request) -> Fleet:
    return fleet_dossier()


@route(
    "jobs/<str:reference>/cancellation",
    "Cancel a job",
    body=CancellationBody,
    scope="submit or measure or moderate",
)
def cancellation(request: Request, reference: str) -> FleetJob:
    token = access.bearer(request, Scope.SUBMIT, Scope.MEASURE, Scope.MODERATE)
    reader = Reader(token.account.name, is_operator=Scope.MODERATE in token.scopes)
    return job_row(cancel_job(reader, reference))


def _dossier(request: Request, kernel: Implementation) -> SubmissionDossier:
    return submission_dossier(source_for(reader_of(request), kernel))
