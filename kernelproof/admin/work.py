"""Manages upstreams and jobs in the admin."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from jobs import queues
from jobs.models import Job, JobQuerySet
from kernelproof.admin.base import Admin, NoEditAdmin, RowForm, as_form_error
from mirror import syncing
from mirror.importing import READERS
from mirror.models import Subscription

ORIGIN_FIELDS = ["name", "format", "location", "branch", "publisher"]
STATE_FIELDS = ["last_error", "failures", "last_sync_at", "last_success_at", "next_sync_at"]


class UpstreamForm(RowForm):
    interval = forms.DurationField(
        initial=timedelta(hours=6), help_text="As hours:minutes:seconds."
    )

    def clean_interval(self) -> timedelta:
        interval: timedelta = self.cleaned_data["interval"]
        if not timedelta(seconds=1) <= interval <= timedelta(days=99_999):
            raise forms.ValidationError("It must be between a second and 99,999 days.")
        return interval


class NewUpstreamForm(UpstreamForm):
    name = forms.CharField()
    format = forms.ChoiceField(choices=[(name, name) for name in READERS])
    location = forms.CharField(required=False, help_text="A path or URL. Empty: its public one.")
    branch = forms.CharField(required=False)
    publisher = forms.CharField(required=False)

    def clean(self) -> None:
        super().clean()
        if not self.errors:
            draft = Subscription(**self.cleaned_data)
            with as_form_error():
                syncing.check_subscription(draft)
            self.cleaned_data["location"] = draft.location


@admin.register(Subscription)
class UpstreamAdmin(Admin):
    list_display = ["name", "last_error", "format", "location", "last_success_at", "next_sync_at"]
    actions = ["sync_now"]

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kw: Any
    ) -> Any:
        kw["form"] = UpstreamForm if obj else NewUpstreamForm
        return super().get_form(request, obj, change, **kw)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*ORIGIN_FIELDS, "interval", *(STATE_FIELDS if obj else [])]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        # What it remembers of its last sync would not hold for another origin.
        return [*ORIGIN_FIELDS, *STATE_FIELDS] if obj else []

    @admin.display(description="Error")
    def last_error(self, upstream: Subscription) -> str:
        return syncing.latest_error(upstream) or "None"

    def delete_model(self, request: HttpRequest, obj: Subscription) -> None:
        syncing.unsubscribe(obj)

    @admin.action(description="Sync the selected upstreams now")
    def sync_now(self, request: HttpRequest, chosen: QuerySet[Subscription]) -> None:
        messages.success(request, f"Due now: {chosen.update(next_sync_at=timezone.now())}.")


@admin.register(Job)
class JobAdmin(NoEditAdmin):
    list_display = ["subject", "target", "progress", "attempts", "worker", "created_at", "error"]
    list_filter = ["state", "kind", "queue"]
    search_fields = ["subject"]
    exclude = ["lease_token"]
    ordering = ["-created_at"]
    actions = ["cancel", "repeat"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    @admin.display(description="State", ordering="state")
    def progress(self, job: Job) -> str:
        return "cancelled" if queues.is_cancelled(job) else job.state

    @admin.action(description="Cancel the selected jobs")
    def cancel(self, request: HttpRequest, jobs: JobQuerySet) -> None:
        messages.success(request, f"Cancelled: {queues.cancel(jobs)}.")

    @admin.action(description="Queue the selected jobs again")
    def repeat(self, request: HttpRequest, jobs: JobQuerySet) -> None:
        queued = {queues.repeat(job) for job in jobs}
        messages.success(request, f"Queued: {len(queued)}.")
