"""Genes and flow markers, which all projects share, and each project's gene sets and citations."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse

from apps.projects.models import ProjectOwned
from cytocore.expression.genes import display_name


class Gene(models.Model):
    symbol = models.TextField(unique=True)
    is_cd = models.BooleanField("CD gene", default=False)
    cd_names = ArrayField(models.TextField(), verbose_name="CD names", default=list)
    name = models.TextField(blank=True)
    previous_symbols = ArrayField(models.TextField(), default=list)
    aliases = ArrayField(models.TextField(), default=list)
    hgnc_id = models.TextField("HGNC id", blank=True)
    entrez_id = models.TextField("Entrez id", blank=True)
    ensembl_id = models.TextField("Ensembl id", blank=True)

    class Meta:
        ordering = ["symbol"]

    def __str__(self) -> str:
        return display_name(self.symbol, self.cd_names)

    def get_absolute_url(self) -> str:
        return reverse("admin:catalog_gene_change", args=[self.pk])


class GeneTable(models.Model):
    """One loading of HGNC's table. The trail records this, in place of 40,000 genes."""

    sha256 = models.CharField(max_length=64)
    genes = models.PositiveIntegerField()
    loaded = models.DateTimeField(auto_now_add=True)

    audited = True

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"HGNC's table of {self.genes:,} genes, loaded on {self.loaded:%Y-%m-%d} ({self.sha256[:12]})"


class Marker(models.Model):
    """What an antibody binds, and the genes that make it."""

    name = models.TextField(unique=True)
    genes = models.ManyToManyField(Gene, related_name="markers")

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name


class GeneSet(ProjectOwned):
    """Genes to analyse in place of the CD genes."""

    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    genes = models.ManyToManyField(Gene, related_name="+")

    holds_patient_data = False

    class Meta:
        ordering = ["name", "pk"]
        constraints = [
            models.UniqueConstraint(
                "project", Lower("name"), name="one_gene_set_of_a_name", violation_error_message="This name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint}{hash(frozenset(self.genes.values_list('pk', flat=True)))}"


class Citation(ProjectOwned):
    """Evidence for a gene from the literature."""

    gene = models.ForeignKey(Gene, models.PROTECT, related_name="+")
    reference = models.CharField(max_length=500, help_text="Authors, journal and year.")
    url = models.URLField("link", max_length=500, blank=True, help_text="To the paper, such as its DOI's address.")
    finding = models.CharField(max_length=500, blank=True, help_text="What the paper reports of this gene.")

    holds_patient_data = False

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.reference
