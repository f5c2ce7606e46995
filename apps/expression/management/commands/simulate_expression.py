from pathlib import Path

from django.core.management import BaseCommand, CommandError, CommandParser

from cytocore.errors import InputError


class Command(BaseCommand):
    help = "Write a simulated matrix of the CD genes, matrix.tsv, and sheet.csv with the planted subgroup in `subtype`."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path, help="an earlier simulation in it is replaced")
        parser.add_argument("--samples", type=int, default=150, help="(default: %(default)s)")
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--noise", action="store_true", help="plant neither subgroups nor markers")

    def handle(self, *, folder: Path, samples: int, seed: int, noise: bool, **options: object) -> None:
        from cytocore.expression.simulation import simulate_expression, write_cohort

        try:
            write_cohort(simulate_expression(samples, seed=seed, planted=not noise), folder)
        except InputError as error:
            raise CommandError(error) from None
        except OSError as error:
            raise CommandError(f"Cannot write to {folder}: {error.strerror}.") from None
        self.stdout.write(f"Wrote matrix.tsv and sheet.csv of {samples:,} simulated samples to {folder}.")
