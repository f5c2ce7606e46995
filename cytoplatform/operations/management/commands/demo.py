from cytoplatform.operations.management.commands import serve


class Command(serve.Command):
    help = "Simulate cohorts and analyse them, then serve the site. A second start keeps what the first made."

    def handle(self, *, processes: int, **options: object) -> None:
        from cytoplatform.operations.demo import complete_demo

        complete_demo()
        super().handle(processes=processes, **options)
