"""A child process of the supervisor, started again when it dies."""

import ctypes
import os
import pwd
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

PR_SET_PDEATHSIG = 1
RESTART_SECONDS = 1
STOP_SECONDS = 30
LOG_BYTES = 10_000_000


@dataclass
class Service:
    run: Callable[[], object]
    log: Path
    folder: Path
    stop_signal: signal.Signals = signal.SIGKILL
    account: pwd.struct_passwd | None = None
    pid: int | None = None
    started: float = -RESTART_SECONDS
    deaths: int = 0

    def keep_running(self) -> None:
        if not self._alive() and time.monotonic() - self.started >= RESTART_SECONDS:
            self.started = time.monotonic()
            self.pid = os.fork()
            if self.pid == 0:
                self._become_service()

    def stop(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        if self.pid:
            os.kill(self.pid, self.stop_signal)
        while self._alive() and self.pid:
            if time.monotonic() > deadline:
                os.kill(self.pid, signal.SIGKILL)
            time.sleep(0.005)

    def _alive(self) -> bool:
        if self.pid and os.waitpid(self.pid, os.WNOHANG)[0]:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)  # a worker's pool
            self.pid = None
            self.deaths += 1
        return self.pid is not None

    def _become_service(self) -> NoReturn:
        try:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            log = open_log(self.log)
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.chdir(self.folder)
            if self.account:
                os.setgroups([])
                os.setgid(self.account.pw_gid)
                os.setuid(self.account.pw_uid)
            stop_with_parent(self.stop_signal)  # after setuid, which would clear it
            self.run()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)


def stop_with_parent(stop_signal: signal.Signals) -> None:
    """Have the kernel signal this process when its parent ends, however that happens."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(stop_signal))


def open_log(path: Path) -> int:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if path.exists() and path.stat().st_size > LOG_BYTES:
        path.replace(path.with_suffix(".old"))
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
