"""How many factors lie behind a set of items: `dimensionality` and Mplus's TYPE = EFA."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.analyses.arguments import choice, listed, whole_number
from ogive.analyses.dimensionality_result import DependentPair, Dimensionality, FactorSolution
from ogive.analyses.result import Fit, estimate
from ogive.data.coding import build_sample, category_codes
from ogive.data.sample import Sample
from ogive.errors import EstimationError, InputError, listing
from ogive.estimation.polychoric import correlation_matrix, too_large
from ogive.inference.dependence import (
    Dependence,
    DrawnResiduals,
    chance_eigenvalues,
    least_squares_dependence,
)
from ogive.inference.indices import normal_p
from ogive.model.exploratory import exploratory_model, most_factors
from ogive.model.graph import reached_from
from ogive.model.options import Options
from ogive.model.system import LINK_VARIANCE
from ogive.model.table import Link, Model
from ogive.numerics.arrays import FloatArray
from ogive.numerics.rotation import ROTATIONS, principal_axes, rotate

METHODS = ("auto", "least-squares", "likelihood")
MOST_UNSEEN = 0.2
"""The share of pairs never seen together above which the check is by likelihood."""
MOST_ITEMS_FOR_TWO = 40
"""By likelihood, longer scales get one factor by default, and a test of its residuals."""
FEWEST_ANSWERS = 5
"""An item with fewer answers beside its commonest has no finite slope to speak of."""
SALIENT = 0.3
DEPENDENT = 0.2
STEEPEST = 14.0
"""The limit on a loading under ML, in residual standard deviations."""


def dimensionality(
    data: Any,
    items: Sequence[str],
    by: str | Sequence[str] | None = None,
    *,
    max_factors: int | None = None,
    reverse: Iterable[str] = (),
    collapse: Mapping[Any, Any] | None = None,
    method: str = "auto",
    seed: int = 0,
) -> Dimensionality:
    """Check whether binary or ordinal items measure one thing.

    Args:
        data: A DataFrame with one row for each person.
        items: At least three columns.
        by: A column, a cut such as "age>=12", or a list of them. The check is repeated within
            each level.
        max_factors: Fit 1 to this many factors. By default, one more than parallel analysis
            suggests and at least 3, as far as the items allow.
        reverse: Items that are keyed the other way round.
        collapse: A number for each answer, to merge categories.
        method: "least-squares" works from polychoric correlations. "likelihood" does not need
            items to be seen together, and "auto" turns to it where many pairs never are.
        seed: For the shuffles of parallel analysis and the likelihood check's draws.
    """
    from ogive.analyses.irt_data import read_items
    from ogive.data.frame import Frame

    method = choice(method, METHODS, "method")
    seed = whole_number(seed, "seed", 0)
    max_factors = None if max_factors is None else whole_number(max_factors, "max_factors", 1)
    frame = Frame(data)
    columns = read_items(frame, items, reverse, collapse)[1]
    levels = {term: frame.levels(term) for term in listed(by)}
    overall = _check(columns, max_factors, method, seed)
    groups, alerts = {}, list(overall.alerts)
    for term, each in levels.items():
        for code in np.unique(each.codes[each.codes >= 0]):
            name = f"{term}={each.names[code]}" if term in frame else each.names[code]
            inside = {item: column[each.codes == code] for item, column in columns.items()}
            try:
                groups[name] = _check(inside, max_factors, method, seed)
            except (InputError, EstimationError) as error:
                alerts.append(f"No check is possible within {name}. {error}")
    return replace(overall, groups=groups, alerts=tuple(alerts))


def explore(
    sample: Sample,
    continuous: Sequence[str],
    categorical: Sequence[str],
    counts: Iterable[int],
    options: Options,
    *,
    rotation: str = "geomin",
    link: Link = "logit",
    title: str = "",
    notes: Iterable[str] = (),
) -> Dimensionality:
    """Exploratory factor analysis of a coded sample, for each count of factors."""
    rotation = choice(rotation, list(ROTATIONS), "rotation")
    study = _Study(sample, _outline(continuous, categorical, options, link), options, rotation)
    result = study.by_correlations(list(counts))
    if not study.fits:
        problems = " ".join(f"With {s.factors}: {s.problem}" for s in result.solutions)
        raise EstimationError(f"No count of factors has a solution. {problems}")
    title = title or "Exploratory factor analysis"
    return replace(result, title=title, notes=(*notes, *result.notes))


def _check(
    columns: Mapping[str, FloatArray], max_factors: int | None, method: str, seed: int
) -> Dimensionality:
    sample, unseen = _sample(columns, least=1)
    options, notes = Options("WLSMV", seed=seed), []
    outline = _outline((), list(sample.columns), options)
    if method == "auto" and (unseen > MOST_UNSEEN or too_large(outline, sample)):
        method = "likelihood"
        why = f"{unseen:.0%} of the item pairs are never seen together"
        why = why if unseen > MOST_UNSEEN else "there are too many pairs for least squares"
        notes.append(f"The check is by likelihood, because {why}.")
    if method == "likelihood":
        sample, options = _sample(columns, FEWEST_ANSWERS)[0], Options("ML", seed=seed)
        study = _Study(sample, _outline((), list(sample.columns), options), options)
        result = study.by_likelihood(max_factors or 1 + (len(sample.columns) <= MOST_ITEMS_FOR_TWO))
    else:
        counts = range(1, min(max_factors, len(columns)) + 1) if max_factors else None
        result = _Study(sample, outline, options).by_correlations(counts)
    alerts = []
    if left := [name for name in columns if name not in sample.columns]:
        who = f"fewer than {FEWEST_ANSWERS} people" if method == "likelihood" else "nobody"
        alerts.append(
            f"Left out of the dimensionality check, as {who} gave any but the usual answer: "
            f"{listing(left, 30)}."
        )
    return replace(result, alerts=(*alerts, *result.alerts), notes=(*notes, *result.notes))


def _sample(columns: Mapping[str, FloatArray], least: int) -> tuple[Sample, float]:
    """The items with `least` answers beside their commonest, and the share of unseen pairs."""
    coded = {}
    for name, column in columns.items():
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if counts.sum() - counts.max(initial=0) >= least:
            coded[name] = category_codes(column, values)
    items = list(coded)
    if len(items) < 3:
        raise InputError(f"The check needs three items whose answers vary, and has {len(items)}.")
    sample = build_sample(coded, scales=[[name] for name in items])
    seen = (~np.isnan(sample.matrix(items))).astype(float)
    together = seen.T @ seen > 0
    _check_linked(items, together)
    return sample, float((~together).sum() / (len(items) * (len(items) - 1)))


def _check_linked(items: Sequence[str], together: np.ndarray) -> None:
    linked = reached_from(together.sum(1).argmax(), together)
    if not linked.all():
        raise InputError(
            f"Nobody who answered {listing(np.array(items)[~linked])} answered any of the other "
            "items, so nothing shows whether they measure the same thing. Check them apart."
        )


def _outline(
    continuous: Sequence[str], categorical: Sequence[str], options: Options, link: Link = "logit"
) -> Model:
    model = Model((), tuple(continuous), tuple(categorical), link=link)
    return (
        replace(model, link="probit", parameterization="delta") if options.least_squares else model
    )


class _Study:
    """Fits exploratory models to one sample."""

    def __init__(
        self, sample: Sample, outline: Model, options: Options, rotation: str = "geomin"
    ) -> None:
        self.sample, self.outline, self.options, self.rotation = sample, outline, options, rotation
        self.rng = np.random.default_rng(options.seed)
        self.most = most_factors(len(outline.outcomes))
        self.fits: dict[int, Fit] = {}
        self.solutions: list[FactorSolution] = []
        self.alerts: list[str] = []

    def by_correlations(self, counts: Sequence[int] | None) -> Dimensionality:
        if counts and min(counts) > self.most:
            raise InputError(
                f"{len(self.outline.outcomes)} variables identify at most {self.most} factors, "
                f"not {min(counts)}. Ask for fewer, or add variables."
            )
        if self.options.least_squares and (problem := too_large(self.outline, self.sample)):
            raise InputError(f"{problem} Use the likelihood, or fewer items.")
        matrix = correlation_matrix(self.outline, self.sample)
        whole = principal_axes(matrix, min(3, self.most))[1] if np.isnan(matrix).any() else matrix
        roots = np.linalg.eigvalsh(whole)[::-1]
        chance = chance_eigenvalues(self.outline, self.sample, self.rng)
        suggested = int(np.argmin(np.append(roots > chance, False)))
        for count in counts or range(1, min(max(3, suggested + 1), self.most, 8) + 1):
            self._fit(count, principal_axes(matrix, min(count, self.most))[0])
        evidence = f"In parallel analysis, {suggested} of the eigenvalues exceed chance."
        if roots[1] > 1e-6:
            evidence += f" The first is {roots[0] / roots[1]:.1f} times the second."
        result = self._result(suggested, evidence, roots=roots, chance_roots=chance)
        if not self.options.least_squares or not self.fits:
            return result
        count = self._count_for_pairs(suggested)
        notes = [*result.notes, *self.fits[count].notes]
        if whole is not matrix:
            notes.append("For the eigenvalues, missing correlations are as the others imply them.")
        pairs = self._pairs(least_squares_dependence(self.fits[count]))
        return replace(result, pairs=pairs, pair_factors=count, notes=tuple(notes))

    def by_likelihood(self, max_factors: int) -> Dimensionality:
        self._fit(1, np.full((len(self.outline.outcomes), 1), 0.7))
        if not self.fits:
            raise EstimationError(f"One factor has no solution. {self.solutions[0].problem}")
        residuals = {1: DrawnResiduals(self.fits[1], self.rng)}
        for count in range(2, min(max_factors, self.most) + 1):
            axis = np.linalg.eigh(_off_diagonal(residuals[count - 1].dependence().z))[1][:, -1]
            known = _standardised(self.fits[count - 1])
            rest = np.sqrt(1 - (known**2).sum(1))
            self._fit(count, np.column_stack([known, 0.5 * rest * axis / np.abs(axis).max()]))
            if count not in self.fits:
                break
            residuals[count] = DrawnResiduals(self.fits[count], self.rng)
        solved = [each for each in self.solutions if not each.problem]
        suggested = min(solved, key=lambda each: each.measures["bic"]).factors
        root, chance = residuals[suggested].largest_root()
        evidence = "That has the least BIC. " if len(solved) > 1 else ""
        evidence += (
            f"Given it, the largest eigenvalue of the pairs' residual z is {root:.1f}; the 95th "
            f"percentile by chance is {chance:.1f}."
        )
        if root > chance:
            evidence += " So there may be more factors than that."
            self.alerts.append(
                "The residuals are more related than chance allows, which points to dependent "
                "pairs or a further factor. See the pairs, or raise max_factors."
            )
        count = self._count_for_pairs(suggested)
        pairs = self._pairs(residuals[count].dependence())
        return self._result(suggested, evidence, pairs=pairs, pair_factors=count)

    def _fit(self, count: int, standardised: FloatArray) -> None:
        if count > self.most:
            problem = f"Not fitted, as these variables identify at most {self.most} factors."
            self.solutions.append(FactorSolution(count, problem=problem))
            return
        try:
            fit = self.fits[count] = self._estimate(standardised)
        except EstimationError as error:
            problem = f"No solution, as is common with too many factors. {error}"
            self.solutions.append(
                FactorSolution(count, problem=problem if count > 1 else str(error))
            )
            return
        rotated = rotate(_standardised(fit), self.rotation)
        self.solutions.append(FactorSolution(count, fit.measures, *rotated))

    def _estimate(self, standardised: FloatArray) -> Fit:
        outline, sample = self.outline, self.sample
        cuts = {name: len(sample.categories[name]) - 1 for name in outline.categorical}
        units = np.ones(len(standardised))
        residual = np.sqrt(LINK_VARIANCE[outline.link])
        if outline.parameterization == "theta":
            units = residual / np.sqrt(np.maximum(1 - (standardised**2).sum(1), 1.1 / STEEPEST**2))
        units[: len(outline.continuous)] = [
            np.nanstd(sample.columns[n]) for n in outline.continuous
        ]

        def limited_to(limit: float | None) -> Fit:
            model = exploratory_model(outline, cuts, standardised * units[:, None], limit)
            return estimate(model, sample, self.options)

        if self.options.least_squares or outline.continuous:
            return limited_to(None)
        try:
            return limited_to(STEEPEST * residual)
        except EstimationError:
            if standardised.shape[1] > 1:
                raise
            # A very steep item can stall the climb, and without one factor there is no check.
            return limited_to(STEEPEST * residual / 2)

    def _count_for_pairs(self, suggested: int) -> int:
        """A factor with fewer than three items of its own is a dependent pair in disguise."""
        sound = [
            each.factors
            for each in self.solutions
            if each.loadings is not None
            and each.factors <= suggested
            and (np.abs(each.loadings) > SALIENT).sum(0).min() >= 3
        ]
        return max(sound, default=min(self.fits))

    def _pairs(self, dependence: Dependence) -> tuple[DependentPair, ...]:
        """Pairs whose residual correlation is large, and significant after Bonferroni's rule."""
        names, (correlations, z) = self.outline.outcomes, dependence
        tested = np.triu(np.isfinite(z), 1)
        adjusted = normal_p(z) * tested.sum()
        flagged = tested & (adjusted < 0.05) & (np.abs(correlations) > DEPENDENT)
        pairs = [
            DependentPair(
                names[i], names[j], *(float(x[i, j]) for x in (correlations, z, adjusted))
            )
            for i, j in zip(*np.nonzero(flagged), strict=True)
        ]
        return tuple(sorted(pairs, key=lambda pair: -abs(pair.z)))

    def _result(self, suggested: int, evidence: str, **found: Any) -> Dimensionality:
        notes: list[str] = []
        for each in (each for each in self.solutions if not each.problem):
            if len(spent := np.array(self.outline.outcomes)[each.residual_variances < 1e-4]):
                (notes if each.factors > max(suggested, 1) else self.alerts).append(
                    f"The {each.factors}-factor solution leaves {listing(spent)} no residual "
                    "variance (a Heywood case), as too many factors or nearly identical items do."
                )
        return Dimensionality(
            items=self.outline.outcomes,
            people=self.sample.size,
            estimator=self.options.estimator,
            rotation=self.rotation,
            solutions=tuple(self.solutions),
            n_factors=suggested,
            evidence=evidence,
            alerts=tuple(self.alerts),
            notes=tuple(notes),
            **found,
        )


def _standardised(fit: Fit) -> FloatArray:
    moments, outcomes = fit.system.at(fit.theta), fit.model.outcomes
    spreads = np.sqrt(np.diag(moments.covariance(outcomes)[0]))
    return moments.block("path", outcomes, fit.model.latent)[0] / spreads[:, None]


def _off_diagonal(matrix: FloatArray) -> FloatArray:
    return np.where(np.eye(len(matrix)), 0.0, np.nan_to_num(matrix))
