"""One case from its files to its PDF, beside FlowKit loading and transforming them and matplotlib drawing the plots."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness.installation import Client, Installation
from benchmarks.harness.peers import run_python
from benchmarks.harness.timing import Comparison, timed
from cytocore.flow.files import read_events
from cytocore.flow.simulation import write_study

CASES = 4
PEER = """
import io, flowkit, matplotlib
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
def report(paths):
    tubes = []
    for path in paths:
        sample = flowkit.Sample(str(path))
        sample.apply_transform(flowkit.transforms.LogicleTransform(10000, 0.5, 4.5, 0))
        tubes.append(sample.get_events("xform"))
    figure = Figure(figsize=(8.27, 5.5), layout="constrained")
    for axes, events, (x, y) in zip(figure.subplots(2, 3).flat, tubes, [(4, 1), *[(2, 3), (5, 6)] * 3]):
        shown = events[:: max(len(events) // 10000, 1)]
        for cells, colour in zip(np.array_split(shown, 2), ["grey", "orange"]):
            axes.plot(cells[:, x], cells[:, y], ".", markersize=1, color=colour, rasterized=True)
        counts, across, up = np.histogram2d(events[:20000, x], events[:20000, y], 105)
        axes.contour(across[1:], up[1:], gaussian_filter(counts, 2).T, 2)
        axes.set(xlabel=f"channel {x}", ylabel=f"channel {y}")
    figure.savefig(io.BytesIO(), format="pdf", dpi=220)
    return sum(map(len, tubes))
runs = [timed(lambda: report(paths)) for paths in cases]
answer(seconds=min(seconds for seconds, _ in runs), events=runs[-1][1])
"""


def run(quick: bool) -> Iterator[Comparison]:
    with TemporaryDirectory() as folder, Installation(Path(folder)) as lab:
        study = Path(folder, "study")
        write_study(study, 24, 2_000 if quick else 30_000)
        client = Client(lab.serve(), *lab.tokens())
        lab.run("import_flow", study, "--cohort=study", "--preset=dream6")
        model = client.result(client.queue("train", 1, label="label", method="mean_lasso"))["model"]
        client.api("PATCH", f"models/{model}/", json={"status": "approved"})
        for seed, events in enumerate([2_000] if quick else [30_000, 300_000], 1):
            new = Path(folder, f"new{seed}")
            cases = [sorted(new.glob(f"{each.name}_*")) for each in write_study(new, CASES, events, seed)]
            runs = [timed(lambda paths=paths: report(client, model, paths)) for paths in cases]
            peer = run_python(PEER, cases=np.array(cases, dtype=str))
            ours, pdf = min(seconds for seconds, _ in runs), runs[-1][1]
            read = sum(len(read_events(path).values) for path in cases[-1])
            plots = pdf.count(b"/Subtype /Image")
            yield Comparison(
                f"One simulated case of 8 files of {events:,} events: upload, import, call and PDF, through the API",
                "FlowKit and matplotlib, which store and call nothing",
                ours,
                float(peer["seconds"]),
                2,
                plots == 6 and read == peer["events"],
                f"{plots} plots of {read:,} events",
            )


def report(client: Client, model: int, paths: list[Path]) -> bytes:
    files = [("files", (path.name, path.read_bytes())) for path in paths]
    arrived = client.api("POST", "cases/drop/", data={"cohort": paths[0].parent.name, "model": model}, files=files)
    client.api("GET", f"cases/{arrived[0]['case']}/?wait=60")
    response = client.get(f"{client.site}/api/v1/cases/{arrived[0]['case']}/pdf/", timeout=120)
    response.raise_for_status()
    return response.content
