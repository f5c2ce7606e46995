"""The process that runs a home's servers, migrations, workers and scheduler while any command needs them.

It inherits the home's lock and a listening socket from its first client. A client sends one JSON line for each thing
that it needs and reads one back. Closing the connection, as the kernel does for a killed client, is leaving.
"""

import json
import os
import select
import shutil
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from cytoplatform.embedded import servers, workers
from cytoplatform.embedded.errors import StartError
from cytoplatform.embedded.home import Home
from cytoplatform.embedded.loading import load_django
from cytoplatform.embedded.service import Service

WATCH_SECONDS = 0.5
ATTEMPTS_TO_START = 3
START_SECONDS = 120  # PostgreSQL may be replaying its log after a crash


class Supervisor:
    def __init__(self, home: Home, listener: socket.socket) -> None:
        self.home = home
        self.listener = listener
        self.clients: list[socket.socket] = []
        self.services: dict[str, Service] = {}
        self.failure: str | None = None
        os.register_at_fork(after_in_child=self._close_sockets)

    def run(self) -> None:
        try:
            try:
                self._start_servers()
            except Exception as error:
                traceback.print_exc()
                self.failure = (
                    str(error)
                    if isinstance(error, StartError)
                    else f"Could not start: {error}\nSee {self.home.logs / 'supervisor.log'}."
                )
            self._serve_clients()
        finally:
            self.listener.close()
            for service in reversed(self.services.values()):
                service.stop()
            shutil.rmtree(self.home.runtime, ignore_errors=True)

    def _start_servers(self) -> None:
        if os.environ["REDIS_URL"] == self.home.redis_url:
            self._start("valkey", servers.valkey(self.home))
        if os.environ["DATABASE_URL"] == self.home.database_url:
            self._start("postgres", servers.postgres(self.home))

        load_django()  # only now, so that it loads while the servers start
        from cytoplatform.embedded.schema import migrate_if_needed
        from cytoplatform.operations.health import database_fault, queue_fault

        deadline = time.monotonic() + START_SECONDS
        for name, fault in (("postgres", database_fault), ("valkey", queue_fault)):
            while message := fault():
                if name not in self.services or time.monotonic() > deadline:
                    raise StartError(message)
                service = self.services[name]
                if service.deaths >= ATTEMPTS_TO_START:
                    last_words = service.log.read_text(errors="replace").strip().splitlines()[-3:]
                    raise StartError("\n".join([f"{name} does not start. {service.log} ends:", *last_words]))
                service.keep_running()
                time.sleep(0.02)
        migrate_if_needed()

    def _start(self, name: str, service: Service) -> None:
        self.services.setdefault(name, service).keep_running()

    def _serve_clients(self) -> None:
        self.clients.append(self.listener.accept()[0])
        while True:
            for ready in select.select([self.listener, *self.clients], [], [], WATCH_SECONDS)[0]:
                if ready is self.listener:
                    self.clients.append(self.listener.accept()[0])
                elif not self._answer(ready):
                    self.clients.remove(ready)
                    if not self.clients:
                        # Its connection stays open until we exit, so the last client can wait for everything to stop.
                        ready.detach()
                        return
                    ready.close()
            for service in self.services.values():
                service.keep_running()

    def _answer(self, client: socket.socket) -> bool:
        with suppress(ConnectionError):
            with client.makefile() as lines:  # closed before any fork, or the child could not close the socket
                line = lines.readline()
            if line:
                self._provide(client, **json.loads(line))
                return True
        return False

    def _provide(self, client: socket.socket, servers: list[str], needs: list[str], kind: str | None) -> None:
        error = self.failure
        if servers != [os.environ["DATABASE_URL"], os.environ["REDIS_URL"]]:
            error = f"Another command is using {self.home.path} with a different DATABASE_URL or REDIS_URL."
        if not error and "warm_up" in needs:
            self._warm_up(client, workers.warm_up_all)
        client.sendall(json.dumps({"error": error}).encode() + b"\n")
        if not error and "workers" in needs:
            self._warm_up(client, partial(workers.warm_up, kind))  # while the client queues its job
            for queue in ("long", "short"):
                self._start(queue, workers.worker(self.home, queue))
        if not error and "scheduler" in needs:
            self._start("scheduler", workers.scheduler(self.home))

    def _warm_up(self, client: socket.socket, load: Callable[[], None]) -> None:
        """Load, and the first time compile, what jobs use, once for all workers. A client may give up meanwhile."""
        if "long" in self.services:
            return
        thread = threading.Thread(target=load, daemon=True)
        thread.start()
        while thread.is_alive():
            thread.join(0.05)
            if self.clients == [client] and _has_left(client):
                self.clients.pop().detach()
                sys.exit()

    def _close_sockets(self) -> None:
        for connection in (self.listener, *self.clients):
            connection.close()


def _has_left(client: socket.socket) -> bool:
    return bool(select.select([client], [], [], 0)[0]) and not client.recv(1, socket.MSG_PEEK)


def main() -> None:
    listener = socket.socket(fileno=int(sys.argv[1]))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    supervisor = Supervisor(Home.from_environment(), listener)
    with suppress(SystemExit):
        supervisor.run()
    os._exit(0)  # the last client is waiting, and unloading Django is slow


if __name__ == "__main__":
    main()
