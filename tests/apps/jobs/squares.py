"""A toy kind of job, whose parts a test runs in the order that it chooses."""

from rest_framework import serializers

from apps.analyses.analysis import Analysis
from apps.analyses.params import AnnotationField
from apps.jobs import runner, turns
from apps.jobs.kinds import Stage
from apps.jobs.params import Params, asked, optional
from apps.jobs.reports.blocks import Figure, Report, Table
from apps.jobs.results import Result, SampleRow


class SquaresParams(Params):
    label: str | None = asked(AnnotationField(**optional()))
    numbers: list[int] = asked(serializers.ListField(child=serializers.IntegerField(), default=[1, 2, 3]))


class Person(SampleRow):
    label: str


class SquaresResult(Result):
    squares: list[int]
    people: list[Person]


class Squares(Analysis):
    name, title, params, result_type = "squares", "Squares", SquaresParams, SquaresResult

    def __init__(self):
        self.during = lambda work: None
        self.commits = []
        self.stages = [
            Stage("Squaring", self.square, lambda job: job.params["numbers"], self.commit, weight=3),
            Stage("Adding", self.add),
        ]

    def square(self, work):
        self.during(work)
        return work.input**2

    def commit(self, job, output):
        self.commits.append(output)
        return output

    def add(self, work):
        people = [Person(**each.ids, label=each.annotations["Label"]) for each in work.job.snapshot.frozen.members]
        squares = work.earlier_as(int)
        return SquaresResult(headline=f"The sum is {sum(squares)}.", squares=squares, people=people)

    def present(self, job):
        rows = [[person.sample, 1 / 3] for person in self.result(job).people]
        table = Table("people", "People", ["Sample", "Score"], rows, in_summary=True)
        return Report(job.headline, [table, Figure("line", "Line", lambda figure: figure.gca().plot([1, 2]), table)])


def run_part(part):
    if claimed := turns.claim(part.pk):
        runner.run_part(claimed)


def finish(job):
    while part := job.parts.filter(status="queued").last():
        run_part(part)
    job.refresh_from_db()
    return job
