"""Pages of runs, newest first. A cursor names the last run seen, so new runs never shift a page."""

import base64
from datetime import UTC, datetime
from uuid import UUID

from django.db.models import Q

from api.problems import Problem
from evidence.models import Run, RunQuerySet


def page_of_runs(runs: RunQuerySet, cursor: str | None, limit: int) -> tuple[list[Run], str | None]:
    if cursor:
        observed_at, public_id = _decode(cursor)
        runs = runs.filter(observed_at__lte=observed_at).filter(
            Q(observed_at__lt=observed_at) | Q(public_id__lt=public_id)
        )
    rows = list(runs.order_by("-observed_at", "-public_id")[: limit + 1])
    return rows[:limit], _encode(rows[limit - 1]) if len(rows) > limit else None


def _encode(run: Run) -> str:
    position = f"{run.observed_at.isoformat()} {run.public_id}"
    return base64.urlsafe_b64encode(position.encode()).decode().rstrip("=")


def _decode(cursor: str) -> tuple[datetime, UUID]:
    try:
        moment, public_id = base64.urlsafe_b64decode(cursor + "==").decode().split(" ")
        return datetime.fromisoformat(moment).astimezone(UTC), UUID(public_id)
    except (ValueError, OverflowError):
        detail = f"cursor: {cursor!r} is not one that this API gave out."
        raise Problem(400, "INVALID_CURSOR", detail) from None
