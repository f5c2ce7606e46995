"""The `worker` command, but for this: a part that is about to commit, or is committing, waits while a file says so.

That lets a test strike at a known moment. While a process waits, a file named by its id lies in `held`.
"""

import os
import time
from pathlib import Path

import django

from cytoplatform import cli

GATE = Path(os.environ["GATE"])


def hold(moment, function):
    def held(*args, **kwargs):
        mark = GATE / "held" / str(os.getpid())
        try:
            while (GATE / moment).exists():
                mark.touch()
                time.sleep(0.05)
            return function(*args, **kwargs)
        finally:
            mark.unlink(missing_ok=True)

    return held


def load_what_these_tests_use():
    import apps.diagnosis.stages  # noqa: F401
    from cytocore.solver.path import warm_up

    warm_up()


django.setup()
from apps.jobs import runner, services  # noqa: E402

runner._complete = hold("before commit", runner._complete)
services.end = hold("in commit", services.end)
runner.warm_up = load_what_these_tests_use
cli.main()
