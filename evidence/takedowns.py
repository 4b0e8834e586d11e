"""Stops and resumes the serving of files, and the ranks of the kernels that hold them.

It goes by digest, so no import brings a file back.
"""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from catalog.models import SourceFile, Takedown
from evidence.ranking.edge_cases import cohorts_of_kernels
from evidence.refresh import refresh
from runner.errors import InputError


@transaction.atomic
def take_down(digests: set[str], reason: str) -> None:
    if not reason.strip():
        raise InputError("A takedown needs a --reason. Readers see it in place of the source.")
    # A file that two people claim stays down until both claims are lifted.
    repeated = Takedown.in_force().filter(digest__in=digests, reason=reason.strip())
    in_force = set(repeated.values_list("digest", flat=True))
    Takedown.objects.bulk_create(
        Takedown(digest=digest, reason=reason.strip()) for digest in sorted(digests - in_force)
    )
    _follow(digests)


def lift(digests: set[str], reason: str) -> set[str]:
    """Lift one takedown, and return the files that are no longer under any."""
    in_force = Takedown.in_force().filter(digest__in=digests)
    if not (reasons := sorted(set(in_force.values_list("reason", flat=True)))):
        raise InputError("None of these files is taken down.")
    chosen = [reason.strip()] if reason.strip() else reasons
    if len(chosen) > 1 or chosen[0] not in reasons:
        listed = ", ".join(map(repr, reasons))
        raise InputError(f"Say with --reason which takedown to lift: {listed}.")
    lifted = in_force.filter(reason=chosen[0])
    freed = set(lifted.values_list("digest", flat=True))
    end(lifted)
    return freed - set(in_force.values_list("digest", flat=True))


@transaction.atomic
def end(takedowns: QuerySet[Takedown]) -> int:
    """Lift those that are in force, and return how many were."""
    digests = set(takedowns.values_list("digest", flat=True))
    count = takedowns.filter(lifted_at=None).update(lifted_at=timezone.now())
    _follow(digests)
    return count


def _follow(digests: set[str]) -> None:
    kernel_ids = SourceFile.objects.filter(digest__in=digests).values_list(
        "implementation", flat=True
    )
    refresh(cohort_ids=cohorts_of_kernels(set(kernel_ids)))
