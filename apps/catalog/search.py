from typing import Any

from django.db.models import Q

from apps.catalog.services import gene_index


def search_genes(genes: Any, term: str) -> Any:
    """The genes that the term names in any way, or else those whose symbol or name has it."""
    term = term.strip().replace("\0", "")
    if not term:
        return genes
    if match := gene_index().find([term]):
        return genes.filter(symbol__in=match.symbols)
    return genes.filter(Q(symbol__istartswith=term) | Q(name__icontains=term))
