"""The shape of the code, beyond what import-linter's layers say."""

import graphlib
import re
from pathlib import Path

import grimp


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checking, count too."""
    graph = grimp.build_graph("apps", "cytocore", "cytoplatform", "tasks", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 300


def test_every_kind_of_job_declares_its_result():
    from apps.jobs.kinds import KINDS
    from apps.jobs.results import Result

    assert [name for name, kind in KINDS.items() if not issubclass(kind.result_type, Result)] == []


def test_the_architectures_example_is_a_whole_analysis(project, member, api_as, admin_as, monkeypatch, tmp_path):
    from apps.cohorts.models import Cohort
    from apps.imports.services import import_paths
    from apps.jobs import kinds, runner
    from apps.jobs.models import Part
    from benchmarks.harness.installation import simulated_table

    def work():
        while part := Part.objects.filter(status="queued").first():
            runner.run_next(part.queue)

    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], module := {"__name__": __name__})
    monkeypatch.setitem(kinds.KINDS, "highest_values", module["HighestValues"]())
    user, table = member(), tmp_path / "table.csv"
    table.write_text(simulated_table(10, 3))
    import_paths(user=user, project=project, kind="import_features", cohort="simulated", paths=[table])
    work()

    api, body = api_as(user), {"kind": "highest_values", "cohort": Cohort.objects.get().pk, "params": {"count": 2}}
    job = api.post("/api/v1/jobs/", body).json()["id"]
    work()
    result = api.get(f"/api/v1/jobs/{job}/result/").json()
    assert len(result["samples"]) == 10 and len(result["samples"][0]["features"]) == 2
    assert "Highest values" in admin_as(user).get(f"/admin/jobs/job/{job}/change/").text
    assert api.get(f"/api/v1/jobs/{job}/files/highest.csv/").text.count("\n") == 11
    assert "result.HighestResult" in api.get("/api/v1/schema/").text
