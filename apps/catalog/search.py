import re

from django.db.models import Case, Q, QuerySet, When

from apps.catalog.models import Gene
from apps.catalog.services import gene_index


def search_genes(genes: QuerySet[Gene], term: str) -> QuerySet[Gene]:
    """The genes that the term names in any way, with their family. Else those whose symbol or name has the term."""
    term = term.strip().replace("\0", "")
    if not term:
        return genes
    # CD1D is of the family CD1, and CD11b of CD11, but CD14 is another molecule.
    member = f"{re.escape(term)}[a-z]"
    family = Q(symbol__iregex=f"^{member}") | Q(cd_names__iregex=rf"\m{member}")
    match = gene_index().find([term])
    if not match:
        return genes.filter(family | Q(symbol__istartswith=term) | Q(name__icontains=term))
    is_named = Q(symbol__in=match.symbols)
    return genes.filter(is_named | family).order_by(Case(When(is_named, then=0), default=1), "symbol")
