"""Sums up the catalog, as the home page shows it."""

from typing import Any

from django.db.models import Case, Sum, When

from api.common import parts
from api.common.scope import ranked_cohorts
from api.contracts.listing import contract_listing
from api.index import schema
from api.operations.listing import family_sizes, listed_operations
from api.records.dossier import broken_record_listing
from catalog.contracts import KEY_PREFIX
from catalog.models import Implementation, is_mirrored
from catalog.source import is_served
from evidence.models import CPU_VENDOR, Cohort, Run
from evidence.ranking.records import record_holders

MAX_LEADERS, MAX_BROKEN_RECORDS, MAX_FAMILIES = 12, 6, 48


def catalog_dossier(**setting: Any) -> schema.Catalog:
    # The contracts have their own summary, and their hundreds of cohorts would fill this one.
    others = Cohort.objects.exclude(workload__operation__problem_key__startswith=KEY_PREFIX)
    ours = record_holders(others.filter(profile=Cohort.Profile.OURS))
    is_on_cpu = Case(When(cohort__hardware__vendor=CPU_VENDOR, then=1), default=0)
    # The first of one has beaten nothing.
    is_alone = Case(When(cohort__size=1, then=1), default=0)
    featured = ours.with_context().order_by(is_on_cpu, is_alone, "-observed_at")
    timed = ranked_cohorts().filter(profile=Cohort.Profile.OURS)
    kernels = Implementation.objects.listed()
    return {
        "headToHead": contract_listing(**setting),
        "counts": {
            "operations": listed_operations().count(),
            "implementations": kernels.count(),
            "mirrored": kernels.filter(is_mirrored()).count(),
            "withSource": kernels.filter(is_served()).count(),
            "runs": Run.objects.count(),
            "byOurRunner": timed.aggregate(runs=Sum("size", default=0))["runs"],
            "measuredHere": Run.objects.exclude(job=None).count(),
        },
        "leaders": parts.result_rows(featured[:MAX_LEADERS]),
        "brokenRecords": broken_record_listing(MAX_BROKEN_RECORDS)["entries"],
        "families": [
            {"name": name, "operations": size} for name, size in family_sizes()[:MAX_FAMILIES]
        ],
        "attributions": parts.attributions_of(parts.publishers(Implementation.objects.all())),
    }
