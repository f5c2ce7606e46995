"""Several users import, edit, queue, delete, withdraw and back up at once, while workers die and commits fail.

The data is simulated. ROUNDS=500 makes a long run, and SEED another one.
"""

import csv
import hashlib
import io
import json
import os
import random
import signal
import subprocess
import tarfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import psycopg
import pytest
import requests

from benchmarks.harness.installation import Client, Installation, until
from cytocore.flow.fcs_writer import write_fcs
from tests.ops.s3 import BUCKET, s3_settings, start_servers, wait_until_writable

ROUNDS, SEED = int(os.environ.get("ROUNDS", 3)), int(os.environ.get("SEED", 0))
ROUNDS_OF_A_STUDY = 5
PATIENTS = 8
USERS = 3
GENES = ["CD33", "CD34", "CD38", "CD4", "CD7", "CD14", "CD19", "CD22", "CD36", "CD44", "CD52", "CD58"]
FAILING_COMMITS = """
    CREATE TABLE chaos.switch (failing boolean);
    INSERT INTO chaos.switch VALUES (false);
    CREATE FUNCTION chaos.fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF (SELECT failing FROM chaos.switch) AND current_database() = 'postgres' AND txid_current() % 9 = 0 THEN
            RAISE 'This commit was made to fail.';
        END IF;
        RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON audit_entry INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.action <> 'read') EXECUTE FUNCTION chaos.fail();
"""


class Person:
    """Their id and their number appear in nobody else's data, so a search finds whatever is left of them."""

    def __init__(self, chance, label):
        self.code, self.label = f"ZQ{chance.getrandbits(48):015d}", label
        self.number = float(f"3.{chance.randrange(10**4, 10**5)}7")
        events = np.random.default_rng(chance.getrandbits(32)).uniform(10, 900, (60, 3)).astype("f4")
        events[0] = self.number
        keywords = {}
        for place, name in enumerate(["FSC-A", "SSC-A", "CD45"], 1):
            keywords |= {f"$P{place}N": name, f"$P{place}R": "1024", f"$P{place}E": "0,0"}
        write_fcs(file := io.BytesIO(), events, keywords)
        self.fcs = file.getvalue()
        self.others = [round(chance.uniform(1, 4), 2) for _ in GENES]

    @property
    def traces(self):
        """Their id, a piece of their file, and their number as tables, matrices and caches hold it."""
        return [
            self.code.encode(),
            self.fcs[-700:-650],
            np.float64(self.number).tobytes(),
            np.float32(self.number).tobytes(),
        ]


class Study:
    def __init__(self, chance, name):
        self.name = name
        self.people = [Person(chance, ["AML", "normal"][number % 2]) for number in range(PATIENTS)]
        self.withdrawn, self.disturbed = set(), set()  # disturbed: someone tried to delete or withdraw them

    def files(self, kind):
        sheet = "patient,label\n" + "\n".join(f"{each.code},{each.label}" for each in self.people)
        if kind == "import_flow":
            with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
                for each in self.people:
                    writer.writestr(zipfile.ZipInfo(f"{each.code}.fcs"), each.fcs)
            return {"data": ("files.zip", archive.getvalue()), "sheet": ("sheet.csv", sheet)}
        columns = [[each.code, each.number, *each.others[1:]] for each in self.people]
        rows = [["patient", *GENES], *columns]
        if kind == "import_expression":
            rows = [["gene", *(each.code for each in self.people)], *list(zip(*rows, strict=True))[1:]]
        text = "\n".join(",".join(map(str, row)) for row in rows)
        return {"data": (f"{kind} {self.name}.csv", text), "sheet": ("sheet.csv", sheet)}


IMPORTS = {"import_flow": {"preset": "none"}, "import_features": {}, "import_expression": {"scale": "log10"}}


class Lab(Installation):
    s3 = None

    def open(self):
        self.execute("CREATE SCHEMA chaos;" + FAILING_COMMITS)
        self.start("scheduler")
        self.workers = [
            self.start("worker", "--processes=2", program=self.worker_program, **self.host(name)) for name in "ab"
        ]
        address = self.serve("--processes=1", **self.host("a"))
        self.users = [Client(address, token) for token in self.tokens(USERS)]
        self.backups = []

    def host(self, name):
        return {"CYTOPLATFORM_CACHE": str(self.folder / f"cache-{name}"), "GATE": str(self.folder)}

    def execute(self, statements):
        with psycopg.connect(self.environment["DATABASE_URL"], autocommit=True) as connection:
            connection.execute(statements)

    def find(self, table, person):
        return next(iter(self.sql(f"SELECT id FROM cohorts_{table} WHERE code = %s", person.code)), [0])[0]

    def cohort_of(self, study):
        return self.sql("SELECT id FROM cohorts_cohort WHERE name = %s", study.name)[0][0]

    def import_data(self, user, study, kind):
        body = {"project": 1, "kind": kind, "cohort_name": study.name, "options": IMPORTS[kind] | {"conflicts": "keep"}}
        draft = user.api("POST", "imports/", json=body)["id"]
        user.api("POST", f"imports/{draft}/files/", files=study.files(kind))
        return user.api("POST", f"imports/{draft}/commit/")["job"]

    def edit(self, user, study, person):
        body = {"annotations": {"note": f"seen {person.code} at {time.monotonic_ns()}"}}
        user.api("PATCH", f"samples/{self.find('sample', person)}/", json=body)

    def queue(self, user, study, person):
        user.queue("extract_features", self.cohort_of(study), dataset="flow")
        user.queue("compare_groups", self.cohort_of(study), dataset=f"import_features {study.name}", groups="label")

    def delete(self, user, study, person):
        study.disturbed.add(person)
        user.delete(f"{user.site}/api/v1/samples/{self.find('sample', person)}/")

    def withdraw(self, user, study, person):
        study.disturbed.add(person)
        user.api("POST", f"patients/{self.find('patient', person)}/withdraw/", json={"confirm": person.code})
        study.withdrawn.add(person)

    def back_up(self, user, study, person):
        path, gone = self.folder / f"backup-{time.monotonic_ns()}.tar", set(study.withdrawn)
        self.run("backup", path)
        self.backups.append((path, gone))

    def kill_a_worker(self, user, study, person):
        for worker in self.workers:
            children = subprocess.run(["pgrep", "-P", str(worker.pid)], capture_output=True).stdout.split()
            if children and person.label == "AML":
                with suppress(ProcessLookupError):
                    os.kill(int(children[0]), signal.SIGKILL)

    def play_round(self, chance, study, with_backup):
        def play(user, steps):
            for pause, step, argument in steps:
                time.sleep(pause)
                with suppress(requests.HTTPError):  # a refusal or a failed commit, which must change nothing
                    step(user, study, argument)

        steps = [self.edit, self.edit, self.queue, self.queue, self.delete, self.kill_a_worker]
        target = chance.choice([each for each in study.people if each not in study.withdrawn])
        # Half of the steps meet at the patient who withdraws.
        plan = [(chance.choice(steps), chance.choice([target, chance.choice(study.people)])) for _ in range(6)]
        plan += [(self.withdraw, target), (self.import_data, chance.choice(list(IMPORTS)))]
        chance.shuffle(plan)
        timed = [(chance.uniform(0, 0.05), *step) for step in plan]
        self.execute("UPDATE chaos.switch SET failing = true")
        with ThreadPoolExecutor(USERS + 1) as pool:
            backup = pool.submit(self.back_up, None, study, None) if with_backup else None
            if backup:
                until(lambda: list(self.folder.glob("backup-*.unfinished-*")) or backup.done())
            list(pool.map(play, self.users, [timed[start::USERS] for start in range(USERS)]))
            assert not backup or backup.result() is None
        self.execute("UPDATE chaos.switch SET failing = false")
        until(lambda: not self.sql("SELECT 1 FROM jobs_job WHERE finished IS NULL"))
        for (draft,) in self.sql("SELECT id FROM imports_import WHERE committed IS NULL"):
            self.users[0].delete(f"{self.users[0].site}/api/v1/imports/{draft}/").raise_for_status()
        self.wait_for_the_sweeper()

    def wait_for_the_sweeper(self):
        until(
            lambda: not self.sql("SELECT 1 FROM files_pendingwrite UNION SELECT 1 FROM files_storedfile WHERE unwanted")
        )

    def stored(self):
        """Every file in storage, by its key."""
        if self.s3:
            keys = [each["Key"] for each in self.s3.list_objects_v2(Bucket=BUCKET).get("Contents", [])]
            return {key: self.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}
        root = self.home.path / "files"
        return {str(path.relative_to(root)): path.read_bytes() for path in root.glob("1/*/*")}

    def places_of(self, people):
        traces = [trace for person in people for trace in person.traces]
        contents = dict(self.stored())
        scratch = self.home.path.glob("files/.partial/*/*")
        for path in [
            *scratch,
            *self.folder.glob("cache-*/**/*"),
            *self.folder.glob("*.log"),
            *self.home.logs.glob("*"),
        ]:
            with suppress(OSError):
                contents[str(path)] = path.read_bytes()
        places = [name for name, content in contents.items() if any(trace in content for trace in traces)]
        texts = [text for person in people for text in (person.code, f"{person.number}[^0-9]", person.traces[2].hex())]
        for (table,) in self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            if self.sql(f"SELECT 1 FROM {table} row WHERE row::text ~ %s LIMIT 1", "|".join(texts).replace(".", "[.]")):
                places.append(table)
        return places

    def check_files(self):
        named = {f"1/{sha256[:2]}/{sha256}" for (sha256,) in self.sql("SELECT sha256 FROM files_storedfile")}
        stored = self.stored()
        assert set(stored) == named
        assert all(key.endswith(hashlib.sha256(content).hexdigest()) for key, content in stored.items())

    def check_others(self, study):
        user, cohort = self.users[0], self.cohort_of(study)
        table = user.api("GET", f"feature-tables/?cohort={cohort}")["results"][0]["id"]
        rows = {row["sample"]: row for row in self.download(f"feature-tables/{table}/export/csv/")}
        [(matrix,)] = self.sql(
            "SELECT file.sha256 FROM expression_matrix matrix JOIN files_storedfile file ON file.id = matrix.file_id "
            "WHERE matrix.name = %s AND matrix.current",
            f"import_expression {study.name}",
        )
        values = self.stored()[f"1/{matrix[:2]}/{matrix}"]
        for person in set(study.people) - study.disturbed:
            assert (rows[person.code]["label"], float(rows[person.code][GENES[0]])) == (person.label, person.number)
            assert any(trace in values for trace in person.traces[2:])
            assert self.sql(
                "SELECT file.sha256 FROM flow_tube tube JOIN files_storedfile file ON file.id = tube.file_id "
                "WHERE tube.sample_id = %s",
                self.find("sample", person),
            ) == [(hashlib.sha256(person.fcs).hexdigest(),)]

    def download(self, path):
        response = self.users[0].get(f"{self.users[0].site}/api/v1/{path}")
        return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))

    def check_backup(self, path, gone):
        with tarfile.open(path) as archive:
            assert json.load(archive.extractfile("manifest.json"))["damaged"] == []
        assert not any(trace in path.read_bytes() for person in gone for trace in person.traces[:3])
        self.execute("CREATE DATABASE restored")
        elsewhere = {
            "DATABASE_URL": self.environment["DATABASE_URL"].replace("/postgres?", "/restored?"),
            "CYTOPLATFORM_HOME": str(self.folder / f"home of {path.stem}"),
            "CYTOPLATFORM_S3_BUCKET": "",
        }
        self.run("restore", path, **elsewhere)
        with psycopg.connect(elsewhere["DATABASE_URL"]) as restored:
            named = restored.execute("SELECT sha256 FROM files_storedfile WHERE NOT unwanted").fetchall()
        files = self.folder / f"home of {path.stem}" / "files"
        assert named and all((files / "1" / sha256[:2] / sha256).exists() for (sha256,) in named)
        self.execute("DROP DATABASE restored WITH (FORCE)")
        path.unlink()


@pytest.fixture(params=["folder", "s3"])
def lab(request, tmp_path, free_ports, held_worker):
    settings = {"CYTOPLATFORM_EMBEDDED_WORKERS": "false", "CYTOPLATFORM_LEASE_SECONDS": "3"}
    ports = free_ports(8)
    with Lab(tmp_path, **settings, **(s3_settings(ports) if request.param == "s3" else {})) as lab:
        lab.worker_program = held_worker
        if request.param == "s3":
            lab.s3 = start_servers(lab, ports)
        else:
            lab.hold_servers()
        lab.open()
        if lab.s3:
            wait_until_writable(lab.s3)
        yield lab


def test_nothing_is_lost_and_the_withdrawn_are_gone(lab):
    chance, withdrawals = random.Random(SEED), 0
    for number in range(ROUNDS):
        if number % ROUNDS_OF_A_STUDY == 0:
            study = Study(chance, f"study {number}")
            for kind in IMPORTS:
                lab.users[0].result(lab.import_data(lab.users[0], study, kind))
            lab.wait_for_the_sweeper()
            assert len(lab.places_of(study.people[:1])) >= 5, "The search must be able to find a patient."
        before = len(study.withdrawn)
        lab.play_round(chance, study, with_backup=number % 20 == 1)
        withdrawals += len(study.withdrawn) - before

        lab.check_files()
        lab.check_others(study)
        if study.withdrawn:
            with suppress(TimeoutError):  # the other host hears of a withdrawal within a second
                until(partial(_is_nowhere, lab, study.withdrawn), 10)
            assert lab.places_of(study.withdrawn) == [], f"round {number}"
        while lab.backups:
            lab.check_backup(*lab.backups.pop())
        print(f"round {number + 1}: {withdrawals} withdrawals so far")
    assert withdrawals


def _is_nowhere(lab, people):
    return not lab.places_of(people)
