"""Fixtures for every test. Each test process has a scratch home with its own real PostgreSQL, Valkey and workers."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from cytoplatform.embedded.client import Services
from cytoplatform.embedded.home import Home, without_settings

SCIENCE_TESTS = Path(__file__).resolve().parent / "cytocore"
HOME = pytest.StashKey[Home]()


def pytest_configure(config):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    chosen = [(config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args]
    only_hands_out_tests = config.getoption("numprocesses") and not hasattr(config, "workerinput")
    if only_hands_out_tests or all(path.is_relative_to(SCIENCE_TESTS) for path in chosen):
        return

    # Tests empty their database, so they never take a real installation's settings.
    for name in os.environ.keys() - without_settings(os.environ):
        del os.environ[name]
    home = config.stash[HOME] = Home(Path(tempfile.mkdtemp(prefix="cytoplatform-test-")).resolve())
    config.add_cleanup(lambda: shutil.rmtree(home.path))
    os.environ.update(home.environment())

    import django

    django.setup()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("FAIL_ON_SKIP") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("CYTOPLATFORM_REFERENCE_DATA")
    if not folder:
        pytest.skip("CYTOPLATFORM_REFERENCE_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def home(pytestconfig):
    return pytestconfig.stash[HOME]


@pytest.fixture(scope="session")
def services(home):
    with Services(home) as services:
        services.require()
        yield services


@pytest.fixture(scope="session")
def django_db_setup(services, django_db_blocker):
    from django.db import connection

    with django_db_blocker.unblock(), connection.cursor() as cursor:
        cursor.execute("ALTER SYSTEM SET fsync = off")
        cursor.execute("SELECT pg_reload_conf()")


@pytest.fixture
def worker(transactional_db, services):
    """Real Celery workers on both queues. They start once, and serve the rest of the run."""
    from apps.files.services import no_deletions

    services.require("workers")
    yield
    with no_deletions():  # waits for a sweep that follows a job's end, which would deadlock with emptying the tables
        pass


@pytest.fixture(scope="module")
def browser():
    """Playwright's handle on the system's Chromium. It ends with the module, and so does what it needs of Django."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright keeps an event loop in this thread
        yield playwright.chromium.launch(executable_path=chromium)
