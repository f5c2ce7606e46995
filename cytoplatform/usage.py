"""Which commands there are."""

import os
from difflib import get_close_matches

from django.core.management import BaseCommand, CommandError, get_commands, load_command_class

PROGRAM = os.environ.get("CYTOPLATFORM_PROGRAM", "cytoplatform")
CHECKOUT_COMMANDS = {
    "test": "Run the tests, in a checkout; arguments go to pytest",
    "benchmark": "Time each job and page beside its peers, in a checkout",
}


def load_command(name: str) -> BaseCommand:
    commands = get_commands()
    if name not in commands:
        matches = get_close_matches(name, commands, n=1)
        guess = f" Did you mean {matches[0]}?" if matches else ""
        raise CommandError(f"There is no command {name!r}.{guess} `{PROGRAM} --help` lists them.")
    return load_command_class(commands[name], name)


def overview() -> str:
    own = sorted(name for name, app in get_commands().items() if app.startswith(("apps.", "cytoplatform")))
    summaries = {name: load_command(name).help.partition(". ")[0].rstrip(".") for name in own} | CHECKOUT_COMMANDS
    rows = [f"  {name:<21}{summary}" for name, summary in summaries.items()]
    return "\n".join(
        [
            f"usage: {PROGRAM} COMMAND [arguments]\n",
            *rows,
            f"\n`{PROGRAM} COMMAND --help` describes one. Django's own commands, such as changepassword, work too.",
        ]
    )
