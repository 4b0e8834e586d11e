"""Accepts a submitted kernel, whether it came as JSON or from the form."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from django.db import transaction

from api.http.errors import ApiError, refusing
from api.http.readers import Reader, source_for
from api.models import Account
from catalog.models import Implementation, Operation
from evidence.measuring import measure_jobs
from jobs import fleet
from jobs.models import Job
from mirror.readers.kernel_folder import checked_manifest
from mirror.submissions import kernels as submissions
from mirror.submissions import problems, uploads
from runner.errors import InputError
from runner.spec import Entry, Json, Mode

Files = list[tuple[str, bytes]]


class Accepted(NamedTuple):
    kernel: Implementation
    is_new: bool
    # Whether a stored revision took another name, description or language.
    is_corrected: bool
    is_queued: bool


def submit(account: Account, fields: Json, files: Files, problem_files: Files) -> Accepted:
    """Store a revision together with its jobs."""
    with _refusing_bad_input():
        submission = _checked(account.name, fields, files, problem_files)
        with transaction.atomic():
            # One author's submissions take turns, so that each gets its own revision number.
            Account.objects.select_for_update().get(pk=account.pk)
            kernel, is_new = submissions.store(submission)
            stated = submission.manifest
            # An upload that leaves the description out does not erase it.
            description = stated.description or kernel.description
            is_corrected = submissions.correct(kernel, stated.name, description, stated.language)
            job_count = measure_jobs.jobs_of(kernel).count()
            _queue(account, kernel, fields.get("device"))
            is_queued = measure_jobs.jobs_of(kernel).count() > job_count
    return Accepted(kernel, is_new, is_corrected, is_queued)


@transaction.atomic
def correct(account: Account, kernel: Implementation, fields: Json) -> None:
    if not source_for(Reader(account.name), kernel).is_readers_own:
        raise ApiError(403, "NOT_YOURS", "Only the account that submitted a kernel may correct it.")
    submissions.correct(kernel, fields["name"], fields["description"], fields["language"])


def revision_of(author: str, fields: Json, files: Files) -> Implementation:
    """Return the revision that submitting this would give, and store nothing."""
    with _refusing_bad_input():
        return submissions.revision_of(_checked(author, fields, files, []))


@contextmanager
def _refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except uploads.TooLarge as error:
        raise ApiError(413, "SUBMISSION_TOO_LARGE", str(error)) from None
    except InputError as error:
        raise ApiError(400, "INVALID_SUBMISSION", str(error)) from None


def _checked(
    author: str, fields: Json, files: Files, problem_files: Files
) -> submissions.SubmittedKernel:
    uploads.check_size([len(content) for _, content in (*files, *problem_files)])
    tree, problem_tree = uploads.as_tree(files), uploads.as_tree(problem_files)
    if bool(fields.get("operation")) == bool(problem_tree):
        raise InputError("Give either an `operation` of the catalog, or `problemFiles`.")
    manifest = checked_manifest(_manifest(fields, tree), submissions.ORIGIN)
    problem = problems.read_problem(problem_tree, manifest.name) if problem_tree else None
    return submissions.SubmittedKernel(author, manifest, tree, problem)


def _manifest(fields: Json, tree: dict[str, bytes]) -> dict[str, Any]:
    entry, reference = fields.get("entry", {}), fields.get("operation")
    operation = submissions.named_operation(reference) if reference else None
    stated = ("name", "description", "language", "license", "architectures", "dtypes")
    symbol = entry.get("symbol") or _usual_symbol(operation)
    binding = entry.get("binding", "python")
    return {
        **{key: fields[key] for key in stated if key in fields},
        "files": list(tree),
        "entry": {
            "path": entry.get("path") or uploads.entry_path(tree, symbol, binding),
            "symbol": symbol,
            "binding": binding,
            "destination_passing": entry.get("destinationPassing"),
            "compile_options": entry.get("compileOptions", {}),
        },
        "problem": {"operation": operation.slug if operation else None},
        "derived_from": fields.get("derivedFrom") and {**fields["derivedFrom"], "api": ""},
    }


def _usual_symbol(operation: Operation | None) -> str:
    problem = operation and operation.current_problem()
    return problem.for_runner().entry_symbol if problem else Entry.symbol


def _queue(account: Account, kernel: Implementation, device_kind: str | None) -> None:
    """Queue only the verdicts that a kernel lacks, so that sending it again buys no better time."""
    measure_jobs.repeat_inconclusive(kernel, device_kind)
    jobs = measure_jobs.jobs_of(kernel).exclude(state=Job.State.FAILED)
    problem = kernel.operation.current_problem()
    if problem and submissions.is_submitted(kernel.operation):
        # Its author may have added a case since.
        jobs = jobs.filter(created_at__gte=problem.imported_at)
    had = set(jobs.values_list("queue", flat=True))
    gpu_queue, cpu_queue = fleet.device_queue("cuda"), fleet.device_queue("cpu")
    device_kind = device_kind or _default_device(kernel)
    if device_kind != "cpu" and gpu_queue not in had:
        measure_jobs.request_on_each_model(kernel, account.name)
    # While the GPUs are away, plain PyTorch still gets a verdict.
    stands_in = not device_kind and kernel.language == "python" and not fleet.live_slots(gpu_queue)
    if (device_kind == "cpu" or stands_in) and cpu_queue not in had:
        measure_jobs.request_measurement(kernel, "cpu", requester=account.name)


def _default_device(kernel: Implementation) -> str | None:
    """Return `cpu` for plain PyTorch where there is no GPU to wait for, and otherwise None."""
    return "cpu" if kernel.language == "python" and fleet.has_no_gpu() else None


def ask_to_measure(
    account: Account,
    kernel: Implementation,
    device_kind: str | None,
    mode: Mode | None = None,
    gpu: str = "",
) -> None:
    with refusing(409, "NOT_MEASURABLE"):
        device_kind = device_kind or ("cuda" if gpu else _default_device(kernel)) or "cuda"
        if gpu or device_kind == "cpu":
            wanted = measure_jobs.needs_for_gpu(gpu, device_kind)
            measure_jobs.request_measurement(kernel, device_kind, wanted, account.name, mode)
        else:
            measure_jobs.request_on_each_model(kernel, account.name, mode)
