"""An analysis as the JSON that the API gives. Values of single samples stay in the matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from apps.analyses.content import MAX_CLASSES
from apps.analyses.datasets import Member
from apps.catalog.models import Gene
from apps.expression.source import CohortMatrix
from apps.expression.wording import in_words
from apps.imports.destination import plural
from apps.jobs.models import Job
from cytocore.arrays import FloatArray
from cytocore.expression.analysis import Analysis
from cytocore.expression.cross_tables import contingency, cramers_v
from cytocore.expression.design import FEWEST_IN_A_SUBGROUP
from cytocore.expression.genes import display_name
from cytocore.expression.scales import CENTRED, Conversion, is_centred
from cytocore.expression.ward import leaves_and_heights
from cytocore.tables.roles import is_label

FORMAT = 1
_FEW_GENES = 50
_FEW_SAMPLES = 5


def describe(job: Job, source: CohortMatrix, members: Sequence[Member], analysis: Analysis) -> dict[str, Any]:
    subgroups, stability = analysis.subgroups, analysis.subgroups.stability
    sizes = np.bincount(subgroups.labels)
    names = [f"Subgroup {number + 1}" for number in range(len(sizes))] if len(sizes) > 1 else ["Others"]
    group_sizes = np.bincount(analysis.groups).tolist()
    genes = _genes(analysis)
    analysed = {member.sample_id for member in members}
    label = job.params["groups"]
    unlabelled = {member.sample_id for member in source.members if label and label not in member.annotations}
    result = {
        "format": FORMAT,
        "dataset": source.name,
        "preparation": source.matrix.preparation,
        "mixture": _mixture(analysis, source.stored.index.conversion),
        "clusters": [
            {"name": name, "size": size, "jaccard": overlap}
            for name, size, overlap in zip(names, sizes.tolist(), stability.jaccard.tolist(), strict=True)
        ],
        "stability": {
            "verdict": stability.verdict if len(sizes) > 1 else None,
            "rand_index": stability.rand_indices.mean(),
            "rand_index_range": np.quantile(stability.rand_indices, [0.05, 0.95]),
            "explained": stability.explained,
            "explained_by_chance": stability.explained_by_chance,
            "only_outliers": stability.only_outliers,
        },
        "groups": [
            {"name": name, "size": size, "known": position < len(analysis.known_groups)}
            for position, (name, size) in enumerate(zip([*analysis.known_groups, *names], group_sizes, strict=False))
        ],
        "pairs": analysis.differences.pairs,
        "rounds": [
            {"count": r.count, "a": len(r.abc.a), "b": len(r.abc.b), "kept": r.kept, "threshold": r.threshold}
            | {"curve": _rounded(r.abc.curve[:: len(r.abc.curve) // 100])}
            for r in analysis.selection.rounds
        ],
        "genes": [gene for gene in genes if any(gene["selected"])],
        "other_genes": [gene for gene in genes if not any(gene["selected"])],
        "absent_genes": sorted(set(job.params["genes"] or []) - set(analysis.matrix.genes)),
        "cross_tables": _cross_tables(job, [members[row] for row in subgroups.rows], subgroups.labels),
        "samples": _samples(members, analysis),
        "left_out": [
            {
                **member.ids,
                "reason": f"no {label}" if member.sample_id in unlabelled else "no expression values",
            }
            for member in job.snapshot.frozen.members
            if member.sample_id not in analysed
        ],
    }
    return {"headline": _headline(result), "warnings": _warnings(result, job.params, analysis), **result}


def _mixture(analysis: Analysis, conversion: Conversion) -> dict[str, Any]:
    mixture, border, fit = analysis.rule.mixture, analysis.rule.border, analysis.goodness
    log10 = analysis.matrix.log10
    counts, edges = np.histogram(log10[np.isfinite(log10)], 80 if mixture.count > 5000 else 30)
    return {
        "border": border,
        "border_in_units": conversion.from_log10(border),
        "unit": conversion.unit,
        "axis": conversion.axis,
        "components": len(mixture.means),
        "first_expressed": analysis.rule.first_expressed,
        **vars(mixture),
        "undetected": int(np.isneginf(log10).sum()),
        "missing": int(np.isnan(log10).sum()),
        "candidates": [
            {"components": len(each.means), "log_likelihood": each.log_likelihood, "aic": each.aic, "bic": each.bic}
            for each in analysis.mixtures
        ],
        "goodness_of_fit": {name: _rounded(v) if np.ndim(v) else v for name, v in vars(fit).items()},
        "histogram": {"edges": edges, "counts": counts},
    }


def _genes(analysis: Analysis) -> list[dict[str, Any]]:
    """The selected ones first, each kind by its largest difference. Lists follow `groups` or `pairs`."""
    symbols, found, selected = analysis.matrix.genes, analysis.differences, analysis.selection.selected
    cd_names = dict(Gene.objects.filter(symbol__in=symbols).values_list("symbol", "cd_names"))
    sizes = np.nan_to_num(np.abs(found.p_deg))
    return [
        {
            "symbol": symbols[gene],
            "cd": next(iter(cd_names.get(symbols[gene], [])), None),
            "label": display_name(symbols[gene], cd_names.get(symbols[gene], [])),
            "frequency": analysis.frequencies[gene],
            "means": _rounded(found.means[:, gene]),
            "p_deg": _rounded(found.p_deg[:, gene]),
            "cohens_d": _rounded(found.cohens_d[:, gene]),
            "selected": selected[:, gene].tolist(),
        }
        for gene in np.lexsort([-sizes.max(axis=0), -(sizes * selected).max(axis=0)])
    ]


def _samples(members: Sequence[Member], analysis: Analysis) -> list[dict[str, Any]]:
    """In the dendrogram's order, then those held fixed. `height` is where each joins the next."""
    subgroups, groups = analysis.subgroups, analysis.groups.tolist()
    leaves, heights = leaves_and_heights(subgroups.tree)
    clustered = zip(subgroups.rows[leaves].tolist(), subgroups.labels[leaves].tolist(), _rounded(heights), strict=True)
    fixed = sorted(set(range(len(members))) - set(subgroups.rows.tolist()), key=lambda row: (groups[row], row))
    return [
        {**members[row].ids, "group": groups[row], "cluster": cluster, "height": height}
        for row, cluster, height in [*clustered, *((row, None, None) for row in fixed)]
    ]


def _cross_tables(job: Job, members: Sequence[Member], labels: Any) -> list[dict[str, Any]]:
    """The subgroups against each annotation: those asked for, or else diagnoses, then by their association."""
    asked, tables = job.params["annotations"] or [], []
    first = asked or [job.params["groups"]]
    for name in dict.fromkeys([*asked, *job.snapshot.frozen.categorical]):
        values = np.array([member.annotations.get(name, "") for member in members])
        given = values != ""
        classes, codes = np.unique(values[given], return_inverse=True)
        if (name in asked and len(classes)) or 2 <= len(classes) <= min(MAX_CLASSES, len(members) / 2):
            counts = contingency(labels[given], codes, labels.max() + 1)
            tables.append(
                {
                    "annotation": name,
                    "classes": classes.tolist(),
                    "counts": counts.astype(int),
                    "cramers_v": cramers_v(counts),
                }
            )
    return sorted(
        tables,
        key=lambda t: (t["annotation"] not in first, not is_label(t["annotation"]), -np.nan_to_num(t["cramers_v"])),
    )


def _headline(result: dict[str, Any]) -> str:
    genes, known = result["genes"], [group for group in result["groups"] if group["known"]]
    found, verdict = len(result["groups"]) - len(known), result["stability"]["verdict"]
    named = in_words([gene["label"] for gene in genes], most=5)
    total, tell = len(genes) + len(result["other_genes"]), "tells" if len(genes) == 1 else "tell"
    markers = f"{len(genes)} of {total} genes {tell} {{}} apart best: {named}." if genes else "No gene sets {} apart."
    if found < 2:
        names = [group["name"] for group in result["groups"]]
        return markers.replace("{}", in_words(names) if len(names) <= 3 else f"the {len(names)} groups", 1)
    clustered = sum(cluster["size"] for cluster in result["clusters"])
    beside = in_words([group["name"] for group in known]) if len(known) <= 2 else f"{len(known)} known groups"
    samples = f"Beside {beside}, the other {clustered:,} samples" if known else f"The {clustered:,} samples"
    if verdict == "unstable":
        return (
            f"{samples} show no reliable subgroups: the {found} clusters found are unstable, "
            "so the genes that tell them apart may be chance findings."
        )
    return f"{samples} fall into {found} {verdict} subgroups. {markers.replace('{}', 'the groups', 1)}"


def _warnings(result: dict[str, Any], params: dict[str, Any], analysis: Analysis) -> list[str]:
    warnings, stability = [], result["stability"]
    if stability["verdict"] not in ("stable", None) and not result["groups"][-1]["known"]:
        cause = f"Subsamples agree with the subgroups at an adjusted Rand index of {stability['rand_index']:.2f}."
        if stability["only_outliers"]:
            cause = "The cut mostly splits off stray samples. Check them, or ask for another number of subgroups."
        elif stability["explained"] <= stability["explained_by_chance"]:
            cause += " Genes that vary independently of each other would give clusters about as distinct."
        warnings.append(f"{cause} Trust only genes with a high selection frequency.")
    if np.isnan(analysis.rule.border):
        warnings.append(
            "There is no border between unexpressed and expressed: one component prevails throughout, "
            "so the posteriors separate little. Check the scale, or analyse more genes."
        )
    if is_centred(analysis.matrix.log10):
        warnings.append(CENTRED)
    if len(analysis.matrix.genes) < _FEW_GENES:
        warnings.append(f"The mixture rests on only {len(analysis.matrix.genes)} genes, so its border is uncertain.")
    if small := [group["name"] for group in result["groups"] if group["size"] < FEWEST_IN_A_SUBGROUP]:
        part = "took no part in selecting genes" if len(result["groups"]) - len(small) > 1 else "may be outliers"
        warnings.append(f"Groups of fewer than {FEWEST_IN_A_SUBGROUP} samples {part}: {in_words(small)}.")
    if 0 < min((group["size"] for group in result["groups"] if group["known"]), default=0) < _FEW_SAMPLES and not small:
        warnings.append(
            f"With fewer than {_FEW_SAMPLES} samples in a group, genes differ by chance, and subsamples are too alike "
            "for the selection frequency to show it."
        )
    if params["clusters"] and result["groups"][-1]["known"]:
        warnings.append(
            f"Every sample has a known {params['groups']}, so the subgroups took no part in selecting genes. "
            "To compare subgroups with some of its classes, hold only those fixed."
        )
    if len(result["rounds"]) < params["rounds"]:
        done = f"{len(result['rounds'])} of {params['rounds']} rounds"
        warnings.append(f"ABC analysis stopped after {done}: too few differences were left, or all were equal.")
    if result["mixture"]["missing"]:
        missing = plural(result["mixture"]["missing"], "missing value")
        warnings.append(f"{missing} stayed out of the mixture and the means; clustering used each gene's mean there.")
    if result["absent_genes"]:
        warnings.append(f"The matrix lacks {len(result['absent_genes'])} of the genes asked for.")
    if result["left_out"]:
        warnings.append(f"The analysis left out {plural(len(result['left_out']), 'sample')}, listed below.")
    return warnings


def _rounded(values: FloatArray) -> list[float]:
    return np.round(values, 4).tolist()
