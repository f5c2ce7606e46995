"""Files are copied slowly into a watched folder while the worker and the watcher are killed."""

import shutil

from benchmarks.harness.installation import Client, Installation, until
from cytocore.flow.simulation import write_study

LAPSE = "UPDATE jobs_part SET renewed = now() - interval '1 hour' RETURNING 1"


def two_tubes(folder, patients, seed):
    write_study(folder, patients, 400, seed)
    for path in folder.glob("*_T[123578].fcs"):
        path.unlink()
    return sorted(folder.glob("*.fcs"))


def test_each_patient_becomes_one_case_and_one_signed_report(tmp_path, held_worker):
    two_tubes(tmp_path / "study", 16, seed=0)
    files = two_tubes(tmp_path / "new", 3, seed=1)
    inbox, gate = tmp_path / "inbox", tmp_path / "gate"
    inbox.mkdir()
    (gate / "held").mkdir(parents=True)
    with Installation(tmp_path, CYTOPLATFORM_EMBEDDED_WORKERS="false") as lab:
        lab.hold_servers()
        lab.start("scheduler", CYTOPLATFORM_LEASE_SECONDS="1")
        worker = lab.start("worker", "--processes=1", program=held_worker, GATE=str(gate))
        client = Client(lab.serve("--processes=1"), *lab.tokens())
        lab.run("import_flow", tmp_path / "study", "--cohort=study", "--preset=dream6")
        model = client.result(client.queue("train", 1, label="label", method="mean_lda", folds=2, repeats=1))["model"]
        client.api("PATCH", f"models/{model}/", json={"status": "approved"})

        watch = ["watch", inbox, "--cohort=cases", f"--model={model}"]
        watcher = lab.start(*watch)
        (gate / "in commit").touch()
        for path in files[:3]:
            shutil.copy(path, inbox)
        (inbox / files[3].name).write_bytes(files[3].read_bytes()[:2000])
        until(lambda: any((gate / "held").iterdir()))
        worker.stop()
        watcher.stop()
        (gate / "in commit").unlink()
        for path in files[3:]:
            shutil.copy(path, inbox)
        assert lab.sql(LAPSE)
        lab.start("worker", "--processes=1", program=held_worker, GATE=str(gate))
        lab.run(*watch, "--once")

        cases = client.api("GET", "cases/")["results"]
        assert sorted(case["code"] for case in cases) == ["SIM0001", "SIM0002", "SIM0003"]
        assert client.api("GET", "predictions/")["count"] == 3
        assert not any(file["problem"] for file in client.api("GET", "case-files/")["results"])
        for case in cases:
            client.api("POST", f"cases/{case['id']}/sign/", json={"conclusion": "inconclusive", "comment": "Seen."})
            assert client.get(f"{client.site}/api/v1/cases/{case['id']}/pdf/").content.startswith(b"%PDF")
