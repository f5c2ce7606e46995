import gc
from importlib import import_module

from django.apps import AppConfig


class OperationsConfig(AppConfig):
    name = "cytoplatform.operations"

    def ready(self) -> None:
        import_module("cytoplatform.operations.production")  # registers its check
        # At Python's own threshold of 700 objects, reading a large result spends nine tenths of its time collecting.
        gc.set_threshold(20_000, 10, 5)
