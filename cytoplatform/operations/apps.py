from importlib import import_module

from django.apps import AppConfig


class OperationsConfig(AppConfig):
    name = "cytoplatform.operations"

    def ready(self) -> None:
        import_module("cytoplatform.operations.production")  # registers its check
