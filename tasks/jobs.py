import gc

from celery import shared_task, signals

from apps.files import cache
from apps.jobs import recovery, runner


@shared_task(name="jobs.run_next")
def run_next(queue: str) -> None:
    runner.run_next(queue)


@signals.beat_init.connect
def keep_recovering(**_: object) -> None:
    """In the scheduler's own process: as a task, recovery would wait behind the very parts that it should rescue."""
    recovery.keep_recovering()


@signals.worker_init.connect
def warm_up(**_: object) -> None:
    """Runs before the pool forks, so that every child starts with the kernels loaded."""
    runner.warm_up()


@signals.worker_process_init.connect
def spare_loaded_code(**_: object) -> None:
    """Or every full collection would walk all the libraries' objects, for a tenth of a second."""
    gc.freeze()


@signals.worker_ready.connect
def sweep_caches(**_: object) -> None:
    cache.keep_sweeping()
