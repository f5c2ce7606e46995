"""A Cytoplatform site, by the names that people know its projects, cohorts and models by."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import DownloadColumn, Progress, ProgressColumn

from cytocore.client import uploads
from cytocore.client.answers import Import, Job, Named, Queued, Row
from cytocore.client.connection import ApiError, Connection, Filter
from cytocore.client.results import JobResult
from cytocore.errors import InputError
from cytocore.json_values import Json

if TYPE_CHECKING:
    import pandas as pd

Location = str | os.PathLike[str]
Sheets = Location | Sequence[Location]


class JobFailed(Exception):
    """A job failed or was cancelled. The message is the job's own."""


class Client:
    """Uploads data to a site and runs its jobs.

    Parameters
    ----------
    url : str
        The site's address, such as `https://cyto.example.org`.
    token : str
        An API token, which the site gives under **API tokens**.
    progress : bool
        Whether to draw progress bars, in a terminal or a notebook.

    Examples
    --------
    With the site's `url`, your `token`, and a table of twenty samples in the working folder:

    >>> site = Client(url, token)
    >>> imported = site.import_features("means.csv", cohort="aml")
    >>> model = site.run("train", cohort="aml", method="mean_lda", repeats=0)["model"]
    >>> len(site.run("predict", cohort="aml", model=model).to_frame())
    20
    """

    def __init__(self, url: str, token: str, *, progress: bool = True) -> None:
        self.connection = Connection(url, token)
        self.progress = progress

    def import_flow(
        self,
        path: Location,
        *,
        cohort: str,
        project: str | None = None,
        sheet: Sheets = (),
        workspace: Location | None = None,
        **options: Json,
    ) -> JobResult:
        """Upload and import a folder or zip of FCS files or event tables. Called again, it resumes the upload.

        Parameters
        ----------
        path : str or Path
            The folder, with any folders within it, or a zip.
        cohort : str
            A new cohort, or one to add to.
        project : str, optional
            Needed when you are in several. A new name starts a project.
        sheet : path or list of paths, optional
            Sample sheets, channel sheets or a spillover matrix that do not lie in the folder.
        workspace : path, optional
            A FlowJo 10 workspace with the files' gates.
        **options
            `study`; `dry_run=True`, which previews and keeps nothing; and the import's own, such as `preset`.
        """
        sheets = [*_paths(sheet), *_paths(workspace or ())]
        return self._import("import_flow", Path(path), sheets, cohort, project, options)

    def import_features(
        self, path: Location, *, cohort: str, project: str | None = None, sheet: Sheets = (), **options: Json
    ) -> JobResult:
        """Import a table with a row for each sample. The other parameters are those of `import_flow`."""
        return self._import("import_features", Path(path), _paths(sheet), cohort, project, options)

    def import_expression(
        self, path: Location, *, cohort: str, project: str | None = None, sheet: Sheets = (), **options: Json
    ) -> JobResult:
        """Import an expression matrix. The other parameters are those of `import_flow`."""
        return self._import("import_expression", Path(path), _paths(sheet), cohort, project, options)

    def import_sheet(self, path: Sheets, *, cohort: str, project: str | None = None, **options: Json) -> JobResult:
        """Add labels or other annotations to the samples that a cohort already has."""
        return self._import("import_sheet", None, _paths(path), cohort, project, options)

    def run(self, kind: str, *, cohort: str | int, project: str | None = None, **params: Json) -> JobResult:
        """Run a job, wait for it, and give its result. Interrupting the wait cancels the job.

        Parameters
        ----------
        kind : str
            Such as `cross_validate`, `train`, `predict` or `compare_groups`.
        cohort : str
            The cohort's name.
        project : str, optional
            Needed when several of your projects have a cohort of that name.
        **params
            The job's own. A model, a gene set or a panel may be given by its name, and a job by its result.
        """
        params = {name: value.job if isinstance(value, JobResult) else value for name, value in params.items()}
        body: Json = {"kind": kind, "cohort": self._cohort(cohort, project), "params": params}
        job = self.connection.post("jobs/", Row, body).id
        try:
            return self.result(job)
        except KeyboardInterrupt:
            with suppress(ApiError):
                self.connection.send("POST", f"jobs/{job}/cancel/")
            raise

    def result(self, job: int) -> JobResult:
        """The result of the job with this number, once it has ended."""
        with self._bar() as bar:
            task = bar.add_task("Waiting", total=1)
            while not (shown := self.connection.get(f"jobs/{job}/", Job, wait=1)).finished:
                bar.update(task, description=shown.activity, completed=shown.progress)
        if shown.status != "succeeded":
            raise JobFailed(shown.error or f"Job {job} was {shown.status}.")
        return JobResult(self.connection, job, shown.result or {})

    def frame(self, endpoint: str, *, cohort: str | None = None, **filters: Filter) -> "pd.DataFrame":
        """A whole list of the API, such as `cohorts`, `samples`, `models` or `predictions`, with its filters."""
        import pandas as pd

        if cohort:
            filters["cohort"] = self._cohort(cohort, None)
        return pd.json_normalize(list(self.connection.rows(f"{endpoint.strip('/')}/", dict, **filters)))

    def _import(
        self,
        kind: str,
        data: Path | None,
        sheets: list[Path],
        cohort: str,
        project: str | None,
        options: dict[str, Json],
    ) -> JobResult:
        study, dry_run = options.pop("study", ""), options.pop("dry_run", False)
        files = uploads.find_files(data, sheets)
        settings: dict[str, Json] = {
            "project": self._project(project, create=True),
            "kind": kind,
            "cohort_name": cohort,
        }
        draft, missing = self._open_import(settings | {"study_name": study, "options": options}, files)
        with self._bar(*Progress.get_default_columns(), DownloadColumn()) as bar:
            task = bar.add_task("Uploading", total=sum(file.size for file in missing))
            uploads.upload(self.connection, draft, missing, lambda sent: bar.update(task, completed=sent))
        action = "preview" if dry_run else "commit"
        result = self.result(self.connection.post(f"imports/{draft}/{action}/", Queued).job)
        if dry_run:
            self.connection.send("DELETE", f"imports/{draft}/")
        return result

    def _open_import(
        self, settings: dict[str, Json], files: list[uploads.LocalFile]
    ) -> tuple[int, list[uploads.LocalFile]]:
        """An import with these settings, and the files that it lacks. One that an earlier call left is taken up."""
        new = self.connection.post("imports/", Import, settings)  # which checks the options, and fills in defaults
        for earlier in self.connection.rows("imports/", Import, project=new.project, kind=new.kind):
            is_open = earlier.state in ("draft", "failed") and earlier.id != new.id
            if not is_open or earlier.cohort_name != new.cohort_name:
                continue
            missing = uploads.missing_from(self.connection, earlier.id, files)
            if missing is not None:
                self.connection.send("DELETE", f"imports/{new.id}/")
                wanted: Json = {"study_name": new.study_name, "options": new.options}
                self.connection.send("PATCH", f"imports/{earlier.id}/", body=wanted)
                return earlier.id, missing
        return new.id, files

    def _project(self, name: str | None, *, create: bool = False) -> int:
        projects = list(self.connection.rows("projects/", Named))
        found = _named(projects, name) if name else (_named(projects, "default") or projects)
        if name and create and not found:
            return self.connection.post("projects/", Row, {"name": name}).id
        if len(found) != 1:
            raise InputError(f"Name one of your projects with project=. They are: {_names(projects)}.")
        return found[0].id

    def _cohort(self, name: str | int, project: str | None) -> int:
        if isinstance(name, int):
            return name
        within = {"project": self._project(project)} if project else {}
        cohorts = list(self.connection.rows("cohorts/", Named, **within))
        found = _named(cohorts, name)
        if not found:
            raise InputError(f'There is no cohort "{name}". There are: {_names(cohorts)}.')
        if len(found) > 1:
            raise InputError(f'Several of your projects have a cohort "{name}". Name one with project=.')
        return found[0].id

    def _bar(self, *columns: str | ProgressColumn) -> Progress:
        console = Console(stderr=True)
        is_seen = self.progress and (console.is_terminal or console.is_jupyter)
        return Progress(*columns, console=console, transient=True, disable=not is_seen)


def _paths(given: Sheets) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(each) for each in given]


def _named(rows: list[Named], name: str) -> list[Named]:
    return [row for row in rows if row.name.casefold() == name.strip().casefold()]


def _names(rows: list[Named]) -> str:
    return ", ".join(row.name for row in rows[:30]) or "none"
