"""A command's hold on the supervisor of its home."""

import fcntl
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from cytoplatform.embedded.errors import StartError
from cytoplatform.embedded.home import Home
from cytoplatform.embedded.programs import SERVERS, program_folder
from cytoplatform.embedded.service import open_log

Need = Literal["warm_up", "workers", "scheduler"]
HANDOVER_SECONDS = 60
LEAST_FREE_BYTES = 2**20


class Services:
    """Keeps the home's servers running until it is closed or this process ends."""

    def __init__(self, home: Home, environment: dict[str, str] | None = None) -> None:
        self.home = home
        self.environment = dict(os.environ) if environment is None else environment
        self._connection: socket.socket | None = None
        self._needs: set[Need] = set()
        self._turn = threading.RLock()
        os.register_at_fork(after_in_child=self._disown)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> socket.socket:
        """Join the supervisor, or launch one, without waiting for it."""
        deadline = time.monotonic() + HANDOVER_SECONDS
        while self._connection is None:
            try:
                self._connection = self._join()
            except BlockingIOError:  # its predecessor is still stopping
                if time.monotonic() > deadline:
                    raise StartError(f"Processes of an earlier command still use {self.home.path}.") from None
                time.sleep(0.05)
        return self._connection

    def require(self, *needs: Need, kind: str | None = None) -> None:
        """Wait until the servers answer and the schema is current, and have what else is needed started.

        With "warm_up", new workers are ready for every job when this returns. Otherwise they start meanwhile, ready
        for the `kind` of job that is named.
        """
        with self._turn:
            self._needs.update(needs)
            servers = [self.environment["DATABASE_URL"], self.environment["REDIS_URL"]]
            request = json.dumps({"needs": list(self._needs), "kind": kind, "servers": servers}).encode() + b"\n"
            for _ in range(3):  # a supervisor may stop just as we join it
                connection = self.start()
                with suppress(ConnectionError), connection.makefile() as lines:
                    connection.sendall(request)
                    if reply := lines.readline():
                        if error := json.loads(reply)["error"]:
                            raise StartError(error)
                        return
                self._connection = None
                connection.close()
            raise StartError(f"The supervisor keeps stopping. See {self.home.logs / 'supervisor.log'}.")

    def outlive_supervisor(self) -> None:
        """Launch another supervisor whenever this one dies under us."""

        def watch() -> None:
            while connection := self._connection:
                with suppress(OSError, ValueError):  # closed meanwhile
                    select.select([connection], [], [])
                with self._turn, suppress(StartError):
                    if self._connection:
                        self.require()

        threading.Thread(target=watch, daemon=True).start()

    def close(self) -> None:
        """Leave. The last client waits here until everything has stopped."""
        with self._turn:
            connection, self._connection = self._connection, None
            if connection:
                with connection, suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
                    while connection.recv(4096):
                        pass

    def _disown(self) -> None:
        """A forked child neither holds the servers nor, as it exits, lets go of them for its parent."""
        if self._connection:
            self._connection.close()
        self._connection, self._turn = None, threading.RLock()

    def _join(self) -> socket.socket:
        self.home.claim_runtime()
        with suppress(FileNotFoundError, ConnectionError):
            return self._connect()
        if shutil.disk_usage(self.home.path).free < LEAST_FREE_BYTES:  # nothing could even log why it stopped
            raise StartError(f"The disk is full. Free some space for {self.home.path}; its `cache` may be deleted.")
        if self.home.runs_servers(self.environment):
            program_folder(*SERVERS)  # here, where the user sees the first download
        with (self.home.path / "supervisor.lock").open("w") as lock, socket.socket(socket.AF_UNIX) as listener:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.home.claim_runtime()  # the predecessor's last act is to remove it
            self.home.control_socket.unlink(missing_ok=True)
            listener.bind(str(self.home.control_socket))
            self.home.control_socket.chmod(0o600)
            listener.listen()
            connection = self._connect()
            self._launch(listener.fileno(), lock.fileno())
        return connection

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(self.home.control_socket))
        except OSError:
            connection.close()
            raise
        return connection

    def _launch(self, listener: int, lock: int) -> None:
        with os.fdopen(open_log(self.home.logs / "supervisor.log"), "a") as log:
            supervisor = subprocess.Popen(
                [sys.executable, "-m", "cytoplatform.embedded.supervisor", str(listener)],
                cwd=Path(__file__).parents[2],  # so that it runs this very copy of the code
                env=self.environment,
                pass_fds=(listener, lock),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # other commands may still need it after a Ctrl-C here
            )
        threading.Thread(target=supervisor.wait, daemon=True).start()
