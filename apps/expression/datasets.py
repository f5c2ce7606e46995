"""Expression matrices in storage and in snapshots."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from copy import copy
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, BinaryIO, Self, TypedDict

from django.db.models import QuerySet

from apps.analyses.content import SnapshotContent, SnapshotPart
from apps.analyses.datasets import DataKind, DataSet, MatrixDataSet, Member
from apps.catalog.models import Gene
from apps.cohorts.models import Cohort, Sample
from apps.expression.models import Matrix, Profile
from apps.files import storage
from cytocore.errors import InputError

if TYPE_CHECKING:
    from cytocore.comparison.design import Design
    from cytocore.comparison.features import Features
    from cytocore.expression.matrix import ExpressionMatrix
    from cytocore.expression.storage import MatrixIndex
    from cytocore.expression.table import ExpressionTable
    from cytocore.measurements import FeatureTable

PART = "expression"
MAX_VALUES = 150_000_000  # that a job reads at once, such as 60,000 genes of 2,500 samples
# A gap makes its gene unusable, except in a sample that has less than this share of the fullest sample's genes.
MOSTLY_MEASURED = 0.8


class StoredMatrix:
    def __init__(self, matrix: Matrix) -> None:
        self.key = matrix.file.key

    def open(self) -> BinaryIO:
        """A copy that was fetched from a bucket may have left the cache since the last call."""
        return storage.local_path(self.key).open("rb")

    @cached_property
    def index(self) -> "MatrixIndex":
        from cytocore.expression.storage import read_index

        with self.open() as file:
            return read_index(file)

    def cd_genes(self) -> list[str]:
        symbols = Gene.objects.filter(is_cd=True).values_list("symbol", flat=True)
        return sorted(symbol for symbol in symbols if symbol in self.index.genes)

    def typical_genes(self) -> list[str]:
        """Few enough to draw at once: the CD genes or, where it has hardly any, genes from all over the matrix."""
        from cytocore.expression.table import spaced

        genes, cd_genes = list(self.index.genes), self.cd_genes()
        return cd_genes if len(cd_genes) >= min(50, len(genes)) else spaced(genes)

    def read(self, samples: Sequence[str], positions: Sequence[int], genes: Sequence[str]) -> "ExpressionMatrix":
        from cytocore.expression.matrix import ExpressionMatrix
        from cytocore.expression.storage import read_log10

        if len(positions) * len(genes) > MAX_VALUES:
            raise InputError(
                f"{len(genes):,} genes of {len(positions):,} samples are more than the {MAX_VALUES:,} values that a "
                "job takes. Use a cohort of fewer samples, or import fewer genes."
            )
        with self.open() as file:
            return ExpressionMatrix(samples, genes, read_log10(file, self.index, genes, positions))


class FrozenMatrix(TypedDict):
    id: int
    name: str
    sha256: str


class CohortMatrix(MatrixDataSet):
    def __init__(self, frozen: SnapshotContent, matrix: FrozenMatrix) -> None:
        self.project_id = frozen.project_id
        self.matrix_id = matrix["id"]
        self.name = matrix["name"]
        self.sha256 = matrix["sha256"]
        self.members = [each for each in frozen.members if str(self.matrix_id) in _positions(each)]
        self._asked: Sequence[str] | None = None
        self._title = "genes or probes"
        self._to_learn = False

    @cached_property
    def matrix(self) -> Matrix:
        found = Matrix.objects.filter(project=self.project_id, pk=self.matrix_id).select_related("file").first()
        if found is None:
            raise InputError(f'The matrix "{self.name}" has been deleted since. Start a new job from the cohort.')
        return found

    @cached_property
    def stored(self) -> StoredMatrix:
        return StoredMatrix(self.matrix)

    @property
    def all_genes(self) -> Collection[str]:
        return self.stored.index.genes

    @property
    def genes(self) -> list[str]:
        """Those that were asked for, and that it has."""
        known = self.all_genes
        return list(known) if self._asked is None else [gene for gene in self._asked if gene in known]

    @property
    def scope(self) -> str:  # type: ignore[override]
        present = len(self.genes)
        if self._asked is None:
            scope = f"all {present:,} {self._title} of the matrix"
            if (rows := sum(map(len, self.stored.index.genes.values()))) > present:
                scope += f" (from its {rows:,} rows)"
        elif present == len(self._asked):
            scope = f"the {present:,} {self._title}"
        else:
            scope = f"the {present:,} of the {len(self._asked):,} {self._title} that the matrix has"
        if self._to_learn and (unusable := present - len(self._usable_genes)):
            return f"{scope}, less {unusable:,} that have gaps or were never detected"
        return scope

    def of_genes(self, genes: Sequence[str] | None, title: str, *, to_learn: bool) -> Self:
        chosen = copy(self)
        chosen._asked = genes
        chosen._title = title
        chosen._to_learn = to_learn
        return chosen

    def read(self, members: Sequence[Member], genes: Sequence[str]) -> "ExpressionMatrix":
        return self.stored.read([member.sample for member in members], list(map(self._position, members)), genes)

    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "ExpressionTable":
        """A model's normalisation reads the table's `matrix`. Its values are as the models of 0.1.0 expect them."""
        import numpy as np

        from cytocore.expression.table import ExpressionTable, spaced
        from cytocore.measurements import FeatureTable

        genes = self._usable_genes if self._to_learn else self.genes
        # A model chooses what to normalise by among a sample of all genes. Which it chose is not known here.
        others = spaced(list(self.all_genes)) if self._to_learn else self.all_genes
        needed = list(dict.fromkeys([*genes, *others]))
        whole = FeatureTable(needed, self.read(members, needed).log10)
        log10 = ExpressionTable.of(whole).of_matrix(genes)
        log10[np.isneginf(log10)] = self._lowest
        return ExpressionTable(genes, log10, whole, np.arange(len(members)))

    def overview(self, members: Sequence[Member]) -> "FeatureTable":
        from cytocore.measurements import FeatureTable

        genes = self.stored.typical_genes()
        return FeatureTable(genes, self.read(members, genes).with_floor())

    def comparable(self, members: Sequence[Member], design: "Design | None") -> "Features":
        import numpy as np

        from cytocore.expression.features import gene_features

        index = self.stored.index
        library_sizes = np.array([index.library_sizes[self._position(member)] for member in members])
        # Normalising counts takes all genes, whichever are then tested.
        genes = list(self.all_genes) if index.conversion.scale == "counts" else self.genes
        return gene_features(self.read(members, genes), index.conversion, library_sizes, design).only(self.genes)

    def hashes(self, member: Member) -> list[str]:
        return [f"{self.sha256}:{self._position(member)}"]

    @cached_property
    def _usable_genes(self) -> list[str]:
        """No label decides this, so it may be settled before the folds."""
        import numpy as np

        log10 = self.read(self.members, self.genes).log10
        measured = ~np.isnan(log10)
        counts = measured.sum(axis=1)
        full_samples = counts >= MOSTLY_MEASURED * counts.max()
        without_gaps = measured[full_samples].all(axis=0)
        ever_detected = np.isfinite(log10).any(axis=0)
        usable = without_gaps & ever_detected
        if not usable.any():
            raise InputError("Each of these genes has gaps, or was never detected. Choose others.", field="genes")
        return list(compress(self.genes, usable))

    @cached_property
    def _lowest(self) -> float:
        """The least value detected among the CD genes of all the matrix's samples."""
        genes = self.stored.cd_genes() or self.stored.typical_genes()
        return self.stored.read([], range(self.stored.index.sample_count), genes).floor

    def _position(self, member: Member) -> int:
        return _positions(member)[str(self.matrix_id)]


def frozen_matrices(frozen: SnapshotContent) -> list[FrozenMatrix]:
    return frozen.part(PART, list[FrozenMatrix], [])


def _positions(member: Member) -> dict[str, int]:
    """Its place in each matrix, by the matrix's id."""
    return member.part(PART, dict[str, int], {})


def cohort_matrix(frozen: SnapshotContent, name: str | None) -> CohortMatrix:
    dataset = frozen.dataset(name, ["expression"])
    assert isinstance(dataset, CohortMatrix)
    return dataset


class MatrixPart(SnapshotPart):
    name = PART

    def freeze(self, cohort: Cohort, samples: QuerySet[Sample]) -> tuple[list[FrozenMatrix], dict[int, dict[str, int]]]:
        profiles = Profile.objects.filter(sample__in=samples, matrix__current=True).order_by("matrix", "sample")
        of_samples: dict[int, dict[str, int]] = defaultdict(dict)
        for matrix, sample, position in profiles.values_list("matrix", "sample", "position"):
            of_samples[sample][str(matrix)] = position
        matrices = Matrix.objects.filter(pk__in={matrix for own in of_samples.values() for matrix in own})
        frozen = [
            FrozenMatrix(id=matrix.pk, name=matrix.name, sha256=matrix.sha256) for matrix in matrices.order_by("pk")
        ]
        return frozen, dict(of_samples)

    def open(self, frozen: SnapshotContent) -> Sequence[DataSet]:
        return [CohortMatrix(frozen, matrix) for matrix in frozen_matrices(frozen)]

    def kinds(self, cohort: Cohort) -> dict[str, DataKind]:
        profiles = Profile.objects.filter(sample__cohorts=cohort, matrix__current=True).order_by()
        return dict.fromkeys(profiles.values_list("matrix__name", flat=True).distinct(), "expression")
