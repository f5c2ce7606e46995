from django.apps import AppConfig, apps
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.models.signals import post_init, post_migrate

from apps.audit.actors import sign_writes


class AuditConfig(AppConfig):
    name = "apps.audit"

    def ready(self) -> None:
        from apps.audit import middleware, triggers
        from apps.projects.models import Restricted

        connection_created.connect(_sign_connection)
        post_migrate.connect(triggers.install, sender=self)
        for model in apps.get_models():
            if issubclass(model, Restricted):
                post_init.connect(middleware.note_loaded, sender=model)


def _sign_connection(connection: BaseDatabaseWrapper, **_: object) -> None:
    if sign_writes not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, sign_writes)
