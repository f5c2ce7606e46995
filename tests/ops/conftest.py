import socket
import sys
from contextlib import ExitStack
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
    def find(count):
        with ExitStack() as sockets:
            return [
                sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
            ]

    return find
