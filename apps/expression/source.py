"""Expression matrices in storage and in snapshots."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

from django.conf import settings

from apps.analyses.content import SnapshotContent, SnapshotPart
from apps.analyses.datasets import DataKind, DataSet, MatrixDataSet, Member
from apps.catalog.models import Gene
from apps.cohorts.models import Cohort
from apps.expression.models import Matrix, Profile
from apps.files import storage
from cytocore.errors import InputError

if TYPE_CHECKING:
    from cytocore.expression.matrix import ExpressionMatrix
    from cytocore.expression.storage import MatrixIndex
    from cytocore.measurements import FeatureTable


class StoredMatrix:
    def __init__(self, matrix: Matrix) -> None:
        self.path = storage.local_path(matrix.file.key)

    @cached_property
    def index(self) -> "MatrixIndex":
        from cytocore.expression.storage import read_index

        with self.path.open("rb") as file:
            return read_index(file)

    def cd_genes(self) -> list[str]:
        return [
            s for s in sorted(Gene.objects.filter(is_cd=True).values_list("symbol", flat=True)) if s in self.index.genes
        ]

    def read(self, samples: Sequence[str], positions: Sequence[int], genes: Sequence[str]) -> "ExpressionMatrix":
        from cytocore.expression.matrix import ExpressionMatrix
        from cytocore.expression.storage import read_log10

        with self.path.open("rb") as file:
            return ExpressionMatrix(samples, genes, read_log10(file, self.index, genes)[list(positions)])


class CohortMatrix(MatrixDataSet):
    def __init__(self, frozen: SnapshotContent, matrix: dict[str, Any], kind: DataKind) -> None:
        self.kind, self.name, self.sha256 = kind, matrix["name"], matrix["sha256"]
        self.project_id, self.matrix_id = frozen.project_id, matrix["id"]
        self.members = [each for each in frozen.members if str(self.matrix_id) in each.data.get("expression", {})]

    @cached_property
    def matrix(self) -> Matrix:
        found = Matrix.objects.filter(project=self.project_id, pk=self.matrix_id).select_related("file").first()
        if found is None:
            raise InputError(f'The matrix "{self.name}" has been deleted since. Start a new job from the cohort.')
        return found

    @cached_property
    def stored(self) -> StoredMatrix:
        return StoredMatrix(self.matrix)

    def read(self, members: Sequence[Member], genes: Sequence[str]) -> "ExpressionMatrix":
        return self.stored.read([member.sample for member in members], list(map(self._position, members)), genes)

    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "FeatureTable":
        from cytocore.measurements import FeatureTable

        genes = self.stored.cd_genes()
        everyone = self.stored.read([], range(self.stored.index.sample_count), genes)  # so that the floor is one
        return FeatureTable(genes, everyone.with_floor()[list(map(self._position, members))])

    def hashes(self, member: Member) -> list[str]:
        return [f"{self.sha256}:{self._position(member)}"]

    def _position(self, member: Member) -> int:
        return member.data["expression"][str(self.matrix_id)]


class MatrixPart(SnapshotPart):
    name = "expression"

    def freeze(self, cohort: Cohort) -> tuple[Any, dict[int, Any]]:
        profiles = Profile.objects.filter(sample__cohorts=cohort, matrix__current=True).order_by("matrix", "sample")
        of_samples: dict[int, dict[str, int]] = defaultdict(dict)
        for matrix, sample, position in profiles.values_list("matrix", "sample", "position"):
            of_samples[sample][str(matrix)] = position
        matrices = Matrix.objects.filter(pk__in={matrix for own in of_samples.values() for matrix in own})
        return list(matrices.order_by("pk").values("id", "name", "sha256")), dict(of_samples)

    def open(self, frozen: SnapshotContent) -> Sequence[DataSet]:
        # Where a cohort has nothing else, the diagnostic methods take its CD genes as their features.
        kinds: list[DataKind] = ["expression", "features"] if len(frozen.parts) == 1 else ["expression"]
        return [CohortMatrix(frozen, matrix, kind) for kind in kinds for matrix in frozen.parts[self.name]]

    def kinds(self, cohort: Cohort) -> dict[str, DataKind]:
        profiles = Profile.objects.filter(sample__cohorts=cohort, matrix__current=True).order_by()
        return dict.fromkeys(profiles.values_list("matrix__name", flat=True).distinct(), "expression")


def scratch_file(project_id: int) -> Any:
    """In the project's cache, where a withdrawal finds it if a killed worker leaves it behind."""
    folder = settings.CACHE_ROOT / str(project_id)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return NamedTemporaryFile(dir=folder, prefix="matrix-")
