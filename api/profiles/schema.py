"""Describes the requests and answers for a run's profiles."""

from typing import TypedDict

from rest_framework import serializers

from api.common.schema import Id, Named, Timestamp
from api.http.queries import Query
from api.submissions.schema import FleetJob
from runner.result import Status
from runner.spec import Json
from runner.trial import Profile


class ProfileBody(Query):
    case = serializers.IntegerField(
        min_value=1, required=False, help_text="A `caseNumber`. By default the last."
    )


class ProfilesQuery(Query):
    case = serializers.IntegerField(
        min_value=1, required=False, help_text="Only the profile and the job of this `caseNumber`."
    )


class ProfileCase(TypedDict):
    caseNumber: int
    case: Json
    profiled: bool


class NsightReport(TypedDict):
    """`url` is null where the report may not be served, and `unavailableReason` says why."""

    digest: str
    sizeBytes: int
    url: str | None
    unavailableReason: str | None


class StoredProfile(TypedDict):
    """`report` is null where Nsight Compute made none, and `profile.nsight` says why."""

    caseNumber: int
    profiledAt: Timestamp
    namesWithheld: bool
    profile: Profile
    report: NsightReport | None


class ProfileJob(FleetJob):
    """`status` is the kernel's, if it failed."""

    caseNumber: int
    status: Status | None
    reason: str | None


class RunProfiles(TypedDict):
    """`jobs` has each case's last job, unless that left a profile."""

    runId: Id
    url: str
    implementation: Named
    possible: bool
    unavailableReason: str | None
    cases: list[ProfileCase]
    profiles: list[StoredProfile]
    jobs: list[ProfileJob]
