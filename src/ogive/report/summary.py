"""The parts of a fit's summary: what needs attention, the data and method, and the fit."""

from collections.abc import Iterator, Mapping

from ogive.data.recoding import label
from ogive.errors import listing
from ogive.estimation.objective import Bound
from ogive.inference.estimated import Estimated
from ogive.inference.measures import Assessment
from ogive.inference.propriety import faults
from ogive.inference.response_table import LEAST_EXPECTED
from ogive.model.system import categorical_predictors
from ogive.model.table import Model
from ogive.report.summary_estimates import in_groups, span
from ogive.report.table import Alert, Block, Cell, Heading, Paragraph, PValue, Table

ERROR_SOURCES = {
    "ML": "from the observed information",
    "MLF": "from first derivatives",
    "WLS": "from the weight matrix",
}
_LEAST_SQUARES = {
    "WLS": "weighted least squares with the full weight matrix",
    "WLSM": "diagonally weighted least squares, mean-adjusted test",
    "WLSMV": "diagonally weighted least squares, mean- and variance-adjusted test",
    "ULSMV": "unweighted least squares, mean- and variance-adjusted test",
}
_TESTS = (
    ("Chi-square test of fit", "chisq", "df", "p"),
    ("Baseline model", "baseline_chisq", "baseline_df", ""),
    ("Pearson, response table", "pearson_chisq", "table_df", "pearson_p"),
    ("Likelihood ratio, response table", "lr_chisq", "table_df", "lr_p"),
    ("Wald test of MODEL TEST", "wald", "wald_df", "wald_p"),
)
MEASURE_NAMES = {
    "n_parameters": "Free parameters",
    "loglik": "Log-likelihood",
    "loglik_scaling": "Log-likelihood scaling correction (MLR)",
    "unrestricted_loglik": "Log-likelihood, unrestricted model",
    "deviance": "Deviance",
    "aic": "AIC",
    "bic": "BIC",
    "adjusted_bic": "BIC, adjusted for sample size",
    "chisq_scaling": "Chi-square scaling correction",
    "rmsea": "RMSEA",
    "rmsea_lower": "RMSEA, lower limit of 90% interval",
    "rmsea_upper": "RMSEA, upper limit of 90% interval",
    "rmsea_p": "Probability that RMSEA <= 0.05",
    "cfi": "CFI",
    "tli": "TLI",
    "srmr": "SRMR",
}
_FEW_CLUSTERS = 20


def alerts(fit: Estimated) -> Iterator[Alert]:
    model, facts = fit.model, fit.facts
    for group, names in faults(fit):
        fault = (
            f"the variance of {names[0]} is negative"
            if len(names) == 1
            else f"the covariances of {listing(names)} are impossible, as a correlation beyond 1 is"
        )
        yield Alert(
            f"The solution is improper: {fault}{in_groups(model, [group])}. No population has "
            "such values. Simplify the model, or fit it with the default bounds."
        )
    yield from (Alert(_bound_text(model, bound)) for bound in fit.bounds)
    if 0 < facts.clusters - max(facts.strata - 1, 0) < _FEW_CLUSTERS:
        yield Alert(
            f"There are only {facts.clusters} clusters, so the standard errors may be too small."
        )
    if facts.lone_clusters and facts.strata:
        yield Alert(
            f"{facts.lone_clusters} of the strata have only one cluster. Each is compared with "
            "the overall mean, which makes the standard errors conservative."
        )


def overview(fit: Estimated, error_source: str) -> list[Block]:
    model, facts, estimator = fit.model, fit.facts, fit.options.estimator
    lines = [("People", _count(facts.people))]
    lines += [("Dropped", f"{count:,}: {reason}") for reason, count in facts.dropped]
    if len(model.groups) > 1:
        sizes = zip(model.groups, facts.group_sizes, strict=True)
        what = "Known classes" if model.known_classes else "Groups"
        lines.append((what, listing((f"{name} ({_count(size)})" for name, size in sizes), 12)))
    design = [
        f"{facts.clusters:,} clusters" * bool(facts.clusters),
        f"{facts.strata:,} strata" * bool(facts.strata),
        "sampling weights" * facts.weighted,
    ]
    scales: dict[tuple, list[str]] = {}
    for name in model.categorical:
        scales.setdefault(tuple(facts.categories.get(name, ())), []).append(name)
    lines += [("Design", ", ".join(filter(None, design))), ("Continuous", span(model.continuous))]
    lines += [
        ("Categorical", f"{span(names)}: {' < '.join(map(label, categories))}")
        for categories, names in list(scales.items())[:6]
    ]
    lines += [
        ("Covariates", span(_covariate_names(model), 8)),
        ("Factors", span(model.latent, 8)),
        ("Estimator", f"{estimator}: {_LEAST_SQUARES.get(estimator, 'maximum likelihood')}"),
        ("Standard errors", error_source),
        ("Link", _link_text(fit) if model.categorical else ""),
        ("Integration", _integration_text(fit)),
        ("Converged", f"in {fit.iterations} iteration{'s' * (fit.iterations != 1)}"),
    ]
    blocks: list[Block] = [Table.of(("", ""), (line for line in lines if line[1]))]
    if predictors := categorical_predictors(model):
        how = (
            "its latent response, not its observed category"
            if fit.options.least_squares
            else "its observed value, coded 0, 1, ... in the order of its categories"
        )
        blocks.append(Paragraph(f"As a predictor, {' or '.join(predictors)} enters as {how}."))
    return [Heading("Data and method"), *blocks]


def fit_blocks(fit: Estimated, assessment: Assessment) -> list[Block]:
    measures = assessment.measures
    named = ((name, measures[key]) for key, name in MEASURE_NAMES.items() if key in measures)
    blocks: list[Block] = [Heading("Model fit"), Table.of(("", ""), named)]
    tests: list[tuple[Cell, ...]] = [
        (name, measures[key], measures.get(df), PValue(measures[p]) if p in measures else None)
        for name, key, df, p in _TESTS
        if key in measures
    ]
    if tests:
        note = " ".join(_test_notes(fit, measures))
        blocks.append(Table.of(("", "Chi-square", "df", "p"), tests, note=note))
    return [*blocks, *map(Paragraph, assessment.gaps)]


def _covariate_names(model: Model) -> list[str]:
    """As the caller wrote them, so that a time-varying one stands once."""
    terms = (term for curve in model.curves for term in curve.terms)
    written = {column: term.name for term in terms for column in term.columns}
    columns = (*model.covariates, *(name for name in model.person_columns if name in written))
    return list(dict.fromkeys(written.get(name, name) for name in columns))


def _test_notes(fit: Estimated, measures: Mapping[str, float]) -> Iterator[str]:
    if fit.bounds and ("chisq" in measures or "table_df" in measures):
        yield (
            "A bound holds, so the chi-square is that of the best proper solution, and is "
            "conservative: it is no smaller than an improper solution's."
        )
    if "chisq" in measures and fit.options.estimator not in ("ML", "MLF", "WLS"):
        yield "This chi-square is corrected, so do not subtract two of them: use ogive.compare."
    if left_out := measures.get("table_cells_left_out"):
        yield f"Observed cells left out as expected under {LEAST_EXPECTED} times: {left_out}."
    if "table_df" in measures:
        if fit.facts.weighted or fit.facts.clusters:
            yield "With a survey design the table's statistics have no p-value."
        elif fit.facts.people < 5 * measures["table_cells"]:
            yield (
                f"The table is sparse ({measures['table_cells']:,} cells for "
                f"{_count(fit.facts.people)} people), so its p-values are unreliable."
            )


def _bound_text(model: Model, bound: Bound) -> str:
    names, where = span(bound.names, 8), in_groups(model, bound.groups)
    if bound.kind == "constraint":
        return (
            f"The constraint {names} holds as an equality: the data would go beyond it. Standard "
            "errors take that equality as known."
        )
    if bound.kind == "turning":
        return (
            f"The estimate of {names} is where the model turns back, as a square does at zero: the "
            "data would go beyond it. Standard errors take it as known."
        )
    if bound.kind == "variance":
        return (
            f"The variance of {names} is at its bound of zero{where}: the data show no variation "
            "in it beyond what the rest of the model explains. It has no standard error or Wald "
            "test, and the other standard errors take it as known."
        )
    size = len(bound.names)
    meaning = (
        "they are perfectly correlated"
        if size == 2
        else f"they vary in only {size - bound.deficiency} of {size} directions, so one "
        "combination of them is perfectly predicted by the rest"
    )
    return (
        f"The covariance matrix of {names} is singular{where}: {meaning}. This is the best proper "
        "solution. It can be chance, or a sign of a missing term or of a factor too many. "
        "Standard errors take the singularity as known."
    )


def _link_text(fit: Estimated) -> str:
    model = fit.model
    if model.parameterization == "delta":
        return "probit, delta scale: latent responses have variance 1 unless a scale factor is set"
    if model.link == "logit":
        return "logit: latent responses have residual variance pi^2/3"
    stated = any(set(model.categorical) & each for each in fit.system.stated_variances)
    return (
        f"probit{', theta scale' * fit.options.least_squares}: latent responses have residual "
        f"variance 1{' unless listed' * stated}"
    )


def _integration_text(fit: Estimated) -> str:
    if (used := fit.integration) is None:
        return "" if fit.options.least_squares or not fit.model.categorical else "none needed"
    return (
        f"{used.rule}; {used.dimensions} dimension{'s' * (used.dimensions != 1)}, {used.nodes:,} "
        f"nodes; log-likelihood error {used.error:.1g}"
    )


def _count(people: float) -> str:
    return f"{people:,.10g}"
