"""The compose file's own commands and settings, run without containers: loopback ports stand for service names."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
import requests

from benchmarks.harness.installation import CHECKOUT, Client, Installation, Process, until
from cytoplatform.embedded.programs import SERVERS, program_folder

SECRETS = {name: secrets.token_hex(32) for name in ("SECRET_KEY", "POSTGRES_PASSWORD", "REDIS_PASSWORD")}
METRICS_TOKEN, PASSWORD = secrets.token_hex(16), secrets.token_hex(16)


def read_compose(**values):
    command = [program_folder("docker-compose=5") / "docker-compose", "--env-file", os.devnull, "config"]
    environment = {"PATH": os.environ["PATH"], **values}
    return subprocess.run(
        [*command, "--format=json"], cwd=CHECKOUT / "docker", env=environment, capture_output=True, text=True
    )


def start_servers(site, services, postgres_port, redis_port):
    """What the two images do: a superuser and database of one name, and a password over TCP."""
    programs, postgres = program_folder(*SERVERS), services["postgres"]
    folder = Path(site.cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
    options = {"cwd": folder, "env": {"LC_ALL": "C", "PATH": str(programs), "PGDATA": "data"}}
    if os.geteuid() == 0:
        shutil.chown(folder, "nobody")
        options["user"] = "nobody"
    user, password = postgres["environment"]["POSTGRES_USER"], postgres["environment"]["POSTGRES_PASSWORD"]
    (folder / "password").write_text(password)
    initdb = ["initdb", "--no-sync", "--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "-U", user]
    subprocess.run(initdb, check=True, capture_output=True, **options)
    server = Process([*postgres["command"], "-h127.0.0.1", f"-p{postgres_port}", "-k."], folder / "log", **options)
    site.cleanup.callback(lambda: (server.terminate(), server.wait()))
    valkey = [*services["redis"]["command"], "--bind", "127.0.0.1", "--port", redis_port]
    site.started.append(Process(valkey, site.folder / "valkey.log", **options))
    server.says("ready to accept connections")
    login = {"host": "127.0.0.1", "port": postgres_port, "user": user, "password": password}
    with psycopg.connect(dbname="postgres", autocommit=True, **login) as connection:
        connection.execute(f"CREATE DATABASE {user}")


def start_proxy(site, proxy, upstream):
    """For `localhost`, Caddy is its own authority. Gives that authority's certificate."""
    local = "{\n admin off\n skip_install_trust\n default_bind 127.0.0.1\n auto_https disable_redirects\n}\n"
    (site.folder / "Caddyfile").write_text(local + Path(proxy["volumes"][0]["source"]).read_text())
    name, *arguments = [word.replace("/etc/caddy", str(site.folder)) for word in proxy["command"]]
    folders = dict.fromkeys(["XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(site.folder))
    environment = proxy["environment"] | folders | {"UPSTREAM": upstream}
    site.start(*arguments, program=[program_folder("caddy=2") / name], **environment).says("certificate obtained")
    return str(site.folder / "caddy/pki/authorities/local/root.crt")


@pytest.fixture(scope="module")
def site(tmp_path_factory, free_ports):
    postgres_port, redis_port, web_port, proxy_port = free_ports(4)
    services = json.loads(read_compose(DOMAIN=f"localhost:{proxy_port}", **SECRETS).stdout)["services"]
    applications = {name: each for name, each in services.items() if each["image"] == "cytoplatform"}
    assert all(each["environment"] == services["web"]["environment"] for each in applications.values())
    settings = {
        name: value.replace("postgres:5432", f"127.0.0.1:{postgres_port}").replace(
            "redis:6379", f"127.0.0.1:{redis_port}"
        )
        for name, value in services["web"]["environment"].items()
    }
    settings |= {"CYTOPLATFORM_HOST": "127.0.0.1", "CYTOPLATFORM_PORT": str(web_port)}

    with Installation(tmp_path_factory.mktemp("compose"), CYTOPLATFORM_METRICS_TOKEN=METRICS_TOKEN, **settings) as site:
        start_servers(site, services, postgres_port, redis_port)
        site.services, site.web = services, f"http://127.0.0.1:{web_port}"
        site.processes = {name: site.start(*each["command"][1:]) for name, each in applications.items()}
        authority = start_proxy(site, services["proxy"], f"127.0.0.1:{web_port}")
        site.client = Client(site.processes["web"].says(r"is at (\S+)/"), *site.tokens())
        site.client.verify = authority
        yield site


def test_compose_refuses_to_start_without_its_secrets():
    refused = read_compose(DOMAIN="localhost", **SECRETS | {"SECRET_KEY": ""})
    assert refused.returncode
    assert "SECRET_KEY" in refused.stderr


def test_only_the_proxy_is_published_and_the_image_is_not_roots(site):
    assert [name for name, service in site.services.items() if "ports" in service] == ["proxy"]
    assert re.findall(r"^USER (\w+)", (CHECKOUT / "docker/Dockerfile").read_text(), re.MULTILINE) == ["10001"]


def test_the_deployment_checks_and_the_health_check_pass(site):
    assert "no issues" in site.run("check", "--deploy", "--fail-level=WARNING")
    _, _, *arguments = site.services["web"]["healthcheck"]["test"]
    site.run(*arguments, program=[sys.executable], no_proxy="127.0.0.1")


def test_a_job_runs_through_the_tls_proxy(site, table):
    site.run("import_features", table, "--cohort=table")
    job = site.client.queue("cross_validate", 1, label="label", methods=["mean_lasso"], repeats=2, folds=3)
    assert site.client.result(job)["methods"]["mean_lasso"]["auc_roc"] > 0.8


def test_a_person_logs_in_over_tls_and_never_in_clear(site):
    site.run("createsuperuser", "--noinput", "--username=first", "--email=", DJANGO_SUPERUSER_PASSWORD=PASSWORD)
    with Client(site.client.site, "") as browser:
        browser.verify, browser.headers = site.client.verify, {"Origin": browser.site}
        browser.get(login := f"{browser.site}/admin/login/")
        form = {"username": "first", "password": PASSWORD, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        home = browser.post(login, form)
        assert (home.status_code, home.url) == (200, f"{browser.site}/admin/")
        assert "max-age" in home.headers["Strict-Transport-Security"]
        assert {cookie.name for cookie in browser.cookies if cookie.secure} == {"csrftoken", "sessionid"}
        in_clear = browser.get(f"{site.web}/admin/", headers={"Host": "localhost"}, allow_redirects=False)
        assert in_clear.headers["Location"].startswith("https://")


def test_metrics_add_up_over_the_web_processes_and_stay_behind_the_proxy(site):
    for _ in range(10):
        with Client(site.client.site, "wrong") as stranger, suppress(requests.HTTPError):
            stranger.api("GET", "projects/", verify=site.client.verify)
    with Client(site.web, "") as prometheus:
        prometheus.headers["Authorization"] = f"Bearer {METRICS_TOKEN}"
        assert 'status="401",view="api:projects-list"} 10.0' in prometheus.get(f"{site.web}/metrics").text
        assert prometheus.get(f"{site.client.site}/metrics", verify=site.client.verify).status_code == 404


def test_every_service_stops_cleanly_and_has_logged_json(site):
    site.client.api("GET", "jobs/?search=patient-17")
    until(lambda: "api:jobs-list" in site.processes["web"].log.read_text())
    site.started[-1].stop()  # the proxy, whose idle connections the web server would wait for
    site.client.close()
    for process in site.processes.values():
        process.terminate()
    assert [process.wait(60) for process in site.processes.values()] == [0] * len(site.processes)
    lines = [line for process in site.processes.values() for line in process.log.read_text().splitlines()]
    plain = {line for line in lines if line and not line.startswith("{")}
    assert plain == {f"Cytoplatform is at {site.client.site}/", "worker: Warm shutdown (MainProcess)"}
    assert not any("patient-17" in line for line in lines)
