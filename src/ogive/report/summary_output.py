"""What the options of Mplus's OUTPUT command add to a summary."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from ogive.data.recoding import label
from ogive.errors import InputError
from ogive.inference.estimated import Estimated
from ogive.inference.estimates import Estimates
from ogive.inference.indices import normal_p
from ogive.inference.moments import (
    MeanCovariance,
    category_proportions,
    implied_moments,
    missing_patterns,
)
from ogive.inference.saturated import Saturated, Unavailable
from ogive.inference.standardize import KINDS, r_squared, standardized
from ogive.numerics.arrays import FloatArray
from ogive.report.summary_estimates import in_groups, row_name, row_tables
from ogive.report.table import Block, Heading, Paragraph, PValue, Table

_MOST_ROWS = 50


def output_blocks(fit: Estimated, rows: Estimates, requests: Iterable[str]) -> list[Block]:
    """A request such as "least index 10" sets the smallest modification index shown."""
    wanted, blocks = set(requests), []
    least = next((float(w.split()[-1]) for w in wanted if w.startswith("least index")), 3.84)
    parts = dict(_PARTS)
    parts["modindices"] = "Modification indices", partial(_modification_indices, least)
    for name, (heading, write) in parts.items():
        if name in wanted or (name == "rsquare" and not wanted.isdisjoint(KINDS)):
            try:
                part = list(write(fit, rows))
            except Unavailable as reason:
                part = [Paragraph(f"Not available: {reason}.")]
            except InputError as reason:
                part = [Paragraph(str(reason))]
            blocks += [Heading(heading), *(part or [Paragraph("This model has none.")])]
    return blocks


def matrix_table(title: str, names: Sequence[str], values: FloatArray) -> Table:
    """A vector as a column, or the lower triangle of a symmetric matrix."""
    if values.ndim == 1:
        return Table.of(("", ""), zip(names, values, strict=True), title)
    lower = np.where(np.tri(len(names), dtype=bool), values, np.nan)
    return Table.of(("", *names), ((n, *r) for n, r in zip(names, lower, strict=True)), title)


def _standardized(kind: str, fit: Estimated, rows: Estimates) -> list[Block]:
    estimate, se = standardized(fit, rows, kind)
    z = estimate / se
    table = np.column_stack([estimate, se, z, normal_p(z)])
    lines = [[int(k)] for k in np.flatnonzero(~np.isnan(estimate) & (rows.free | (estimate != 0)))]

    def cells(line: list[int]) -> list:
        return [*table[line[0], :3], PValue(table[line[0], 3])]

    columns = ("Estimate", "S.E.", "Est./S.E.", "p")
    tables = row_tables(fit.model, rows, columns, cells, lines)
    if fit.model.person_columns:
        tables.append(Paragraph("Rows whose variances differ by person are left out."))
    return tables


def _r_squared(fit: Estimated, rows: Estimates) -> Iterator[Block]:
    for group, where in _groups(fit):
        shares = [(n, *each) for n, each in r_squared(fit, group).items() if np.isfinite(each[0])]
        if shares:
            yield Table.of(("", "Estimate", "S.E."), shares, f"Variance explained{where}")


def _intervals(fit: Estimated, rows: Estimates) -> list[Block]:
    limits = [rows.interval(level) for level in (0.99, 0.95, 0.9)]
    table = np.array([*(x for x, _ in limits), rows.estimate, *(x for _, x in limits[::-1])]).T
    columns = ("0.5%", "2.5%", "5%", "Estimate", "95%", "97.5%", "99.5%")
    lines = [[int(k)] for k in np.flatnonzero(~np.isnan(table[:, -1]))]
    return row_tables(fit.model, rows, columns, lambda line: table[line[0]].tolist(), lines)


def _sample_statistics(fit: Estimated, rows: Estimates) -> Iterator[Block]:
    model = fit.model
    if model.categorical:
        body = [
            (
                name,
                label(category),
                round(count),
                share,
            )
            for name in model.categorical
            for counts in [np.array(fit.facts.counts[name])]
            for category, count, share in zip(
                fit.facts.categories[name], counts, counts / max(counts.sum(), 1), strict=True
            )
        ]
        yield Table.of(("", "Category", "People", "Proportion"), body, "Categories, unweighted")
    if fit.options.least_squares:
        from ogive.inference.least_squares_listings import sample_statistics

        yield from (matrix_table(*each) for each in sample_statistics(fit))
    elif names := model.continuous + model.covariates:
        for group, where in _groups(fit):
            yield from _moment_tables(names, _observed(fit, group), where)


def _residuals(fit: Estimated, rows: Estimates) -> Iterator[Block]:
    model = fit.model
    if fit.options.least_squares:
        from ogive.inference.least_squares_listings import residuals

        yield from (matrix_table(*each) for each in residuals(fit))
        return
    for group, where in _groups(fit):
        if model.categorical:
            yield _proportion_table(fit, group, where)
        if model.continuous:
            names = model.continuous + model.covariates
            observed, implied = _observed(fit, group), implied_moments(fit, group, model.continuous)
            means = zip(
                names, observed.mean, implied.mean, observed.mean - implied.mean, strict=True
            )
            yield Table.of(("", "Sample", "Model", "Residual"), means, f"Means{where}")
            for title, values in (
                ("Model covariances", implied.covariance),
                ("Residual covariances", observed.covariance - implied.covariance),
                ("Residual correlations", observed.correlation - implied.correlation),
            ):
                yield matrix_table(title + where, names, values)


def _proportion_table(fit: Estimated, group: int, where: str) -> Table:
    body = [
        (name, label(category), seen, expected, seen - expected)
        for name in fit.model.categorical
        for category, seen, expected in zip(
            fit.facts.categories[name], *category_proportions(fit, group, name), strict=True
        )
    ]
    note = (
        "Over the people with an answer. Dropout that depends on earlier answers leaves residuals."
    )
    columns = ("", "Category", "Sample", "Model", "Residual")
    return Table.of(columns, body, f"Category proportions{where}", note)


def _patterns(fit: Estimated, rows: Estimates) -> Iterator[Block]:
    sample, names = fit.data("Listing missing-data patterns"), fit.model.outcomes
    for group, where in _groups(fit):
        patterns, people, coverage = missing_patterns(sample.take(sample.group == group), names)
        body = [
            ("".join(np.where(pattern, "x", ".")), round(count))
            for pattern, count in zip(patterns[:_MOST_ROWS], people, strict=False)
        ]
        note = f"x marks an observed outcome, in the order {', '.join(names)}."
        if len(patterns) > _MOST_ROWS:
            note += f" These are the commonest of {len(patterns):,} patterns."
        yield Table.of(("Pattern", "People"), body, f"Patterns{where}", note)
        yield matrix_table(f"Proportion of people with both outcomes{where}", names, coverage)


def _numbering(fit: Estimated, rows: Estimates) -> list[Block]:
    parameters = fit.system.parameters
    new = [parameters.position.get(each.name) for each in fit.model.new]
    numbers = [*parameters.row_position, *new]

    def cells(line: list[int]) -> list:
        k, number = line[0], numbers[line[0]]
        if number is None:
            return [None, rows.label[k], None if rows.free[k] else rows.estimate[k]]
        return [number + 1, rows.label[k], parameters.starts[number]]

    note = "Rows with one number are equal. Starting values that are not stated come from the data."
    columns, lines = ("Number", "Label", "Fixed or starting value"), range(len(numbers))
    return row_tables(fit.model, rows, columns, cells, ([k] for k in lines), note=note)


def _latent_moments(fit: Estimated, rows: Estimates) -> Iterator[Block]:
    model = fit.model
    for group, where in _groups(fit) if model.latent else ():
        moments = implied_moments(fit, group, model.latent)
        yield from _moment_tables(model.latent + model.covariates, moments, where)


def _modification_indices(least: float, fit: Estimated, rows: Estimates) -> Iterator[Block]:
    from ogive.inference.modification import modification_indices

    found, several = modification_indices(fit), len(fit.model.groups) > 1
    keys = ("group", "lhs", "op", "rhs", "mi", "epc")
    body = [
        (_statement(lhs, op, rhs) + f" ({group})" * several, index, change)
        for group, lhs, op, rhs, index, change in zip(*(found[key] for key in keys), strict=True)
        if index >= least
    ]
    if not body:
        yield Paragraph(f"No modification index reaches {least:g}.")
    else:
        note = f"The largest of the {len(body)} that reach {least:g}." * (len(body) > _MOST_ROWS)
        yield Table.of(("", "M.I.", "Expected change"), body[:_MOST_ROWS], note=note)


def _statement(lhs: str, op: str, rhs: str) -> str:
    return {"~1": "[{}]", "|": "[{}]", "~*~": "{{{}}}"}.get(op, "{}").format(row_name(lhs, op, rhs))


def _groups(fit: Estimated) -> list[tuple[int, str]]:
    return [(group, in_groups(fit.model, [group])) for group in range(len(fit.model.groups))]


def _observed(fit: Estimated, group: int) -> MeanCovariance:
    sample, model = fit.data("Sample statistics"), fit.model
    return MeanCovariance(*Saturated(sample, group, model.continuous, model.covariates).moments())


def _moment_tables(names: Sequence[str], moments: MeanCovariance, where: str) -> Iterator[Table]:
    yield matrix_table(f"Means{where}", names, moments.mean)
    yield matrix_table(f"Covariances{where}", names, moments.covariance)
    yield matrix_table(f"Correlations{where}", names, moments.correlation)


_PARTS: dict[str, tuple[str, Callable[[Estimated, Estimates], Iterable[Block]]]] = {
    **{k: (f"Standardised estimates ({k.upper()})", partial(_standardized, k)) for k in KINDS},
    "rsquare": ("R-square", _r_squared),
    "cinterval": ("Confidence limits", _intervals),
    "sampstat": ("Sample statistics", _sample_statistics),
    "patterns": ("Missing data", _patterns),
    "residual": ("Residuals", _residuals),
    "tech1": ("Parameter numbers (TECH1)", _numbering),
    "tech4": ("Moments of the latent variables (TECH4)", _latent_moments),
}
