"""Checks of a growth model that its summary shows. None of them runs in the fit itself."""

from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from ogive.analyses.checks_fit import same_wave_check, shape_check, shares_means
from ogive.analyses.checks_larger import wald_of
from ogive.analyses.result import Fit
from ogive.data.coding import far_code_alerts
from ogive.data.sample import Sample
from ogive.errors import InputError, listing
from ogive.inference.predict_profile import occasion_times, presence, time_bands
from ogive.model.curve import Curve
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray
from ogive.report.table import Alert, Block, Cell, Heading, Paragraph, PValue, Table

LEAST_OVERLAP = 0.25
"""Sets of people barely overlap when under this share of either lies in the other's times."""


def check(fit: Fit) -> list[Block]:
    model = fit.model
    blocks: list[Block] = [*map(Alert, far_codes(model, fit.sample))] if fit.sample else []
    if not model.curves:
        return blocks
    blocks += [Heading("Checks of the growth model"), *joint_tests(fit)]
    if fit.sample is None:
        return [*blocks, Paragraph("The other checks need the raw data, which were not saved.")]
    for curve in model.curves:
        blocks.append(remaining(model, curve, fit.sample))
    blocks += dict.fromkeys(a for curve in model.curves for a in overlap(model, curve, fit.sample))
    for curve in model.curves:
        blocks += shape_check(fit, curve)
    for pair in combinations(model.curves, 2):
        blocks += same_wave_check(fit, *pair)
    return blocks


def far_codes(model: Model, sample: Sample) -> list[str]:
    sources = (source.column for curve in model.curves for source in curve.sources)
    times = (time for curve in model.curves for time in curve.times if isinstance(time, str))
    names = (*model.continuous, *model.covariates, *sources, *model.moderators, *times)
    return far_code_alerts({name: sample.columns[name] for name in names})


def joint_tests(fit: Fit) -> list[Block]:
    """A Wald test for each covariate that takes several columns, on each thing it predicts."""
    model = fit.model
    rows: list[tuple[Cell, ...]] = []
    terms = {c: t for t in model.curves[0].terms if len(t.columns) > 1 for c in t.columns}
    process = {name: curve.name for curve in model.curves for name in curve.outcomes}
    positions: dict[tuple[str, str], dict[int, None]] = {}
    for row, position in zip(model.parameters, fit.system.parameters.row_position, strict=True):
        if row.op == "~" and row.rhs in terms and position is not None:
            for target in (process.get(row.lhs, row.lhs), ""):
                positions.setdefault((terms[row.rhs].name, target), {})[position] = None
    for (term, target), tested in sorted(positions.items(), key=lambda x: (x[0][0], not x[0][1])):
        if target or sum(name == term for name, _ in positions) > 2:
            try:
                test = wald_of(fit, list(tested))
            except InputError:  # too few clusters for so many effects
                rows.append((term, target or "all", None, len(tested), "no test"))
                continue
            rows.append((term, target or "all", test.statistic, test.df, PValue(test.p)))
    columns = ("Covariate", "Effect on", "Wald chi-square", "df", "p")
    return [Table.of(columns, rows, "Joint tests of categorical covariates")] if rows else []


def remaining(model: Model, curve: Curve, sample: Sample) -> Table:
    """How many people were seen at each wave, and how many were seen then or later."""
    seen = presence(model, curve, sample)
    people = np.ones(len(sample)) if sample.frequencies is None else sample.frequencies
    times = np.array(curve.times) if _is_shared(model, curve, sample) else None
    if times is None:
        waves = [f"occasion {k + 1}" for k in range(len(seen))]
    else:
        distinct, wave = time_bands(times, shared=True)
        seen = np.array([seen[wave == k].any(0) for k in range(len(distinct))])
        waves = [f"{curve.time_name} {time:.4g}" for time in distinct]
    later = np.logical_or.accumulate(seen[::-1])[::-1]
    rows = [
        (wave, round(now), round(100 * now / sample.size), round(then))
        for wave, now, then in zip(waves, seen @ people, later @ people, strict=True)
    ]
    columns = ("Wave", "Observed", "Percent", "Observed then or later")
    return Table.of(columns, rows, f"People at each wave of {curve.name}")


def overlap(model: Model, curve: Curve, sample: Sample) -> Iterator[Alert]:
    """An alert for each variable whose levels are compared but seen at different times."""
    seen = presence(model, curve, sample)
    times = _own_times(model, curve, sample)
    for sets in _compared(model, curve, sample):
        own = {name: times[seen & members] for name, members in sets.items()}
        spans = {name: np.quantile(t, [0.05, 0.95]) for name, t in own.items() if len(t)}
        apart = {
            name: None
            for one, other in permutations(spans, 2)
            if np.mean(own[one] == np.clip(own[one], *spans[other])) < LEAST_OVERLAP
            for name in (one, other)
        }
        if apart:
            ranges = (f"{name}: {spans[name][0]:.3g} to {spans[name][1]:.3g}" for name in apart)
            yield Alert(
                f"People being compared barely overlap in {curve.time_name} (the middle 90% for "
                f"{listing(ranges)}). Their differences rest on the curve's shape where one of "
                "them has few data, and can change sign under another shape."
            )


def _compared(model: Model, curve: Curve, sample: Sample) -> Iterator[dict[str, np.ndarray]]:
    """The members of each group, and of each level of each categorical covariate."""
    if not shares_means(model, curve):
        yield {f"group {name}": sample.group == k for k, name in enumerate(model.groups)}
    used = {row.rhs for row in model.parameters if row.op == "~" and row.lhs in curve.factors}
    behind = {
        c for term in curve.terms if used.intersection(term.columns) for c in term.source_columns
    }
    nominal = {s.variable for s in curve.sources if s.level is not None and s.column in behind}
    for variable in sorted(nominal):
        own = [s for s in curve.sources if s.variable == variable and s.level is not None]
        yield {f"{variable} {s.level}": sample.columns[s.column] == 1 for s in own}
    dummies = {source.column for source in curve.sources if source.level is not None}
    for name in sorted((behind or used).intersection(sample.columns) - dummies):
        if len(values := np.unique(column := sample.columns[name])) == 2:
            yield {f"{name} {value:g}": column == value for value in values}


def _is_shared(model: Model, curve: Curve, sample: Sample) -> bool:
    tables = [occasion_times(model, curve, sample, g) for g in range(len(model.groups))]
    return all(each.shape[1] == 1 and (each == tables[0]).all() for each in tables)


def _own_times(model: Model, curve: Curve, sample: Sample) -> FloatArray:
    """Occasions by people."""
    times = np.empty((len(curve.outcomes), len(sample)))
    for group in range(len(model.groups)):
        np.copyto(times, occasion_times(model, curve, sample, group), where=sample.group == group)
    return times
