"""Does each step that standard input names, and prints its CPU time. It also runs on a release.

A step is `restart`, `record`, or a path to get.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from wsgiref.util import setup_testing_defaults

from kernelproof.wsgi import application

# isort: split
from django.utils import timezone

from evidence.measuring.recording import record_result
from evidence.models import ResultFile
from kernelproof.home import prepare_home
from mirror.contracts import load_contracts


def get(address: str) -> None:
    path, _, query = address.partition("?")
    environ = {"PATH_INFO": path, "QUERY_STRING": query, "HTTP_ACCEPT_ENCODING": "gzip"}
    setup_testing_defaults(environ)
    statuses = []
    b"".join(application(environ, lambda status, headers: statuses.append(status)))
    # An error would be quick.
    if statuses != ["200 OK"]:
        sys.exit(f"{address} answered {statuses[0]}.")


def restart() -> None:
    prepare_home()
    load_contracts()


def recording() -> Callable[[], object]:
    """Return a call that records the last forward result of RMSNorm again, as if it were new."""
    files = ResultFile.objects.filter(run__implementation__operation__slug="contract-rmsnorm")
    file = files.exclude(document__protocol__has_key="pass").latest("pk")
    kernel = file.run.implementation
    problem = kernel.operation.current_problem()
    assert problem is not None
    result = file.document | {"startedAt": timezone.now().isoformat()}
    return partial(record_result, result, kernel, problem.for_runner())


if __name__ == "__main__":
    restart()
    for step in map(str.strip, sys.stdin):
        call = (
            recording()
            if step == "record"
            else restart
            if step == "restart"
            else partial(get, step)
        )
        start_s = time.process_time()
        call()
        print((time.process_time() - start_s) * 1000, flush=True)
