"""An analysis's methods, as a paragraph for a manuscript."""

from apps.core.wording import joined
from apps.expression.params import BayesAbcParams
from apps.expression.results import BayesAbcResult
from cytocore.expression.design import FEWEST_IN_A_SUBGROUP, MOST_RESAMPLED, SUBSAMPLE_SHARE
from cytocore.expression.differences import SATURATED


def methods(result: BayesAbcResult, params: BayesAbcParams) -> str:
    fit = result.mixture
    genes = "CD genes" if params.cd_genes or not params.genes else "genes"
    chosen = f" (the number chosen by {params.components.upper()})" if isinstance(params.components, str) else ""
    sentences = [
        f"The expression of {len(result.all_genes):,} {genes} in {len(result.samples):,} samples was analysed by "
        f"combined Bayesian and ABC analysis (Thrun et al., Bioengineering 2022). {result.preparation}",
        f"A mixture of {fit.components} Gaussians{chosen} was fitted to all detected values by maximum likelihood, "
        "and each value was replaced by its posterior probability of being expressed, held monotone in the value; "
        "undetected values were given 0.",
    ]
    if fit.border is not None:
        sentences.append(f"The decision border was {fit.border:.2f} on the log10 scale.")
    if known := joined([group.name for group in result.groups if group.known and group.size]):
        sentences.append(f'Of the annotation "{params.groups}", {known} formed known groups, which were held fixed.')
    who = "the other samples" if known and not result.all_known else "all samples"
    cut = f"into {params.clusters}" if params.clusters else "at the largest jump in merge height"
    sentences += [
        f"Ward's method clustered {who} by the Euclidean distances of their posteriors, and the tree was cut {cut}.",
        "For each pair of groups and each gene, p_deg was twice the difference of the mean posteriors, and Cohen's d "
        "that difference over the pooled standard deviation.",
    ]
    if result.rounds:
        thresholds = joined([f"{done.threshold:.2f}" for done in result.rounds])
        with_b = ", keeping sets A and B of the last round" if params.keep_b else ""
        sentences.append(
            "Computed ABC analysis (Ultsch and Lötsch, PLoS ONE 2015) of |p_deg| between groups of at least "
            f"{FEWEST_IN_A_SUBGROUP} samples was applied recursively to its set A, with thresholds of {thresholds}"
            f"{with_b}; differences of {SATURATED} or more were always kept."
        )
    sentences.append(
        f"Stability and selection frequencies come from {params.resamples} subsamples of {SUBSAMPLE_SHARE:.0%} of "
        f"the patients (at most {MOST_RESAMPLED:,}), with the mixture held fixed."
    )
    if result.has_tests:
        sentences.append(
            "Between known groups, each gene's log values had a moderated t-test (Smyth 2004), with Benjamini and "
            "Hochberg's q-values."
        )
    if not result.all_known:
        sentences.append("Differences of subgroups get no p-values, since the same genes define them.")
    if result.survival:
        sentences.append(f"The groups' {result.survival.time} was compared by Kaplan-Meier curves and a log-rank test.")
    return " ".join(sentences)
