"""Tests of 20,000 genes beside R's limma, in cytocore and as a job."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import peers
from benchmarks.harness.installation import Client, Installation
from benchmarks.harness.timing import Comparison, one_core, timed
from cytocore.arrays import FloatArray
from cytocore.comparison.groups import compare_groups

PRELUDE = """
suppressMessages(library(edgeR))
y <- t(values)
design <- model.matrix(~group)
table_of <- function(y) topTable(eBayes(lmFit(y, design)), 2, Inf, sort.by = "none", confint = TRUE)
"""
LIMMA = """
fit <- timed(function() table_of(y), 3)
answer(seconds = fit$seconds, p = fit$result$P.Value, version = unlist(packageVersion("limma")))
"""
VOOM = """
fit <- timed(function() {
  reads <- DGEList(y)
  table_of(voom(calcNormFactors(reads[filterByExpr(reads, group = group), ]), design))
}, 2)
answer(seconds = fit$seconds, p = fit$result$P.Value, version = unlist(packageVersion("limma")))
"""


def run(quick: bool) -> Iterator[Comparison]:
    # conda-forge has no limma, so this area takes the system's R. Each area has a process of its own.
    rscript = os.environ.get("CYTOPLATFORM_RSCRIPT") or shutil.which("Rscript")
    if not rscript:
        raise SystemExit("This needs R with limma and edgeR, such as Debian's package r-bioc-edger.")
    os.environ["CYTOPLATFORM_RSCRIPT"] = rscript
    genes = 5000 if quick else 20_000
    with one_core():
        for samples in (12,) if quick else (12, 200):
            counts = _counts(samples, genes)
            yield _beside_limma(np.log2(counts + 0.5), is_counts=False)
            yield _beside_limma(counts, is_counts=True)
    yield _as_a_job(_counts(12 if quick else 200, genes))


def _counts(samples: int, genes: int) -> FloatArray:
    """Negative binomial, at unequal depths. A twentieth of the genes are twice as high in every other sample."""
    random = np.random.default_rng(0)
    means = random.lognormal(5, 1.5, genes) * random.lognormal(0, 0.3, (samples, 1))
    means[1::2, : genes // 20] *= 2
    return random.poisson(means * random.gamma(8, 1 / 8, means.shape)).astype(float)


def _beside_limma(values: FloatArray, *, is_counts: bool) -> Comparison:
    group = np.arange(len(values)) % 2
    seconds, table = timed(lambda: compare_groups(values, group, 1, counts=is_counts).to_frame(), 3)
    work = f"Tests of {values.shape[1]:,} genes in {len(values)} simulated samples, "
    work += "of read counts" if is_counts else "of log values"
    return _row(work, seconds, table.p_value.dropna().to_numpy(), values, is_counts=is_counts)


def _as_a_job(counts: FloatArray) -> Comparison:
    samples, genes = [f"S{row}" for row in range(len(counts))], [f"SIM{row}" for row in range(counts.shape[1])]
    with TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        pd.DataFrame(counts.T.astype(int), genes, samples).to_csv(site.folder / "counts.csv", index_label="gene")
        labels = np.resize(["normal", "AML"], len(samples))
        pd.DataFrame({"sample": samples, "label": labels}).to_csv(site.folder / "sheet.csv", index=False)
        client = Client(site.serve("--processes=1"), *site.tokens())
        options = ["--sheet=sheet.csv", "--scale=counts", "--cohort=c", "--json"]
        cohort = json.loads(site.run("import_expression", "counts.csv", *options))["cohort"]
        seconds, result = timed(lambda: client.result(client.queue("compare_groups", cohort)), 3)
    p_values = pd.DataFrame(result["tests"]).set_index("feature").p_value[genes].dropna().to_numpy()
    work = f"The counts of {len(genes):,} genes in {len(samples)} samples, from the HTTP request to the result"
    return _row(work, seconds, p_values, counts, is_counts=True)


def _row(work: str, seconds: float, p_values: FloatArray, values: FloatArray, *, is_counts: bool) -> Comparison:
    limma = peers.run_r(PRELUDE + (VOOM if is_counts else LIMMA), values=values, group=np.arange(len(values)) % 2)
    peers.used.add("limma " + ".".join(f"{part:.0f}" for part in limma["version"]))
    # Ours draws voom's trend through other points, which shows only far out in the tail.
    gap = np.max(np.abs(np.log(p_values / limma["p"]) / np.minimum(np.log(limma["p"]), -1)))
    peer = "R limma with TMM and voom" if is_counts else "R limma"
    check = f"The logarithms of the p-values differ by {gap:.2%} at most"
    return Comparison(work, peer, seconds, float(limma["seconds"]), 2, bool(gap < 0.02), check)
