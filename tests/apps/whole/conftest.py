import shutil

import pytest
from django.conf import settings
from django.core.management import call_command


@pytest.fixture(scope="module")
def world(django_db_setup, django_db_blocker, services, tmp_path_factory):
    from tests.apps.whole.world import populated

    services.require("workers")
    for leftovers in (settings.MEDIA_ROOT, settings.CACHE_ROOT):  # of earlier tests, with the same simulated files
        shutil.rmtree(leftovers, ignore_errors=True)
    with django_db_blocker.unblock():
        try:
            yield populated(tmp_path_factory.mktemp("world"))
        finally:
            call_command("flush", interactive=False, verbosity=0, reset_sequences=False)  # files are kept by project id


@pytest.fixture(autouse=True)
def _reports_without_drawings(monkeypatch):
    """Each app's own tests draw its figures. Drawing them again for every role would take most of the time here."""
    monkeypatch.setattr("apps.jobs.reports.blocks.Figure.data_url", lambda _: "")
