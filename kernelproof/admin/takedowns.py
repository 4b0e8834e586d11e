"""Takes source down in the admin, after showing all that this reaches, and lists the takedowns."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from catalog import takedowns
from catalog.models import Implementation, Operation, Skill, SkillFile, SourceFile, Takedown
from evidence.takedowns import end, take_down
from evidence.units import plural
from kernelproof.admin.base import NoEditAdmin, as_form_error
from kernelproof.client.identity import json_digest
from runner.errors import InputError

MAX_NAMED_IN_ROW, MAX_PREVIEWED = 2, 500
EXTENTS = {
    "all": "All of its files, but for stock licence texts",
    "own": "Only the files that no other kernel or skill has",
}


@dataclass(frozen=True)
class TakedownReach:
    """The files of a takedown, and the slug and name of all that holds one of them."""

    digests: set[str]
    kernels: list[tuple[str, str]]
    skills: list[tuple[str, str]]
    problem_files: list[tuple[Operation, str, str]]

    @classmethod
    def of(cls, digests: set[str]) -> "TakedownReach":
        kernels, skills = (takedowns.holders(digests, kind) for kind in (Implementation, Skill))
        return cls(digests, kernels, skills, takedowns.problem_files(digests))

    @property
    def problems(self) -> list[tuple[str, str]]:
        found = ((one.slug, f"The problem of {one.name}") for one, _, _ in self.problem_files)
        return [*dict.fromkeys(found)]

    @property
    def summary(self) -> str:
        counts = {
            "kernel": len(self.kernels),
            "skill": len(self.skills),
            "problem": len(self.problems),
        }
        held = " and ".join(plural(count, kind) for kind, count in counts.items() if count)
        return f"{plural(len(self.digests), 'file')} of {held or 'no kernel'}"

    @property
    def fingerprint(self) -> str:
        """Identify what the preview showed, so that nothing else can be confirmed."""
        return json_digest([sorted(self.digests), self.kernels, self.skills, self.problems])

    def files(self) -> list[Any]:
        """List each file's path, and how many hold it. The most shared comes first."""
        held: list[tuple[object, str, str]] = [*self.problem_files]
        for table, owner in ((SourceFile, "implementation"), (SkillFile, "skill")):
            found = table._base_manager.filter(digest__in=self.digests)
            for pk, path, digest in found.values_list(owner, "path", "digest"):
                held.append(((owner, pk), path, digest))
        # A file that has no path, such as a profile's report, goes by its digest.
        names, holders = {digest: digest for digest in self.digests}, defaultdict(set)
        for holder, path, digest in held:
            names[digest] = path
            holders[digest].add(holder)
        rows: list[Any] = [{"name": names[one], "holders": len(holders[one])} for one in names]
        return sorted(rows, key=lambda row: (-row["holders"], row["name"]))

    def links(self) -> list[tuple[str, str, str]]:
        return [
            (reverse(route, args=[slug]), name, slug)
            for route, holders in (
                ("implementation", self.kernels),
                ("skill", self.skills),
                ("operation", self.problems),
            )
            for slug, name in holders
        ]


class TakedownForm(forms.Form):
    reference = forms.CharField(
        label="Kernel or skill",
        help_text="Its slug, id, digest or tree digest. Or the digest of any one file.",
    )
    extent = forms.ChoiceField(
        label="Files", choices=EXTENTS.items(), required=False, help_text="Libraries share files."
    )
    path = forms.CharField(label="Only this file", required=False, help_text="Its path. Optional.")
    reason = forms.CharField(max_length=1000, help_text="Readers see it in place of the source.")

    def clean(self) -> None:
        if self.errors:
            return
        with as_form_error():
            self.reach = TakedownReach.of(self._digests())

    def _digests(self) -> set[str]:
        reference, path = self.cleaned_data["reference"], self.cleaned_data["path"]
        owner = takedowns.owner_named(reference)
        if owner is None and not takedowns.is_known_file(reference):
            raise InputError(f"No kernel, skill or file here is known as {reference!r}.")
        if owner is None:
            return takedowns.digests_of(reference, [], all_revisions=False)
        digests = takedowns.digests_of(owner.digest, [path] if path else [], all_revisions=False)
        if self.cleaned_data["extent"] == "own":
            digests = takedowns.unshared(digests, owner)
        if not digests:
            raise InputError("Each of these files also belongs to another kernel or skill.")
        return digests


@admin.register(Takedown)
class TakedownAdmin(NoEditAdmin):
    fields = ["held_by", "file", "digest", "reason", "at", "lifted_at"]
    list_display = ["held_by", "file", "reason", "at", "is_in_force"]
    list_display_links = ["file"]
    search_fields = ["digest", "reason"]
    search_help_text = "A kernel's or skill's name or slug, a reason, or a file's digest."
    actions = ["lift"]

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        form = TakedownForm(request.POST or None, initial=request.GET.dict())
        reach = form.reach if form.is_valid() else None
        if reach and request.POST.get("confirmed") == reach.fingerprint:
            take_down(reach.digests, form.cleaned_data["reason"])
            said = f"Took down {reach.summary}."
            latest = Takedown.in_force().filter(digest__in=reach.digests).latest("pk")
            self.log_addition(request, latest, said)
            messages.success(request, said)
            return redirect("admin:catalog_takedown_changelist")
        context = {
            **self.admin_site.each_context(request),
            "title": "Take source down",
            "form": form,
            "reach": reach,
            "is_outdated": "confirmed" in request.POST,
            "max_previewed": MAX_PREVIEWED,
        }
        return render(request, "admin/takedown.html", context)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Takedown], search_term: str
    ) -> tuple[QuerySet[Takedown], bool]:
        found, _ = super().get_search_results(request, queryset, search_term)
        if text := search_term.strip():
            is_named = Q(slug__icontains=text) | Q(name__icontains=text)
            for kind in (Implementation, Skill):
                held = kind.objects.filter(is_named).values("files__digest")
                found |= queryset.filter(digest__in=held)
        return found, False

    @admin.display(description="Held by")
    def held_by(self, takedown: Takedown) -> str:
        links = TakedownReach.of({takedown.digest}).links()
        named = format_html_join(", ", '<a href="{}">{}</a>', links[:MAX_NAMED_IN_ROW])
        if (more := len(links) - MAX_NAMED_IN_ROW) > 0:
            return format_html("{} and {} more", named, more)
        return named or "None here"

    @admin.display(description="File")
    def file(self, takedown: Takedown) -> str:
        return str(TakedownReach.of({takedown.digest}).files()[0]["name"])

    @admin.display(description="In force", boolean=True)
    def is_in_force(self, takedown: Takedown) -> bool:
        return takedown.lifted_at is None

    @admin.action(description="Lift the selected takedowns")
    def lift(self, request: HttpRequest, chosen: QuerySet[Takedown]) -> None:
        count = end(chosen)
        messages.success(request, f"Lifted: {count}.")
