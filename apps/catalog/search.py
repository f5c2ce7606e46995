import re

from django.db.models import Case, Q, QuerySet, When

from apps.catalog.models import Gene
from apps.catalog.services import gene_index


def search_genes(genes: QuerySet[Gene], term: str) -> QuerySet[Gene]:
    """The genes that the term names in any way, with their family. Else those whose symbol or name has the term."""
    term = term.strip().replace("\0", "")
    if not term:
        return genes
    match = gene_index().find([term])
    if not match:
        return genes.filter(Q(symbol__istartswith=term) | Q(name__icontains=term))
    is_named = Q(symbol__in=match.symbols)
    # CD1 begins CD1D, but CD14 is another molecule.
    found = genes.filter(is_named | Q(symbol__iregex=rf"^{re.escape(term)}[a-z]"))
    return found.order_by(Case(When(is_named, then=0), default=1), "symbol")
