import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cytoplatform.settings")

app = Celery("cytoplatform", include=["tasks.jobs"])
app.config_from_object("django.conf:settings", namespace="CELERY")
