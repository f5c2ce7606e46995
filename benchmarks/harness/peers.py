"""Peers run in environments of their own, installed on first use. Arrays go in and out by name.

A script sees each input as a variable, and ends with `answer(name=value, ...)`. It times its own work with
`timed(function, repeats)`, which gives the least seconds and the result, so no peer pays for starting or loading.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import FloatArray

R_PACKAGES = ("r-glmnet", "r-mclust")
PYTHON_PACKAGES = ("flowkit==1.3.2", "flowsom==0.2.2")
BATCH_PACKAGES = ("cycombinepy==0.1.1", "cytonormpy==1.0.2", "flowsom==0.2.2")
PANDAS_PACKAGES = ("pandas==3.1.2",)  # it reads text nearly twice as fast as the 2.3 at which AnnData holds ours
ENVIRONMENTS = {PYTHON_PACKAGES: "peers", BATCH_PACKAGES: "batch-peers", PANDAS_PACKAGES: "pandas-peer"}
used: set[str] = set()  # the peers that this process has run, with their versions

_R_PRELUDE = """
timed <- function(work, repeats = 1) {
  seconds <- Inf
  for (i in seq_len(repeats)) {
    start <- Sys.time()
    result <- work()
    seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(seconds = seconds, result = result)
}
answer <- function(...) {
  values <- list(...)
  for (name in names(values)) {
    shape <- dim(values[[name]])
    if (is.null(shape) && length(values[[name]]) != 1) shape <- length(values[[name]])
    writeBin(as.double(c(length(shape), shape, values[[name]])), paste0(name, ".answer"))
  }
}
"""
_R_VERSIONS = """
loaded <- intersect(c("glmnet", "mclust"), loadedNamespaces())
writeLines(c(paste("R", getRversion()), paste(loaded, sapply(loaded, getNamespaceVersion))), "versions")
"""
_PYTHON_PRELUDE = """
import numpy as np
from timeit import default_timer
def timed(work, repeats=1):
    seconds = []
    for _ in range(repeats):
        start = default_timer()
        result = work()
        seconds.append(default_timer() - start)
    return min(seconds), result
def answer(**values):
    np.savez("answer.npz", **values)
globals().update({name: value if value.ndim else value.item() for name, value in np.load("inputs.npz").items()})
"""


def run_r(script: str, **inputs: ArrayLike) -> dict[str, FloatArray]:
    """Run R with glmnet and mclust, on numbers only. `CYTOPLATFORM_RSCRIPT` may name an Rscript that has them."""
    with TemporaryDirectory() as folder:
        lines = [_R_PRELUDE]
        for name, value in inputs.items():
            array = np.asarray(value, dtype=float)
            array.T.tofile(Path(folder, name))
            lines.append(f'{name} <- readBin("{name}", "double", {array.size})')
            if array.ndim > 1:
                lines.append(f"dim({name}) <- c{array.shape}")
        Path(folder, "peer.R").write_text("\n".join([*lines, dedent(script), _R_VERSIONS]))
        _run([_rscript(), "--vanilla", "peer.R"], folder)
        used.update(Path(folder, "versions").read_text().splitlines())
        answers = {}
        for file in Path(folder).glob("*.answer"):
            numbers = np.fromfile(file)
            shape, values = np.split(numbers[1:], [int(numbers[0])])
            answers[file.stem] = values.reshape(shape.astype(int), order="F")
        return answers


def run_python(
    script: str, packages: tuple[str, ...] = PYTHON_PACKAGES, /, **inputs: ArrayLike
) -> dict[str, FloatArray]:
    """Run Python with these packages. Inputs are numbers, text (such as absolute paths) or arrays of them."""
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "inputs.npz"), allow_pickle=False, **inputs)
        Path(folder, "peer.py").write_text(_PYTHON_PRELUDE + dedent(script))
        _run([_python(packages), "-E", "peer.py"], folder)
        used.update(pin.replace("==", " ") for pin in packages if pin.partition("=")[0] in script)
        with np.load(Path(folder, "answer.npz")) as answers:
            return dict(answers)


def _run(command: list[str | Path], folder: str | Path) -> None:
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{Path(command[0]).name} failed:\n{process.stderr[-3000:]}")


def _rscript() -> Path:
    if given := os.environ.get("CYTOPLATFORM_RSCRIPT"):
        return Path(given)
    from cytoplatform.embedded.programs import program_folder

    return program_folder(*R_PACKAGES) / "Rscript"


def _python(packages: tuple[str, ...]) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    venv = cache / "cytoplatform" / f"{ENVIRONMENTS[packages]}-{platform.python_version()}"
    receipt, wanted = venv / "installed", " ".join(packages)
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing {' and '.join(packages)}, once, into {venv}", file=sys.stderr)
        venv.parent.mkdir(parents=True, exist_ok=True)
        _run([sys.executable, "-m", "venv", "--clear", venv], venv.parent)
        _run([venv / "bin/python", "-E", "-m", "pip", "install", "--no-compile", *packages], venv)
        receipt.write_text(wanted)
    return venv / "bin/python"
