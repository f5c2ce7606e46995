import logging
import os

from celery import Celery, signals
from django.db import close_old_connections

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cytoplatform.settings")

app = Celery("cytoplatform", include=["tasks.cases", "tasks.files", "tasks.imports", "tasks.jobs", "tasks.logins"])
app.config_from_object("django.conf:settings", namespace="CELERY")


@signals.setup_logging.connect
def keep_django_logging(**_: object) -> None:
    """With a receiver here, Celery leaves logging as the settings made it."""


@signals.task_prerun.connect
def check_connection(**_: object) -> None:
    """As before a request: the database may have restarted since the last task."""
    close_old_connections()


@signals.worker_ready.connect
def log_ready(**_: object) -> None:
    logging.getLogger("cytoplatform.workers").info("worker ready")
