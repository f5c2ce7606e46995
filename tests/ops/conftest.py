import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A simulated feature table in which two of six markers tell the classes apart."""
    random = np.random.default_rng(0)
    rows = ["patient,label," + ",".join(f"CD{number}" for number in range(1, 7))]
    for patient in range(40):
        values = random.normal(size=6) + np.array([2, 1, 0, 0, 0, 0]) * (patient % 2)
        rows.append(f"P{patient},{'AML' if patient % 2 else 'normal'}," + ",".join(f"{value:.5f}" for value in values))
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_text("\n".join(rows))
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
