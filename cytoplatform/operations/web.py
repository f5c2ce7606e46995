"""The web server: gunicorn, inside the process of the command that asked for it."""

import gc
import os
import socket
from collections.abc import Callable
from importlib import import_module
from shutil import rmtree
from tempfile import mkdtemp

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.core.management import CommandError
from django.core.wsgi import get_wsgi_application
from django.db import connections
from gunicorn.app.base import BaseApplication

from apps.core.waiting import MOST_WAITING
from apps.files.cache import keep_sweeping
from cytoplatform.operations.production import LOOPBACK

CONNECTIONS = 32  # to the database, and so the requests that work at once
THREADS = MOST_WAITING + 2 * CONNECTIONS
# Loaded before the processes fork, so that nobody's first figure, upload or job waits for them.
PRELOADED = [
    "apps.diagnosis.learning", "cytocore.drawing", "cytocore.tables.reading", "cytoplatform.celery",
    "kombu.transport.redis", "matplotlib.backends.backend_svg",
]  # fmt: skip


def listen(host: str, port: int) -> socket.socket:
    if host not in LOOPBACK and not settings.SITE_URL:
        raise CommandError(
            f"Listening on {host} would send passwords and patient data over the network in clear. "
            "Put a TLS proxy in front, and set CYTOPLATFORM_URL to its address."
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0].rstrip(".")
        raise CommandError(f"Cannot listen on {host}, port {port}: {cause}. Choose another with --port.") from error


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ":" in host:  # IPv6
        host = f"[{host}]"
    return settings.SITE_URL or f"http://{host}:{port}"


def serve(listener: socket.socket, processes: int, when_ready: Callable[[], None]) -> None:
    """Answer requests until a signal says to stop."""
    parent = os.getpid()
    counters = os.environ["PROMETHEUS_MULTIPROC_DIR"] = mkdtemp(prefix="cytoplatform-metrics-")
    try:
        _Gunicorn(
            bind=f"fd://{listener.detach()}",
            workers=processes,
            worker_class="gthread",
            threads=THREADS,
            preload_app=True,
            timeout=120,
            graceful_timeout=10,
            keepalive=75,  # longer than a proxy or client keeps an idle connection, so that they close it first
            limit_request_line=8190,
            control_socket_disable=True,
            loglevel="warning",
            when_ready=lambda server: when_ready(),
            post_worker_init=lambda worker: keep_sweeping(),
        ).run()
    finally:
        if os.getpid() == parent:  # gunicorn's children leave through here too
            rmtree(counters)


class _Gunicorn(BaseApplication):
    def __init__(self, **options: object) -> None:
        self.options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIHandler:
        for module in (settings.ROOT_URLCONF, *PRELOADED):
            import_module(module)
        application = get_wsgi_application()
        connections.close_all()  # a connection must not be shared with the children
        database = connections["default"].settings_dict
        database["CONN_MAX_AGE"] = 0  # a request gives its connection back to the pool
        database["OPTIONS"]["pool"] = {"min_size": 1, "max_size": CONNECTIONS, "timeout": 60}
        gc.freeze()  # or every full collection would walk all the libraries' objects, while a request waits
        return application
