"""PostgreSQL and Valkey, listening only on Unix sockets in a private folder."""

import os
import pwd
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

from cytoplatform.embedded.errors import StartError
from cytoplatform.embedded.home import Home
from cytoplatform.embedded.programs import SERVERS, program_folder
from cytoplatform.embedded.service import Service

SERVER_ENVIRONMENT = {"LC_ALL": "C", "TZ": "UTC"}


def postgres(home: Home) -> Service:
    _make_socket_folder(home)
    if not home.database.exists():
        _create_database(home)
    # The server inherits the home's lock, which we now hold, so whatever a crash left here is stale.
    (home.database / "postmaster.pid").unlink(missing_ok=True)
    for stale in home.server_sockets.glob(".s.PGSQL.*"):
        stale.unlink()
    command = [str(program_folder(*SERVERS) / "postgres"), "-D", _data_path(home.database)]
    command += ["-k", str(home.server_sockets), "--listen_addresses=", "--jit=off", "--max_connections=200"]
    command += ["--default_toast_compression=lz4"]  # the usual pglz takes as long as making a large result
    # Failed statements and their details quote patients' values.
    command += ["--log_min_error_statement=panic", "--log_error_verbosity=terse"]
    run = partial(os.execve, command[0], command, SERVER_ENVIRONMENT)
    return Service(run, home.logs / "postgres.log", home.database, signal.SIGINT, _account())


def valkey(home: Home) -> Service:
    _make_socket_folder(home)
    # Nothing is saved: job rows are the truth, and lost messages are published again.
    command = [str(program_folder(*SERVERS) / "valkey-server"), "--port", "0", "--save", ""]
    command += ["--unixsocket", str(home.server_sockets / "valkey.sock")]
    run = partial(os.execve, command[0], command, SERVER_ENVIRONMENT)
    return Service(run, home.logs / "valkey.log", home.server_sockets, account=_account())


def _account() -> pwd.struct_passwd | None:
    """Who runs the servers in place of root, whom PostgreSQL refuses."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def _data_path(folder: Path) -> str:
    # Root's stand-in may not walk down to the folder, but it can be started inside it.
    return "/proc/self/cwd" if _account() else str(folder)


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    if account := _account():
        os.chown(folder, account.pw_uid, account.pw_gid)


def _make_socket_folder(home: Home) -> None:
    _make_private(home.server_sockets)
    if _account():
        home.runtime.chmod(0o711)


def _create_database(home: Home) -> None:
    draft = home.database.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    _make_private(draft)
    command = [str(program_folder(*SERVERS) / "initdb"), "-D", _data_path(draft), "--username=cytoplatform"]
    command += ["--auth=trust", "--encoding=UTF8", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    account = _account()
    initdb = subprocess.run(
        command,
        cwd=draft,
        env=SERVER_ENVIRONMENT,
        capture_output=True,
        text=True,
        user=account.pw_uid if account else None,
        group=account.pw_gid if account else None,
        extra_groups=[] if account else None,
    )
    if initdb.returncode:
        raise StartError(f"Could not create the database in {home.database}: {initdb.stderr.strip()}")
    draft.rename(home.database)
