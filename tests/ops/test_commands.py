"""The command line as a user meets it: installed from a wheel, started, interrupted and crashed."""

import os
import re
import signal
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.harness.installation import CHECKOUT, Client, Installation, until

NUMERICAL_STACK = {"matplotlib", "numba", "numpy", "pandas", "pyarrow", "scipy", "sklearn"}


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path) as site:
        yield site


def descendants(pid):
    table = subprocess.check_output(["ps", "-e", "-o", "pid=,ppid="], text=True)
    parents = dict(map(int, row.split()) for row in table.splitlines())
    found = {pid}
    while children := {child for child, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def running(pids):
    states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(map(str, pids))], capture_output=True, text=True)
    return [state for state in states.stdout.split() if not state.startswith("Z")]


def test_the_lock_files_satisfy_pyproject():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    locks = {"requirements.txt": project["project"]["dependencies"]}
    locks["requirements-dev.txt"] = project["dependency-groups"]["dev"]
    for lock, wanted in locks.items():
        pinned = dict(re.findall(r"^([\w.-]+)==(\S+)", (CHECKOUT / lock).read_text(), re.MULTILINE))
        for requirement in map(Requirement, wanted):
            version = pinned.get(canonicalize_name(requirement.name))
            assert version and version in requirement.specifier, f"{lock} lacks {requirement}: run .ci/lock"


def test_cytocore_has_a_wheel_of_its_own_that_asks_for_what_it_imports_and_no_server(site):
    build = ["env", "-C", CHECKOUT / "cytocore", sys.executable, "-m", "hatchling"]
    site.run("build", "--target=wheel", f"--directory={site.folder}", program=build)
    [wheel] = site.folder.glob("cytocore-*.whl")
    sources = {str(path.relative_to(CHECKOUT)) for path in (CHECKOUT / "cytocore").rglob("*.py")}
    assert sources <= set(zipfile.ZipFile(wheel).namelist())

    own, platform = (
        set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])
        for folder in (CHECKOUT / "cytocore", CHECKOUT)
    )
    assert own < platform
    graph = grimp.build_graph("cytocore", include_external_packages=True, cache_dir=None)
    libraries = {name for name in graph.modules if name.partition(".")[0] not in {"cytocore", *sys.stdlib_module_names}}
    providers = packages_distributions()
    imported = {canonicalize_name(providers[name][0]) for name in libraries} - {"cycler"}  # it comes with matplotlib
    assert imported == {canonicalize_name(Requirement(line).name) for line in own}


def test_help_lists_the_commands_without_the_numerical_stack_or_a_server(site):
    shown = site.attempt("--help", PYTHONPROFILEIMPORTTIME="1")
    assert {"demo", "import_flow", "run_job", "serve", "test"} <= set(shown.stdout.split())
    assert "django.db" in (imported := set(shown.stderr.split()))
    assert not imported & NUMERICAL_STACK
    assert not site.home.database.exists()


def test_a_mistake_gets_one_message_and_no_traceback(site):
    misspelled = site.attempt("serv")
    assert (misspelled.returncode, misspelled.stderr.count("\n")) == (1, 1)
    assert "Did you mean serve?" in misspelled.stderr

    nowhere = f"postgres:///name?host={site.folder}"
    unreachable = site.attempt("verify_files", DATABASE_URL=nowhere, REDIS_URL=f"redis+socket://{site.folder}/none")
    assert (unreachable.returncode, unreachable.stderr.count("\n")) == (1, 1)
    assert "DATABASE_URL" in unreachable.stderr


def test_accented_output_is_escaped_in_an_ascii_locale(site):
    printed = site.run("simulate_expression", "données", "--samples=10", PYTHONIOENCODING="ascii")
    assert "donn\\xe9es" in printed


def test_a_wheel_is_complete_and_its_servers_stop_when_their_only_command_is_killed(site):
    site.run(
        "build",
        "--target=wheel",
        f"--directory={site.folder}",
        program=["env", "-C", CHECKOUT, sys.executable, "-m", "hatchling"],
    )
    [wheel] = site.folder.glob("*.whl")
    site.run(
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-cache",
        "--target=installed",
        wheel,
        program=[sys.executable, "-m", "uv"],
    )
    installed = site.folder / "installed"
    sources = {
        path.relative_to(CHECKOUT)
        for package in ("apps", "cytocore", "cytoplatform", "tasks")
        for path in (CHECKOUT / package).rglob("*.*")
        if "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    assert [path for path in sources if not (installed / path).exists()] == []
    assert (installed / "cytoplatform/docs/api.md").exists()

    command = site.start("scheduler", program=[installed / "bin" / "cytoplatform"], PYTHONPATH=str(installed))
    until(lambda: (site.home.server_sockets / ".s.PGSQL.5432").exists())
    started = descendants(command.pid)
    os.kill(command.pid, signal.SIGKILL)
    until(lambda: not running(started))
    assert Path(site.home.database, "PG_VERSION").exists()
    assert not Path(site.home.database, "postmaster.pid").exists()


def test_the_demo_is_analysed_and_served_survives_a_crash_and_stops_at_ctrl_c(site):
    demo = site.start("demo", "--port=0", "--processes=1")
    password = demo.says(r"Password: (\w+)\n")
    assert re.search(r"AUC (0\.[89]|1\.0)", demo.log.read_text())
    jobs = site.sql("SELECT id, kind, status FROM jobs_job")
    assert {(kind, status) for _, kind, status in jobs} >= {("cross_validate", "succeeded"), ("bayes_abc", "succeeded")}

    crashed = descendants(demo.pid)
    subprocess.run(["kill", "-KILL", *map(str, crashed)], capture_output=True)
    until(lambda: not running(crashed))

    demo = site.start("demo", "--port=0", "--processes=1")
    assert demo.says(r"Password: (\w+)\n") == password
    assert sorted(site.sql("SELECT id, kind, status FROM jobs_job")) == sorted(jobs)
    with Client(demo.says(r"is at (\S+)/"), "") as browser:
        browser.get(login := f"{browser.site}/admin/login/")
        form = {"username": "admin", "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        assert "Simulated AML study" in browser.post(login, form).text

    started = descendants(demo.pid)
    assert len(started) > 6
    demo.signal_all(signal.SIGINT)
    assert demo.wait(60) == 0
    until(lambda: not running(started))
    assert "Traceback" not in demo.log.read_text()
    assert not site.home.runtime.exists()
