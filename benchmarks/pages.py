"""Every list and detail page and endpoint, at about 100 tubes and again at 100,000."""

import gc
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import django
from django.core.cache import cache
from django.db import connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from benchmarks.harness.installation import Installation
from benchmarks.harness.timing import Comparison, timed
from cytoplatform.embedded.client import Services

if TYPE_CHECKING:
    from apps.jobs.models import Job

PATIENTS, TUBES_EACH = 13, 8
ALLOWED = 2  # times as long
ROUNDS = 3
FORM = "The form of a job"
FEW = "page_size=5"  # which both databases can fill, so that an API list is the same work in each

# Each copy of a simulated patient has the same rows in every table, and files of its own that no page opens.
GROW = """
    CREATE TEMP TABLE copies AS SELECT p.id AS original, 'copy ' || n || ' of ' || p.id AS code
        FROM generate_series(1, {copies}) n, cohorts_patient p ORDER BY n, p.id;
    INSERT INTO cohorts_patient (project_id, study_id, code, assumed)
        SELECT project_id, study_id, copies.code, assumed FROM copies JOIN cohorts_patient ON id = original;
    ANALYZE;
    CREATE TEMP TABLE pairs AS SELECT s.id AS original, p.id AS patient_id, p.code
        FROM copies JOIN cohorts_patient p USING (code) JOIN cohorts_sample s ON s.patient_id = original;
    INSERT INTO cohorts_sample (project_id, study_id, patient_id, code)
        SELECT project_id, study_id, pairs.patient_id, pairs.code FROM pairs JOIN cohorts_sample ON id = original
        ORDER BY pairs.patient_id;
    ANALYZE;
    CREATE TEMP TABLE twins AS SELECT original, s.id AS copy FROM pairs JOIN cohorts_sample s USING (patient_id);
    INSERT INTO cohorts_cohort_samples (cohort_id, sample_id)
        SELECT cohort_id, copy FROM twins JOIN cohorts_cohort_samples ON sample_id = original;
    INSERT INTO cohorts_annotation (project_id, sample_id, name, kind, value)
        SELECT project_id, copy, name, kind, value FROM twins JOIN cohorts_annotation ON sample_id = original;
    ANALYZE;
    INSERT INTO diagnosis_prediction (sample_id, {prediction})
        SELECT copy, {prediction} FROM twins JOIN diagnosis_prediction ON sample_id = original;
    INSERT INTO diagnosis_trainingsample (project_id, model_id, sample_id, fingerprints, stamps)
        SELECT project_id, model_id, copy, fingerprints, stamps
        FROM twins JOIN diagnosis_trainingsample ON sample_id = original;
    INSERT INTO files_storedfile (project_id, sha256, size)
        SELECT project_id, md5(copy || '-' || t.id) || md5(t.id::text), 1
        FROM twins JOIN flow_tube t ON sample_id = original;
    ANALYZE;
    INSERT INTO flow_tube (sample_id, file_id, {columns})
        SELECT copy, f.id, {values} FROM twins JOIN flow_tube t ON sample_id = original
        JOIN files_storedfile f ON f.sha256 = md5(copy || '-' || t.id) || md5(t.id::text) ORDER BY copy, t.id;
"""
# Run a second time, each of these undoes itself.
EDITS = {
    "a label's edit": """
        UPDATE cohorts_annotation SET value = CASE value WHEN 'AML' THEN 'normal' ELSE 'AML' END
        WHERE id = (SELECT max(id) FROM cohorts_annotation WHERE name = 'label')
    """,
    "a tube's exclusion": """
        UPDATE flow_tube SET exclusion = CASE exclusion WHEN '' THEN 'clogged' ELSE '' END
        WHERE id = (SELECT max(id) FROM flow_tube)
    """,
    "a panel's edit": "UPDATE flow_channel SET is_state = NOT is_state WHERE id = (SELECT max(id) FROM flow_channel)",
}
COPIED_COLUMNS = """
    SELECT quote_ident(column_name) FROM information_schema.columns WHERE table_name = %s AND is_generated = 'NEVER'
    AND column_name NOT IN ('id', 'sample_id', 'file_id')
"""


@dataclass
class Visit:
    first: float = inf  # seconds, with nothing remembered from an earlier visit
    after_edit: dict[str, float] = field(default_factory=dict)  # by edit: after it or its undoing, whichever is slower
    seconds: float = inf
    queries: int = 0


def run(quick: bool) -> Iterator[Comparison]:
    copies = (10_000 if quick else 100_000) // (PATIENTS * TUBES_EACH)
    unlimited = {"CYTOPLATFORM_REQUESTS_PER_MINUTE": "1000000"}  # one user opens every page many times
    with TemporaryDirectory() as folder, Installation(Path(folder), **unlimited) as site:
        os.environ.update(site.environment)
        with Services(site.home, site.environment) as services:
            services.require("workers")
            django.setup()
            client = _fill(Path(folder))
            connection.close()
        site.hold_servers()  # without workers, since a database that is in use cannot be copied
        routes = dict(_routes())
        databases = connections["default"], _grown_copy(copies)
        gc.freeze()  # as the web server does
        visits = {name: _visit(client, url, databases) for name, url in routes.items()}
        connections.close_all()

    tubes = PATIENTS * TUBES_EACH
    size, peer = f"at {tubes * (copies + 1):,} tubes", f"Itself at {tubes} tubes"
    for group in ("Admin list", "Admin page", "API list", "API detail"):
        own = {name: pair for name, pair in visits.items() if name.startswith(group)}
        # A list that no longer fits on one page takes one more, for its count.
        grown = [name for name, (small, large) in own.items() if large.queries > small.queries + 1]
        check = f"more queries: {', '.join(grown)}" if grown else f"none of the {len(own)} makes over one query more"
        worst, (small, large) = max(own.items(), key=lambda item: item[1][1].seconds / item[1][0].seconds)
        work = f"{worst}, the worst of {len(own)}, {size}"
        yield Comparison(work, peer, large.seconds, small.seconds, 1 / ALLOWED, not grown, check)
    small, large = visits.pop(FORM)
    yield Comparison(f"{FORM}, {size}", peer, large.seconds, small.seconds, 1 / 2, True, "answers 200")
    worst, (small, large) = max(visits.items(), key=lambda item: item[1][1].first)
    work = f"{worst}, the slowest visit with an empty cache, {size}"
    yield Comparison(work, peer, large.first, small.first, None, True, "answers 200")
    for edit in EDITS:
        seconds = {name: (large.after_edit[edit], small.after_edit[edit]) for name, (small, large) in visits.items()}
        worst = max(seconds, key=lambda name: seconds[name][0] / seconds[name][1])
        work = f"{worst}, the worst first visit after {edit} or its undoing, {size}"
        yield Comparison(work, peer, *seconds[worst], 1 / ALLOWED, True, "answers 200")


def _fill(folder: Path) -> Client:
    """A simulated cohort, with a row behind every page that a flow study has. Gives its owner's browser."""
    from apps.analyses.services import queue_analysis
    from apps.cohorts.models import Cohort
    from apps.diagnosis.models import TrainedModel
    from apps.imports.services import import_paths
    from apps.projects.models import Project
    from apps.projects.services import ensure_default_owner
    from cytocore.flow.simulation import write_study

    user, study, table = ensure_default_owner(), folder / "study", folder / "table.csv"
    people = write_study(study, PATIENTS, events=500, seed=1)
    table.write_text("patient,CD3\n" + "".join(f"SIM{each.number:04},0.{each.number}\n" for each in people))
    start_import = partial(import_paths, user=user, project=Project.objects.get(), cohort="simulated")
    _finish(start_import(kind="import_flow", paths=[study], options={"preset": "dream6"}))
    _finish(start_import(kind="import_features", paths=[table]))
    start_analysis = partial(queue_analysis, user=user, cohort=Cohort.objects.get())
    training = {"label": "label", "dataset": "flow", "method": "mean_lasso", "repeats": 1}
    _finish(start_analysis(kind="train", params=training))
    _finish(start_analysis(kind="predict", params={"model": TrainedModel.objects.get().pk, "dataset": "flow"}))
    client = Client(headers={"host": "localhost"})
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client


def _finish(job: "Job") -> None:
    while job.is_active:  # `wait` would keep a connection open, and a database that is in use cannot be copied
        time.sleep(0.2)
        job.refresh_from_db()
    if job.status != "succeeded":
        raise RuntimeError(f"{job} is {job.status}: {job.error}")


def _routes() -> Iterator[tuple[str, str]]:
    """From the admin's registry and the API's routes, so that a new page cannot escape."""
    from django.contrib import admin

    from apps.cohorts.models import Cohort
    from apps.flow.models import Tube
    from cytoplatform.urls import APIS

    for model in admin.site._registry:
        route = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        yield f"Admin list of {model._meta.verbose_name_plural}", reverse(f"{route}_changelist")
        if row := model._default_manager.first():
            yield f"Admin page of a {model._meta.verbose_name}", reverse(f"{route}_change", args=[row.pk])
    for prefix, viewset in (route for api in APIS for route in api.routes):
        if hasattr(viewset, "list"):
            yield f"API list of {prefix}", f"{reverse(f'api:{prefix}-list')}?{FEW}"
        rows = getattr(viewset, "queryset", None)
        if hasattr(viewset, "retrieve") and rows is not None and (row := rows.first()):
            yield f"API detail of {prefix}", reverse(f"api:{prefix}-detail", args=[row.pk])
    cohort = Cohort.objects.get().pk
    yield "Admin page of a tube's plots", reverse("admin:flow_tube_plot", args=[Tube.objects.earliest("pk").pk])
    yield "Admin page at home", reverse("admin:index")
    yield "Admin list of one class", f"{reverse('admin:cohorts_sample_changelist')}?cohort={cohort}&is:label=normal"
    yield "Admin list of samples found", f"{reverse('admin:cohorts_sample_changelist')}?q=SIM0001"
    yield "API list of one class", f"{reverse('api:samples-list')}?cohort={cohort}&where=label=normal&{FEW}"
    yield "API list of a cohort's tubes", f"{reverse('api:tubes-list')}?cohort={cohort}&{FEW}"
    yield "Admin list of a cohort's tubes", f"{reverse('admin:flow_tube_changelist')}?cohort={cohort}"
    yield "API list of a cohort's patients", f"{reverse('api:patients-list')}?cohort={cohort}&{FEW}"
    yield "API list of samples found", f"{reverse('api:samples-list')}?search=SIM0001&{FEW}"
    yield (
        FORM,
        reverse("admin:cohorts_cohort_analyse", args=[cohort, "cross_validate"]),
    )
    yield "API detail of a cohort's summary", reverse("api:cohorts-summary", args=[cohort])


def _visit(client: Client, url: str, databases: Sequence[BaseDatabaseWrapper]) -> list[Visit]:
    """One database after the other, since they share the cache. The best of some rounds leaves out busy moments."""

    def get() -> None:
        if (status := client.get(url).status_code) != 200:
            raise RuntimeError(f"{url} answers {status}")

    def seconds_after(statement: str) -> float:
        with connection.cursor() as cursor:
            cursor.execute(statement)
        return timed(get)[0]

    visits = []
    connections["default"] = databases[0]
    get()  # loads the page's code and templates
    for database in databases:
        connections["default"] = database
        cache.clear()
        visit = Visit(first=timed(get)[0])
        with CaptureQueriesContext(database) as queries:
            get()
        visit.queries = len(queries)
        visit.seconds = timed(get, ROUNDS)[0]
        for edit, statement in EDITS.items():
            seconds = [seconds_after(statement) for _ in range(2 * ROUNDS)]
            visit.after_edit[edit] = max(min(seconds[::2]), min(seconds[1::2]))
        visits.append(visit)
    return visits


def _grown_copy(copies: int) -> BaseDatabaseWrapper:
    small = connections["default"]
    with small.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
        cursor.execute(f"CREATE DATABASE large TEMPLATE {small.settings_dict['NAME']}")
    large = small.copy()
    large.settings_dict["NAME"] = "large"
    with large.cursor() as cursor:
        columns, prediction = (
            [name for (name,) in cursor.execute(COPIED_COLUMNS, [table]).fetchall()]
            for table in ("flow_tube", "diagnosis_prediction")
        )
        values = ", ".join(f"t.{name}" for name in columns)
        cursor.execute(
            GROW.format(copies=copies, columns=", ".join(columns), values=values, prediction=", ".join(prediction))
        )
        connections["default"] = large
        _grow_snapshots()
        connections["default"] = small
        cursor.execute("VACUUM ANALYZE")  # as autovacuum has by the time anybody looks
    return large


def _grow_snapshots() -> None:
    """As if the jobs had been queued on the grown cohort."""
    from apps.analyses.models import Snapshot
    from apps.analyses.snapshots import freeze_and_note
    from apps.cohorts.models import Cohort

    frozen = freeze_and_note(Cohort.objects.get())
    Snapshot.objects.update(
        content=frozen.content,
        digest=frozen.digest,
        size=len(frozen.members),
        sample_ids=[member.sample_id for member in frozen.members],
        patient_ids=[member.patient_id for member in frozen.members],
    )
