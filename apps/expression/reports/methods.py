"""An analysis's methods, as a paragraph for a manuscript."""

from typing import Any

from apps.expression.wording import in_words
from cytocore.expression.design import FEWEST_IN_A_SUBGROUP, MOST_RESAMPLED, SUBSAMPLE_SHARE
from cytocore.expression.differences import SATURATED


def methods(result: dict[str, Any], params: dict[str, Any]) -> str:
    fit, rounds = result["mixture"], result["rounds"]
    genes = f"{len(result['genes']) + len(result['other_genes']):,} {'' if params['genes'] else 'CD '}genes"
    samples = sum(group["size"] for group in result["groups"])
    chosen = f" (the number chosen by {params['components'].upper()})" if isinstance(params["components"], str) else ""
    border = "" if fit["border"] is None else f" The decision border was {fit['border']:.2f} on the log10 scale."
    known = in_words([group["name"] for group in result["groups"] if group["known"]])
    who = "the other samples" if known and not result["groups"][-1]["known"] else "all samples"
    cut = f"into {params['clusters']}" if params["clusters"] else "at the largest jump in merge height"
    thresholds = in_words([f"{done['threshold']:.2f}" for done in rounds])
    sentences = [
        f"The expression of {genes} in {samples:,} samples was analysed by combined Bayesian and ABC analysis "
        f"(Thrun et al., Bioengineering 2022). {result['preparation']}",
        f"A mixture of {fit['components']} Gaussians{chosen} was fitted to all detected values by maximum likelihood, "
        "and each value was replaced by its posterior probability of being expressed, held monotone in the value; "
        f"undetected values were given 0.{border}",
        f'Of the annotation "{params["groups"]}", {known} formed known groups, which were held fixed.' if known else "",
        f"Ward's method clustered {who} by the Euclidean distances of their posteriors, and the tree was cut {cut}.",
        "For each pair of groups and each gene, p_deg was twice the difference of the mean posteriors, and Cohen's d "
        "that difference over the pooled standard deviation.",
        f"Computed ABC analysis (Ultsch and Lötsch, PLoS ONE 2015) of |p_deg| between groups of at least "
        f"{FEWEST_IN_A_SUBGROUP} samples was applied recursively to its set A, with thresholds of {thresholds}"
        f"{', keeping sets A and B of the last round' if params['keep_b'] else ''}; differences of {SATURATED} or more "
        "were always kept."
        if rounds
        else "",
        f"Stability and selection frequencies come from {params['resamples']} subsamples of {SUBSAMPLE_SHARE:.0%} of "
        f"the patients (at most {MOST_RESAMPLED:,}), with the mixture held fixed.",
        "" if result["groups"][-1]["known"] else "Genes get no p-values, since the same genes define the subgroups.",
    ]
    return " ".join(filter(None, sentences))
