import json
from pathlib import Path

import msgspec
import pytest

from apps.jobs.kinds import KINDS, report_of
from apps.jobs.models import Job


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("kind", ["cross_validate", "train", "reduce_panel"])
def test_a_result_of_the_first_release_opens_whole(lab, kind):
    """Release 0.1.0 wrote these, of nine simulated patients."""
    stored = json.loads((Path(__file__).parent / "version_1" / f"{kind}.json").read_text())
    lab.import_rows("aml", lab.simulated_rows(9))
    method = {"methods": ["mean_lda"]} if kind == "cross_validate" else {"method": "mean_lda"}
    job = Job.objects.get(pk=lab.job(kind, "aml", repeats=1, **method)["id"])
    job.result = stored
    assert holds(json.loads(msgspec.json.encode(KINDS[kind].result(job))), stored)
    tables = [block.content("csv") for name, block in report_of(job).files.items() if name.endswith(".csv")]
    assert any(b"S8" in table for table in tables)
