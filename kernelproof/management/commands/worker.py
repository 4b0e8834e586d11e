from contextlib import closing

from evidence.measuring import make_runner
from kernelproof.management import base
from kernelproof.worker import WorkerProcess
from runner.spec import Json


class Command(base.Command):
    help = "Runs a Celery worker that mirrors source and measures on the GPUs it finds."
    has_report = False

    def run(self, options: Json) -> None:
        with closing(make_runner()) as runner:
            WorkerProcess(runner).run()
