import pytest
from django.core.management import call_command


@pytest.fixture(scope="module")
def world(django_db_setup, django_db_blocker, services, tmp_path_factory):
    from tests.apps.whole.world import populated

    services.require("workers")
    with django_db_blocker.unblock():
        try:
            yield populated(tmp_path_factory.mktemp("world"))
        finally:
            call_command("flush", interactive=False, verbosity=0)
