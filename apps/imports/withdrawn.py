"""Keeps a withdrawn patient from coming back with an old zip or table, by hashes that do not say who they were."""

from collections.abc import Iterable
from functools import cached_property

from django.db.models import Q

from apps.cohorts.models import Study
from apps.imports.models import Import, WithdrawalMark
from apps.imports.options import ImportOptions
from apps.projects.models import Project
from cytocore.names import id_key


def mark_withdrawn(study: Study, *, patients: Iterable[str], samples: Iterable[str], sha256s: Iterable[str]) -> None:
    project = study.project
    of_ids = {_id_hash(project, "patient", code) for code in patients}
    of_ids |= {_id_hash(project, "sample", code) for code in samples}
    marks = [WithdrawalMark(project=project, study=study, digest=digest) for digest in sorted(of_ids)]
    marks += [WithdrawalMark(project=project, digest=project.keyed_hash(sha256)) for sha256 in sha256s]
    WithdrawalMark.objects.bulk_create(marks)


def data_hash(draft: Import) -> str:
    """The same for the same zip, folder or table, whichever study it goes to."""
    sha256s = draft.files.filter(is_sheet=False).order_by("stored__sha256").values_list("stored__sha256", flat=True)
    return draft.project.keyed_hash(" ".join(sha256s)) if sha256s else ""


class Withdrawn:
    """What an import must leave out, unless its option `readmit` says that these patients have consented again."""

    def __init__(self, draft: Import) -> None:
        self.draft = draft

    def has_ids(self, *, sample: str = "", patient: str = "") -> bool:
        named = (("sample", sample), ("patient", patient))
        return bool(self._marks) and any(
            _id_hash(self.draft.project, level, code) in self._marks for level, code in named if code
        )

    def has_file(self, sha256: str) -> bool:
        return bool(self._marks) and self.draft.project.keyed_hash(sha256) in self._marks

    @cached_property
    def _marks(self) -> set[str]:
        marks = WithdrawalMark.objects.filter(project=self.draft.project_id)
        if self.draft.options_as(ImportOptions).readmit or not marks.exists():
            return set()
        return set(marks.filter(Q(study=None) | Q(study__in=self._studies())).values_list("digest", flat=True))

    def _studies(self) -> list[int]:
        """An id means one person in the import's own study, and in those that the same data went to before."""
        draft, studies = self.draft, Study.objects.filter(project=self.draft.project_id)
        own = Q(name__iexact=draft.study_name or draft.cohort_name)
        if not draft.study_name:
            own |= Q(samples__cohorts__name__iexact=draft.cohort_name)
        found = list(studies.filter(own).values_list("pk", flat=True).distinct())
        if draft.pk and (same_data := data_hash(draft)):
            found += (
                studies.filter(samples__cohorts__imports__data_hash=same_data).values_list("pk", flat=True).distinct()
            )
        return found


def _id_hash(project: Project, level: str, code: str) -> str:
    return project.keyed_hash(f"{level} {id_key(code)}")
