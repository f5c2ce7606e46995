from http.client import HTTPConnection
from urllib.parse import urlsplit

import msgspec

from benchmarks.harness.installation import Client, Installation


def test_more_long_polls_than_the_pool_has_connections_hold_up_no_other_request(tmp_path, table):
    with Installation(tmp_path, CYTOPLATFORM_EMBEDDED_WORKERS="false") as site:  # so the job stays queued
        site.hold_servers()
        address = site.serve("--processes=1")
        client = Client(address, *site.tokens())
        draft = client.api("POST", "imports/", json={"project": 1, "kind": "import_features", "cohort_name": "study"})
        client.api("POST", f"imports/{draft['id']}/files/", files={"data": ("table.csv", table.read_bytes())})
        job = client.api("POST", f"imports/{draft['id']}/preview/")["job"]

        polls = [HTTPConnection(urlsplit(address).netloc, timeout=90) for _ in range(70)]
        for poll in polls:
            poll.request("GET", f"/api/v1/jobs/{job}/?wait=60", headers=client.headers)
        assert client.get(f"{address}/healthz").ok
        client.api("POST", f"jobs/{job}/cancel/")
        # Had the others stood in line behind them, the polls would have run out while the job was still queued.
        assert {msgspec.json.decode(poll.getresponse().read())["status"] for poll in polls} == {"cancelled"}
        for poll in polls:
            poll.close()
