"""Programs from conda-forge, installed once for all the homes of a user."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from cytoplatform.embedded.errors import StartError

SERVERS = ("postgresql=18", "valkey-server=9")


def program_folder(*packages: str) -> Path:
    """The `bin` folder of these packages, which are installed on first use."""
    prefix = _cache() / "_".join(packages).replace("=", "-")
    if not (prefix / "installed").exists():
        try:
            _install_once(prefix, packages)
        except OSError as error:
            raise StartError(f"Cannot install into {prefix} ({error.strerror}). Set CYTOPLATFORM_PROGRAMS.") from error
    return prefix / "bin"


def _cache() -> Path:
    if folder := os.environ.get("CYTOPLATFORM_PROGRAMS"):
        return Path(folder).resolve()
    if os.geteuid() == 0:  # the servers then run as a user who cannot enter root's home
        return Path("/var/cache/cytoplatform")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cytoplatform"


def _install_once(prefix: Path, packages: tuple[str, ...]) -> None:
    if not prefix.parent.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        prefix.parent.chmod(0o755)
    with (prefix.parent / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "installed").exists():
            return
        print(f"Installing {' and '.join(packages)} from conda-forge, once, into {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        # In a process of its own, because rattler leaves threads behind and the callers fork.
        command = [sys.executable, "-P", str(Path(__file__).with_name("conda_install.py")), str(prefix), *packages]
        installer = subprocess.run(command, umask=0o022, capture_output=True, text=True)
        if not (prefix / "installed").exists():
            cause = installer.stderr.strip().rpartition("\n")[2]
            raise StartError(
                f"Could not install {' and '.join(packages)} from conda-forge: {cause}\n"
                "Check the network, or set DATABASE_URL and REDIS_URL to use servers of your own."
            )
