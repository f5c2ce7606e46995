"""A script: install the conda-forge packages named after the first argument into the folder that it names."""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rattler import Gateway, VirtualPackage, install, solve


async def install_packages(prefix: Path, packages: list[str]) -> None:
    with TemporaryDirectory(dir=prefix.parent) as downloads:
        gateway = Gateway(cache_dir=Path(downloads, "index"))
        records = await solve(["conda-forge"], packages, gateway=gateway, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False)
    (prefix / "installed").touch()


if __name__ == "__main__":
    asyncio.run(install_packages(Path(sys.argv[1]), sys.argv[2:]))
