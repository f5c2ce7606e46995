from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from cytocore.errors import InputError


class Command(BaseCommand):
    help = "Write a simulated AML study on the 8-tube DREAM6 panel: event files, and sheet.csv with labels in `label`."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path, help="an earlier simulation in it is replaced")
        parser.add_argument("--patients", type=int, default=60, help="the real study has 359 (default: %(default)s)")
        parser.add_argument("--events", type=int, default=2000, help="in each tube (default: %(default)s)")
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--planted", action="store_true", help="cases differ only by a population of 1%%")
        parser.add_argument("--outcomes", action="store_true", help="also write outcomes.csv: cases die sooner")
        parser.add_argument("--workspace", action="store_true", help="also write gates.wsp, with two gates for tube 6")
        parser.add_argument("--format", dest="file_format", choices=["fcs", "csv"], default="fcs")
        parser.add_argument("--follow-ups", type=int, default=0, help="later visits of each leukaemia patient")
        parser.add_argument("--instrument", type=int, choices=[1, 2], default=1, help="the second has other gains")

    def handle(self, *, folder: Path, patients: int, events: int, seed: int, **options: Any) -> None:
        from rich.console import Console
        from rich.progress import Progress

        from cytocore.flow.simulated_workspace import simulated_workspace
        from cytocore.flow.simulation import write_outcomes, write_study

        try:
            with Progress(console=Console(stderr=True), transient=True) as bar:
                task = bar.add_task("Simulating", total=1)
                people = write_study(
                    folder,
                    patients,
                    events,
                    seed,
                    planted=options["planted"],
                    file_format=options["file_format"],
                    follow_ups=options["follow_ups"],
                    instrument=options["instrument"],
                    progress=lambda done: bar.update(task, completed=done),
                )
            if options["outcomes"]:
                write_outcomes(folder, people, seed)
            if options["workspace"]:
                names = sorted(path.name for path in folder.rglob("*T6.fcs"))
                (folder / "gates.wsp").write_bytes(simulated_workspace(names))
        except InputError as error:
            raise CommandError(error) from None
        except OSError as error:
            raise CommandError(f"Cannot write to {folder}: {error.strerror}.") from None
        cases = sum(patient.label != "normal" for patient in people)
        visits = f", with {options['follow_ups']} follow-ups each" if options["follow_ups"] else ""
        self.stdout.write(f"Wrote {patients:,} simulated patients ({cases:,} cases{visits}) and sheet.csv to {folder}.")
