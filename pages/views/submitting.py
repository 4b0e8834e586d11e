"""Serves the forms that submit, correct or measure a kernel, and the page of its jobs."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from api.http import access
from api.http.errors import ApiError
from api.http.readers import reader_of, source_for
from api.implementations.dossier import find_implementation
from api.models import Account, Scope
from api.submissions.accepting import ask_to_measure, correct, revision_of, submit
from api.submissions.dossier import submission_dossier
from api.submissions.workers import cancel_job, job_row, may_cancel
from evidence.measuring.measure_jobs import pending_jobs
from pages.forms import CorrectionForm, MeasureForm, SubmitForm, chosen_place
from pages.links import json_of
from pages.rendering import Context, page, showing_errors, takes_a_form
from pages.views.accounts import writer
from runner.spec import Json


@takes_a_form
def submit_page(request: HttpRequest) -> HttpResponse:
    def accept(account: Account, fields: Json) -> HttpResponse:
        kernel, is_new, is_corrected, is_queued = submit(account, fields, fields["files"], [])
        facts = ["same", *["corrected"] * is_corrected, *["queued"] * is_queued]
        query = "" if is_new else f"?{'&'.join(facts)}"
        return redirect(reverse("submission", args=[kernel.slug]) + query)

    form = SubmitForm(request.POST or None, request.FILES or None, initial=request.GET.dict())
    form.offer_operations()
    return form_page(request, "submit.html", form, Scope.SUBMIT, accept)


@require_POST
def forecast(request: HttpRequest) -> HttpResponse:
    """Tell the form, while it is filled in, what sending it would do. Nothing is stored."""
    form = SubmitForm(request.POST, request.FILES)
    token = access.live_token(request.POST.get("token", ""))
    author = token.account if token else request.user
    context: dict[str, Any] = {}
    if isinstance(author, Account) and form.is_valid():
        try:
            fields = form.cleaned_data
            context["revision"] = revision_of(author.name, fields, fields["files"])
        except ApiError as error:
            context["error"] = error
    return render(request, "parts/forecast.html", {"form": form, **context})


@takes_a_form
def measure_page(request: HttpRequest, reference: str) -> HttpResponse:
    """Serve the form that asks for a measurement. The kernel's page is cached, so cannot."""
    kernel = find_implementation(reference)
    form = MeasureForm(request.POST or None, request.GET.get("hardware", ""))

    def accept(account: Account, given: Json) -> HttpResponse:
        device_kind, gpu = chosen_place(given["device"])
        ask_to_measure(account, kernel, device_kind, given["mode"] or None, gpu)
        return redirect("submission", kernel.slug)

    return form_page(request, "measure.html", form, Scope.MEASURE, accept, kernel=kernel)


@takes_a_form
def correction_page(request: HttpRequest, reference: str) -> HttpResponse:
    kernel = find_implementation(reference)

    def accept(account: Account, given: Json) -> HttpResponse:
        correct(account, kernel, given)
        return redirect("implementation", kernel.slug)

    form = CorrectionForm(request.POST or None, kernel)
    return form_page(request, "correction.html", form, Scope.SUBMIT, accept, kernel=kernel)


@require_POST
@showing_errors
def cancel(request: HttpRequest, reference: str) -> HttpResponse:
    row = job_row(cancel_job(reader_of(request), reference))
    if row["implementation"]:
        return redirect("submission", row["implementation"])
    return redirect("bench", row["id"]) if row["kind"] == "bench" else redirect("workers")


def is_under_way(job: Context) -> bool:
    return job["state"] in ("queued", "running", "waiting")


@page("submissions/<str:reference>", "submission.html", reload_if=is_under_way)
def submission(request: HttpRequest, reference: str) -> Context:
    reader, kernel = reader_of(request), find_implementation(reference)
    source = source_for(reader, kernel)
    return {
        **submission_dossier(source),
        "json_url": json_of(request.path),
        "is_own": source.is_readers_own,
        "cancellable": [str(job.pk) for job in pending_jobs(kernel) if may_cancel(reader, job)],
    }


def form_page(
    request: HttpRequest,
    template: str,
    form: forms.Form,
    scope: Scope,
    accept: Callable[[Account, Json], HttpResponse],
    **context: Any,
) -> HttpResponse:
    """Hand a valid form to `accept`, or show it with what was typed, less the token and files."""
    try:
        if form.is_valid():
            return accept(writer(request, scope), form.cleaned_data)
        status = 400 if form.errors else 200
    except ApiError as error:
        is_of_token = (
            error.code != "NOT_YOURS"
            and error.status in (401, 403)
            and not request.user.is_authenticated
        )
        status, context["token_error" if is_of_token else "error"] = error.status, error
    return render(request, template, {"form": form, **context}, status=status)


urlpatterns = [
    path("submit", submit_page, name="submit"),
    path("submit/forecast", forecast, name="forecast"),
    path("implementations/<str:reference>/measure", measure_page, name="measure"),
    path("implementations/<str:reference>/correct", correction_page, name="correction"),
    path("jobs/<str:reference>/cancel", cancel, name="cancel"),
]
