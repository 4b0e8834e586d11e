"""Lists a run's profiles, and the jobs that are to make them."""

from django.db.models.functions import Length
from django.urls import reverse

from api.common import parts
from api.http.readers import Reader, source_for
from api.profiles import schema
from api.profiles.reports import why_report_is_withheld
from api.submissions.workers import job_row
from catalog.source import Source
from evidence.measuring import profile_jobs
from evidence.models import Run
from evidence.withholding import WITHHELD, without_names
from jobs.models import Job


def profiles_dossier(
    run: Run,
    reader: Reader | None = None,
    case_number: int | None = None,
    *,
    with_every_job: bool = False,
) -> schema.RunProfiles:
    """Describe a run's profiles. `case_number` narrows `profiles`, and by default `jobs` too."""
    source = source_for(reader, run.implementation)
    reason = profile_jobs.why_not_profilable(run, source)
    profiled = set(run.profiles.values_list("case_number", flat=True))
    return {
        "runId": str(run.public_id),
        "url": reverse("api:profiles", args=[run.public_id]),
        "implementation": parts.named(run.implementation),
        "possible": reason is None,
        "unavailableReason": reason,
        "cases": [
            {"caseNumber": number, "case": case, "profiled": number in profiled}
            for number, case in enumerate(profile_jobs.cases_of(run), 1)
        ],
        "profiles": _profiles(run, source, case_number) if profiled else [],
        "jobs": [
            _job(job, source)
            for number, job in sorted(profile_jobs.latest_jobs(run).items())
            if (with_every_job or case_number in (None, number))
            and (job.outcome or {}).get("status") != "passed"
        ],
    }


def unfinished_jobs(dossier: schema.RunProfiles) -> list[schema.ProfileJob]:
    return [job for job in dossier["jobs"] if job["state"] in ("queued", "running")]


def _profiles(run: Run, source: Source, case_number: int | None) -> list[schema.StoredProfile]:
    rows = run.profiles.annotate(report_bytes=Length("report__content")).order_by("case_number")
    return [
        {
            "caseNumber": row.case_number,
            "profiledAt": parts.timestamp(row.profiled_at),
            "namesWithheld": not source.may_be_quoted,
            "profile": row.document if source.may_be_quoted else without_names(row.document),
            "report": _report(run, source, row.case_number, row.report_id, row.report_bytes)
            if row.report_id
            else None,
        }
        for row in (rows.filter(case_number=case_number) if case_number else rows)
    ]


def _report(
    run: Run, source: Source, case_number: int, digest: str, size_bytes: int
) -> schema.NsightReport:
    reason = why_report_is_withheld(source, digest)
    url = None if reason else reverse("api:profile-report", args=[run.public_id, case_number])
    return {"digest": digest, "sizeBytes": size_bytes, "url": url, "unavailableReason": reason}


def _job(job: Job, source: Source) -> schema.ProfileJob:
    outcome = job.outcome or {}
    reason = outcome.get("reason")
    return {
        **job_row(job),
        "caseNumber": job.payload["caseNumber"],
        "status": outcome.get("status"),
        "reason": reason if source.may_be_quoted else reason and WITHHELD,
    }
