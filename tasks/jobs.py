import gc
from typing import Any

from celery import shared_task, signals

from apps.files import cache
from apps.jobs import recovery, runner


@shared_task(name="jobs.run_part")
def run_part(part_id: int) -> None:
    runner.run_part(part_id)


@shared_task(name="jobs.recover")
def recover() -> None:
    recovery.recover()


@signals.worker_init.connect
def warm_up(**_: Any) -> None:
    """Runs before the pool forks, so that every child starts with the kernels loaded."""
    runner.warm_up()


@signals.worker_process_init.connect
def spare_loaded_code(**_: Any) -> None:
    """Or every full collection would walk all the libraries' objects, for a tenth of a second."""
    gc.freeze()


@signals.worker_ready.connect
def sweep_caches(**_: Any) -> None:
    cache.keep_sweeping()
