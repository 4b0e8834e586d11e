from importlib import import_module

from django.apps import AppConfig


class KernelproofConfig(AppConfig):
    name = "kernelproof"

    def ready(self) -> None:
        # The packages below send their messages through whichever Celery app is the default.
        import_module("kernelproof.celery")
