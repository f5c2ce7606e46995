"""The `cytoplatform` command: every Django management command, with the servers that it needs."""

import os
import signal
import sys
from typing import TYPE_CHECKING

from cytocore import __version__
from cytocore.errors import InputError
from cytoplatform.embedded.client import Need, Services
from cytoplatform.embedded.errors import StartError
from cytoplatform.embedded.home import Home

if TYPE_CHECKING:
    from django.core.management import BaseCommand

HELP = {"help", "--help", "-h"}
WITHOUT_SERVERS = {"check", "collectstatic", "diffsettings", "findstatic", "simulate_flow", "spectacular"}
WITH_WORKERS = {"demo", "runserver", "serve", "shell"}


def main() -> None:
    name, *arguments = sys.argv[1:] or ["help"]
    if name == "help" and arguments:
        name, arguments = arguments[0], ["--help"]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        _run(name, arguments)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        message = _message_for(error)
        if message is None or "--traceback" in arguments:
            raise
        sys.exit(f"Error: {message}")


def _run(name: str, arguments: list[str]) -> None:
    home = Home.from_environment()
    os.environ.update(home.environment())
    supervised = name not in {*WITHOUT_SERVERS, *HELP, "--version"} and not {"--help", "-h"} & set(arguments)
    with Services(home) as services:
        if supervised and home.database.exists():
            services.start()  # while Django loads; a first start waits until the arguments prove right

        import django

        django.setup()
        from cytoplatform.usage import PROGRAM, load_command, overview

        if name in HELP or name == "--version":
            print(overview() if name in HELP else __version__)
            return
        command = load_command(name)
        command._called_from_command_line = True
        options = vars(command.create_parser(PROGRAM, name).parse_args(arguments))
        if supervised:
            services.require(*_needs(name, command))
            services.outlive_supervisor()
        command.execute(*options.pop("args", ()), **options)


def _needs(name: str, command: "BaseCommand") -> tuple[Need, ...]:
    follows_jobs = any(base.__name__ == "ProjectCommand" for base in type(command).__mro__)
    return ("workers", "scheduler") if name in WITH_WORKERS or follows_jobs else ()


def _message_for(error: Exception) -> str | None:
    """What to tell the user, or None for a fault in the program, which deserves its traceback."""
    from django.core.exceptions import ImproperlyConfigured, PermissionDenied
    from django.core.management import CommandError
    from django.db import OperationalError
    from kombu.exceptions import OperationalError as BrokerError
    from redis import ConnectionError as RedisConnectionError

    match error:
        case InputError() | StartError() | CommandError() | ImproperlyConfigured() | PermissionDenied():
            return str(error)
        case OperationalError():
            return f"PostgreSQL (DATABASE_URL): {error}"
        case BrokerError() | RedisConnectionError():
            return f"Redis (REDIS_URL) does not answer: {error}"
        case OSError(strerror=str(cause), filename=path):
            return f"{path}: {cause}" if path else cause
    return None
