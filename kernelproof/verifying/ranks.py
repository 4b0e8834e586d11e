"""Checks every stored rank, level, cell and doubt against a computation from the runs alone."""

from dataclasses import fields

from catalog.db.batches import batches
from catalog.models import Workload
from evidence.doubts.judging import doubts_of, outdated_cohorts
from evidence.models import Cohort, Doubt, Grid, Run, Standing
from evidence.ranking.grids import GRID_KEY, current_cells
from evidence.ranking.policy import Place, rank_cohort
from evidence.ranking.standings import entries_by_cohort
from kernelproof.verifying.findings import Findings
from runner.spec import PASSES, Pass


def check_ranks(findings: Findings) -> None:
    for cohort in Cohort.objects.only("key", "profile", "size").iterator():
        with findings.row("cohorts", cohort.key) as expect:
            entries = dict(entries_by_cohort([cohort.pk])).get(cohort.pk, [])
            places = rank_cohort(entries, is_upstream=cohort.profile == Cohort.Profile.UPSTREAM)
            rows = Standing.objects.filter(cohort=cohort).values_list(
                "run_id", *(field.name for field in fields(Place))
            )
            stored = {run_id: Place(*columns) for run_id, *columns in rows}
            wrong = sum(stored.get(run_id) != places.get(run_id) for run_id in {*stored, *places})
            expect(not wrong, f"the rank or level of {wrong:,} of its runs is wrong")
            size = sum(place.rank is not None for place in places.values())
            expect(cohort.size == size, f"it ranks {size:,} runs, and says {cohort.size:,}")


def check_grids(findings: Findings) -> None:
    """Check the cells of each contract, device and mode that has runs, even if it lacks a grid."""
    for name in PASSES:
        _check_grids_of_pass(findings, name)


def _check_grids_of_pass(findings: Findings, pass_name: Pass) -> None:
    cohorts = Cohort.objects.of_contracts().of_pass(pass_name)
    keys = cohorts.values_list(*GRID_KEY, "workload__operation__slug", "hardware__model")
    for operation_id, hardware_id, mode, slug, device in keys.distinct():
        name = f"{slug} on {device} in {mode} mode" + ", training" * (pass_name == "training")
        with findings.row("grids", name) as expect:
            key = {"operation_id": operation_id, "hardware_id": hardware_id, "mode": mode}
            key["pass_name"] = pass_name
            grid = Grid.objects.filter(**key).first() or Grid(**key)
            stored = set(grid.cells.values_list("run", "workload") if grid.pk else [])
            own = cohorts.filter(workload__operation=operation_id)
            workloads = set(own.values_list("workload", flat=True))
            found = {
                (cell.run_id, cell.workload_id)
                for batch in batches(workloads)
                for cell in current_cells(grid, batch)
            }
            expect(stored == found, f"{len(stored ^ found):,} of its cells differ from its runs")
            listed = {workload_id for workload_id, *_ in grid.cases}
            expect(listed == {pk for _, pk in found}, "it lists other cases than its runs have")


def check_doubts(findings: Findings) -> None:
    """Check the doubts of every workload that is not waiting to have them computed."""
    settled = Workload.objects.exclude(pk__in=outdated_cohorts().values("workload_id"))
    for batch in batches(settled.values_list("pk", flat=True)):
        doubts = Doubt.objects.filter(run__cohort__workload__in=batch)
        stored = {(doubt.run_id, doubt.code): doubt.reason for doubt in doubts}
        found = doubts_of(batch)
        for key in sorted({*stored, *found}):
            with findings.row("doubts", str(Run.objects.get(pk=key[0]).public_id)) as expect:
                expect(stored.get(key) == found.get(key), f"{key[1]} differs from the rules")
