"""The `cytoplatform` command: every Django management command, with the servers that it needs."""

import atexit
import gc
import io
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from cytocore import __version__
from cytocore.errors import InputError
from cytoplatform.embedded.client import Need, Services
from cytoplatform.embedded.errors import StartError
from cytoplatform.embedded.home import Home
from cytoplatform.embedded.loading import load_django

if TYPE_CHECKING:
    from django.core.management import BaseCommand

HELP = {"help", "--help", "-h"}
WITHOUT_SERVERS = {
    "check", "collectstatic", "diffsettings", "findstatic", "simulate_expression", "simulate_flow", "spectacular",
}  # fmt: skip
CHECKOUT = Path(__file__).parents[1]
CHECKOUT_MODULES = {"test": "pytest", "benchmark": "benchmarks"}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' text may have letters that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *arguments = sys.argv[1:] or ["help"]
    if name == "help" and arguments:
        name, arguments = arguments[0], ["--help"]
    if name == "--version":
        print(__version__)
        return
    if name in CHECKOUT_MODULES:
        _run_in_checkout(name, arguments)
    atexit.register(gc.freeze)  # or a third of a short command goes on collecting what the system is about to free
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        _run(name, arguments)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        message = _message_for(error)
        if message is None or "--traceback" in arguments:
            raise
        # It may quote users' text, which must not send escape sequences to the terminal.
        sys.exit("Error: " + "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in message))


def _run_in_checkout(name: str, arguments: list[str]) -> NoReturn:
    if not (CHECKOUT / "pyproject.toml").exists():
        sys.exit(f"Error: `{name}` needs a checkout of the source. Run `./run {name}` there.")
    if data := os.environ.get("CYTOPLATFORM_REFERENCE_DATA"):
        os.environ["CYTOPLATFORM_REFERENCE_DATA"] = str(Path(data).resolve())
    if name == "test" and not arguments:
        arguments = ["--numprocesses=auto", "--maxprocesses=8", "--dist=loadfile"]
    os.chdir(CHECKOUT)
    os.execv(sys.executable, [sys.executable, "-m", CHECKOUT_MODULES[name], *arguments])


def _run(name: str, arguments: list[str]) -> None:
    home = Home.from_environment()
    describes = name in HELP or bool({"--help", "-h"} & set(arguments))
    uses_servers = not describes and name not in WITHOUT_SERVERS
    os.environ.update(home.environment())
    # Jobs and requests share the cores. BLAS's own threads spin while they wait, and can triple a job's time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with Services(home) as services:
        if uses_servers and home.database.exists() and home.runs_servers(os.environ):
            services.start()  # while Django loads; a first start waits until the arguments prove right

        load_django()
        from cytoplatform.usage import PROGRAM, load_command, overview

        if name in HELP:
            print(overview())
            return
        command = load_command(name)
        vars(command)["_called_from_command_line"] = True  # so a wrong argument prints the usage
        options = vars(command.create_parser(PROGRAM, name).parse_args(arguments))
        if uses_servers:
            if preflight := getattr(command, "preflight", None):  # a refusal should not wait for the servers
                preflight(**options)
            _provide(services, _needs(command), options.get("kind") or getattr(command, "kind", None))
        command.execute(*options.pop("args", ()), **options)


def _needs(command: "BaseCommand") -> tuple[Need, ...]:
    from django.conf import settings

    from apps.jobs.commands import ProjectCommand

    if not settings.EMBEDDED_WORKERS:
        return ()
    return getattr(command, "needs", ("workers", "scheduler") if isinstance(command, ProjectCommand) else ())


def _provide(services: Services, needs: tuple[Need, ...], kind: str | None) -> None:
    from cytoplatform.embedded.schema import migrate_if_needed
    from cytoplatform.operations.production import refuse_unsafe_settings

    refuse_unsafe_settings()
    if "warm_up" in needs:
        print("Starting the servers and workers. After installing, this takes up to a minute, once.", file=sys.stderr)
    if needs or services.home.runs_servers(os.environ):
        services.require(*needs, kind=kind)
        services.outlive_supervisor()
    else:
        migrate_if_needed()


def _message_for(error: Exception) -> str | None:
    """What to tell the user, or None for a fault in the program, which deserves its traceback."""
    from botocore.exceptions import BotoCoreError, ClientError
    from django.core.exceptions import ImproperlyConfigured, PermissionDenied
    from django.core.management import CommandError
    from django.db import OperationalError
    from kombu.exceptions import OperationalError as BrokerError
    from redis import ConnectionError as RedisConnectionError

    match error:
        case InputError() | StartError() | CommandError() | ImproperlyConfigured() | PermissionDenied():
            return str(error)
        case OperationalError():
            return "PostgreSQL (DATABASE_URL): " + str(error).partition("\n")[0]
        case BrokerError() | RedisConnectionError():
            return f"Redis (REDIS_URL) does not answer: {error}"
        case BotoCoreError() | ClientError():
            return f"Storage (CYTOPLATFORM_S3_BUCKET): {error}"
        case OSError(strerror=str(cause), filename=path):
            return f"{path}: {cause}" if path else cause
    return None
