import os
import socket
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest

from benchmarks.harness.installation import simulated_table


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_text(simulated_table(40, 6))
    return path


@pytest.fixture(scope="session")
def held_worker():
    return [sys.executable, Path(__file__).with_name("held_worker.py")]


@pytest.fixture(scope="session")
def free_ports():
    def unused():
        # Below those that the system hands out, so that nobody is given one before its server listens.
        for port in range(20_000 + os.getpid() % 500 * 20, 32_000):
            with suppress(OSError):
                socket.create_server(("127.0.0.1", port)).close()
                yield port

    ports = unused()
    return lambda count: list(islice(ports, count))
