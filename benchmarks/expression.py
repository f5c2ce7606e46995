"""Mixtures beside R's mclust, a large matrix's import beside pandas, and the analysis at ten times its size."""

import io
import json
import re
import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness.installation import Client, Installation
from benchmarks.harness.peers import PANDAS_PACKAGES, run_python, run_r
from benchmarks.harness.timing import Comparison, one_core, timed
from cytocore.expression.analysis import analyse
from cytocore.expression.genes import built_in_genes
from cytocore.expression.mixture import fit_mixtures
from cytocore.expression.simulation import simulate_expression, write_cohort
from cytocore.expression.ward import ward_tree

MCLUST = """
suppressMessages(library(mclust))
set.seed(1)
fit <- timed(function() mclustBIC(x, G = 1:5, modelNames = "V", verbose = FALSE))
answer(seconds = fit$seconds, log_likelihoods = (fit$result[, "V"] + (3 * (1:5) - 1) * log(length(x))) / 2)
"""
PANDAS = """
import pandas
answer(seconds=timed(lambda: pandas.read_csv(path, sep="\\t", index_col=0).shape, 2)[0])
"""
MEMORY_LIMIT = 500  # MB


def run(quick: bool) -> Iterator[Comparison]:
    with one_core():
        yield from mixtures(20_000 if quick else 160_000)
    with TemporaryDirectory() as folder, Installation(Path(folder), CYTOPLATFORM_EMBEDDED_WORKERS="false") as site:
        site.hold_servers()
        client = Client(site.serve("--processes=1"), *site.tokens())
        worker = site.start("worker", "--processes=1", CYTOPLATFORM_LOG_LEVEL="info")
        worker.says("worker ready")
        yield from importing(site, client, worker.pid, *((6000, 200) if quick else (60_000, 2000)))
        yield as_a_job(site, client, 200 if quick else 5000)
    yield from growth(500 if quick else 2000)


def mixtures(count: int) -> Iterator[Comparison]:
    """RNA-Seq has a broad, skewed mode of silent genes. Two Gaussians are harder: further components find no hold."""
    random = np.random.default_rng(0)
    silent = {"skewed": random.gamma(6, 0.4, count) - 2, "Gaussian": random.normal(0.3, 0.9, count)}
    for shape, low in silent.items():
        values = np.where(random.random(count) < 0.65, low, random.normal(2, 0.55, count))
        mclust = run_r(MCLUST, x=values)
        seconds, fitted = timed(partial(fit_mixtures, values, range(1, 6)), 3)
        gains = np.array([mixture.log_likelihood for mixture in fitted]) - mclust["log_likelihoods"]
        work = f"Mixtures of one to five components, {count:,} simulated values with a {shape} lower mode"
        check = f"Log-likelihood above mclust's by {', '.join(f'{round(gain)}' for gain in gains)}"
        yield Comparison(work, "R mclust", seconds, float(mclust["seconds"]), 20, bool((gains > -1e-3).all()), check)


def importing(site: Installation, client: Client, worker: int, genes: int, samples: int) -> Iterator[Comparison]:
    """Of counts, which pandas reads fastest. The command also starts, stores the file, and registers the samples."""
    _write_counts(site.folder, genes, samples)
    site.run("load_genes", "genes.tsv")
    projects = iter(["default", "another"])  # a project stores the same file only once
    seconds, _ = timed(
        lambda: site.run("import_expression", "counts.tsv", "--cohort=c", "--project", next(projects)), 2
    )
    peak = _peak_megabytes(worker)
    ((in_worker,),) = site.sql("SELECT min(finished - started) FROM jobs_job")
    stored = client.get(f"{client.site}/api/v1/matrices/1/files/cd-genes.csv/")
    ours = pd.read_csv(io.BytesIO(stored.content), index_col=0)
    theirs, table = timed(lambda: pd.read_csv(site.folder / "counts.tsv", sep="\t", index_col=0), 2)
    expected = (table.iloc[: ours.shape[1]] / table.sum() * 1e6).T
    agrees = np.allclose(10 ** ours.to_numpy(), expected, rtol=1e-4)
    work = f"Import of {genes:,} genes × {samples:,} simulated samples"
    peer = f"pandas {pd.__version__} only reading it"
    check = "The stored CD genes equal pandas' counts per million"
    yield Comparison(f"{work}, as a job", peer, in_worker.total_seconds(), theirs, 1, agrees, check)
    yield Comparison(f"{work}, the whole command", peer, seconds, theirs, 1, agrees, check)
    newest = float(run_python(PANDAS, PANDAS_PACKAGES, path=str(site.folder / "counts.tsv"))["seconds"])
    yield Comparison(f"{work}, the whole command", "pandas 3 only reading it", seconds, newest, 1, agrees, check)
    yield Comparison(f"{work}, the worker's peak memory", "the limit", peak, MEMORY_LIMIT, 1, agrees, check, "MB")


def as_a_job(site: Installation, client: Client, samples: int) -> Comparison:
    cohort = simulate_expression(samples)
    write_cohort(cohort, site.folder)
    imported = json.loads(site.run("import_expression", "matrix.tsv", "--sheet=sheet.csv", "--cohort=job", "--json"))
    ours, result = timed(lambda: client.result(client.queue("bayes_abc", imported["cohort"])), 2)
    theirs, analysis = timed(lambda: analyse(cohort.matrix), 2)
    selected = set(compress(cohort.matrix.genes, analysis.selection.selected.sum(axis=0)))
    agrees = {gene["symbol"] for gene in result["genes"]} == selected
    work = f"bayes_abc of {samples:,} simulated samples, from the HTTP request to the result"
    return Comparison(work, "The same in cytocore", ours, theirs, 1 / 1.2, agrees, f"The same {len(selected)} genes")


def growth(samples: int) -> Iterator[Comparison]:
    """Ward's method compares every pair, so ten times the samples may take 100 times as long, but not the memory."""
    measured = []
    for count in samples, 10 * samples:
        cohort = simulate_expression(count)
        tracemalloc.start()
        seconds, analysis = timed(partial(analyse, cohort.matrix))
        peak = (tracemalloc.get_traced_memory()[1] + cohort.matrix.log10.nbytes) / 1e6
        tracemalloc.stop()
        measured.append((seconds, peak, adjusted_rand_score(cohort.subgroups, analysis.groups) == 1, analysis))
    (small_seconds, small_peak, _, small), (seconds, peak, recovered, _) = measured
    work, check = f"The whole analysis of {10 * samples:,} simulated samples", "The planted subgroups are recovered"
    yield Comparison(work, f"{samples:,} samples, times 100", seconds, 100 * small_seconds, 1, recovered, check)
    yield Comparison(
        f"{work}, peak memory", f"{samples:,} samples, times 10", peak, 10 * small_peak, 1, recovered, check, "MB"
    )

    with one_core():
        ours, tree = timed(lambda: ward_tree(small.posteriors), 3)
        theirs, expected = timed(lambda: hierarchy.ward(small.posteriors), 3)
    work = f"Ward's tree of {samples:,} simulated samples × {small.posteriors.shape[1]} genes"
    yield Comparison(work, "SciPy", ours, theirs, 2, np.allclose(tree, expected), "The same merges and heights")


def _write_counts(folder: Path, genes: int, samples: int) -> None:
    """As in a whole genome, the catalog knows two thirds of the rows. The CD genes come first."""
    random = np.random.default_rng(0)
    counts = random.poisson(random.lognormal(2.5, 3, (997, 1)) * random.lognormal(0, 0.5, (997, samples)))
    lines = ["\t".join(map(str, row)) for row in counts.tolist()]
    cd_genes = sorted(gene.symbol for gene in built_in_genes() if gene.is_cd)
    symbols = cd_genes + [f"SIM{row}" for row in range(len(cd_genes), genes * 2 // 3)]
    rows = (f"HGNC:{row}\t{symbol}\tENSG{row:011}" for row, symbol in enumerate(symbols))
    (folder / "genes.tsv").write_text("\n".join(["hgnc_id\tsymbol\tensembl_gene_id", *rows]))
    with (folder / "counts.tsv").open("w") as file:
        print("gene_id", *(f"S{sample}" for sample in range(samples)), sep="\t", file=file)
        file.writelines(f"ENSG{row:011}.1\t{lines[row % len(lines)]}\n" for row in range(genes))


def _peak_megabytes(pid: int) -> float:
    """The largest resident size that the process or any below it has had."""
    own = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6
    children = [
        child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return max([own, *(_peak_megabytes(int(child)) for child in children)])
