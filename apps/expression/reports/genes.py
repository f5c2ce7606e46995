"""What the catalog adds to the genes of a result."""

from collections import defaultdict
from collections.abc import Iterable

from apps.catalog.models import Citation, Gene
from apps.expression.results import Difference, GeneResult, SharedDifference
from apps.jobs.reports.blocks import Link, Table

NamedGene = GeneResult | Difference | SharedDifference


class GeneNotes:
    def __init__(self, project_id: int, genes: Iterable[NamedGene]) -> None:
        self.genes = {gene.symbol: gene for gene in genes}
        self.urls = {gene.symbol: gene.get_absolute_url() for gene in Gene.objects.filter(symbol__in=self.genes)}
        self.citations = defaultdict(list)
        for citation in Citation.objects.filter(project=project_id, gene__symbol__in=self.genes).select_related("gene"):
            self.citations[citation.gene.symbol].append(citation)

    def link(self, gene: NamedGene) -> Link:
        return Link(gene.label, self.urls.get(gene.symbol, ""))

    def evidence(self) -> list[Table]:
        """The project's citations, if it has any for these genes."""
        rows = [
            [self.link(gene), Link(citation.reference, citation.url), citation.finding]
            for symbol, gene in self.genes.items()
            for citation in self.citations[symbol]
        ]
        if not rows:
            return []
        note = f"Your project has citations for {len({row[0] for row in rows})} of the {len(self.genes)} genes."
        return [
            Table("evidence", "Evidence from the literature", ["Gene", "Reference", "Finding"], rows, note, wide=True)
        ]
