import logging
import os

from celery import Celery, signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cytoplatform.settings")

app = Celery("cytoplatform", include=["tasks.imports", "tasks.jobs", "tasks.logins"])
app.config_from_object("django.conf:settings", namespace="CELERY")


@signals.setup_logging.connect
def keep_django_logging(**_: object) -> None:
    """With a receiver here, Celery leaves logging as the settings made it."""


@signals.worker_ready.connect
def log_ready(**_: object) -> None:
    logging.getLogger("cytoplatform.workers").info("worker ready")
