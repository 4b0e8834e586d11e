"""Decides what a README's badge says of a kernel."""

from django.db.models import Exists, OuterRef

from api.badges.schema import Badge
from api.common.scope import quantity_of, ranked_cohorts
from catalog.contracts import pass_of_workload
from catalog.models import Implementation
from evidence.models import CPU_VENDOR, Cohort, Run, Standing
from evidence.ranking.best_run import best_places

MAX_DEVICE_CHARACTERS = 40


def badge_dossier(
    implementation: Implementation, cohort: Cohort | None = None, hardware: str | None = None
) -> Badge:
    """Show its best rank, by default among GPU times. `cohort` overrules `hardware`."""
    cohorts = Cohort.objects.filter(pk=cohort.pk) if cohort else ranked_cohorts(hardware=hardware)
    is_in_scope = Exists(cohorts.filter(pk=OuterRef("cohort")))
    runs = Run.objects.filter(is_in_scope, implementation=implementation)
    if best := best_places(runs).with_context().first():
        return _ranked(best)
    if runs.ranked().exists():
        return _plain(implementation, "doubted", "in doubt")
    return _plain(implementation, "unranked", "not ranked")


def _plain(implementation: Implementation, state: str, message: str) -> Badge:
    return {"state": state, "message": message, "title": f"{implementation.name}: {message}"}


def _ranked(run: Run) -> Badge:
    cohort, standing = run.cohort, run.standing
    is_tied = Standing.objects.filter(cohort=cohort, rank=standing.rank).exclude(run=run).exists()
    place = f"{'tied ' * is_tied}#{standing.rank} of {cohort.size:,}"
    if quantity_of(cohort) == "memory":
        place += " in memory"
    if pass_of_workload(cohort.workload.manifest) == "training":
        place += " in training"
    device = cohort.hardware.model.removeprefix("NVIDIA ").removeprefix("AMD ")
    device = "a CPU" if cohort.hardware.vendor == CPU_VENDOR else device[:MAX_DEVICE_CHARACTERS]
    message = f"{place} on {device} · {standing.level}"
    scope = f"{cohort.workload.operation.name}, {cohort.workload.label}, {cohort.protocol_summary}"
    return {
        "state": standing.level,
        "message": message,
        "title": f"{run.implementation.name}: {message} ({scope})",
    }
