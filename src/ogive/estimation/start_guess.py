"""A first guess at each row of the table, from the outcomes' means, spreads and correlations."""

from functools import cached_property
from itertools import product
from statistics import NormalDist

import numpy as np

from ogive.data.sample import Sample
from ogive.model.graph import linked_sets
from ogive.model.system import LinearSystem
from ogive.model.table import Parameter
from ogive.numerics import jet
from ogive.numerics.alternating import rough_curves
from ogive.numerics.arrays import FloatArray

MOST_PEOPLE = 3000

EXPLAINED = 0.45
"""The share of an indicator's variance that its factors are first taken to explain."""
RESIDUAL = {"logit": 1.7**2, "probit": 1.0}
"""The variance of the normal curve that lies closest to each link."""


class Guess:
    def __init__(self, system: LinearSystem, sample: Sample, explained: float) -> None:
        self.system, self.model, self.explained = system, system.model, explained
        model, thin = system.model, slice(None, None, 1 + len(sample) // MOST_PEOPLE)
        self.columns = {name: column[thin] for name, column in sample.columns.items()}
        self.group = sample.group[thin]
        self.answers = np.array([self.columns[name] for name in model.outcomes])
        self.seen = ~np.isnan(self.answers)
        counts = np.maximum(self.seen.sum(1), 1)
        means = np.where(self.seen, self.answers, 0).sum(1) / counts
        centred = np.where(self.seen, self.answers - means[:, None], 0)
        spreads = np.sqrt(np.vecdot(centred, centred) / counts)
        if (unknown := (spreads == 0) | (counts < 5)).any():
            spreads[unknown] = np.median(spreads[spreads > 0]) if spreads.any() else 1.0
        self.mean = dict(zip(model.outcomes, means.tolist(), strict=True))
        self.score = dict(zip(model.outcomes, centred / spreads[:, None], strict=True))
        """A standardised stand-in for each variable, zero where it is missing."""
        self.spread = dict(zip(model.outcomes, spreads.tolist(), strict=True))
        delta = model.parameterization == "delta"
        response = 1.0 if delta else (RESIDUAL[model.link] / (1 - explained)) ** 0.5
        self.spread.update(dict.fromkeys(model.categorical, response))
        quantiles = self._normal_quantiles()
        self._quantiles = {
            name: row[row < np.inf] for name, row in zip(model.categorical, quantiles, strict=True)
        }
        steps = jet.normal_density(quantiles) / spreads[len(model.continuous) :, None]
        kept, bent = steps.sum(1), (steps * np.minimum(quantiles, 40)).sum(1) / 2**0.5
        self._attenuation = dict(
            zip(model.categorical, np.clip(kept, 0.4, 1).tolist(), strict=True)
        )
        """The correlation of each categorical outcome with its latent response."""
        self._bend = dict(zip(model.categorical, bent.tolist(), strict=True))
        """Its correlation with the square of that response."""
        self.loadings: dict[str, dict[str, Parameter]] = {name: {} for name in model.latent}
        self.variances: dict[str, Parameter] = {}
        for row in reversed(model.parameters):
            if row.op == "=~":
                self.loadings[row.lhs][row.rhs] = row
            elif row.op == "~~" and row.lhs == row.rhs:
                self.variances[row.lhs] = row
        position = {name: k for k, name in enumerate(model.variables)}
        for name, rows in self.loadings.items():
            self.loadings[name] = dict(sorted(rows.items(), key=lambda item: position[item[0]]))
        self.indicators = {name for rows in self.loadings.values() for name in rows}
        self.loading: dict[tuple[str, str], float] = {}
        self.growth: dict[tuple[str, str], float] = {}
        """Covariances of factors that share their indicators, as growth factors do."""
        for name in model.latent:
            self._measure(name)
        self._spread_growth()

    def row(self, row: Parameter) -> float:
        if row.op == "=~":
            return self.loading[row.lhs, row.rhs]
        if row.op == "|":
            return self.cuts(row.lhs)[int(row.rhs[1:]) - 1]
        if row.op == "~1":
            return self.mean[row.lhs] if row.lhs in self.model.continuous else 0.0
        if row.op == "~*~":
            return 1.0
        if row.op == "~":
            if row.rhs not in self.spread or row.rhs in self.system.predictors:
                return 0.0
            # Not zero, where products of paths would have no slope.
            effect = 0.3 * self._correlation(row.lhs, row.rhs) or 0.05
            return effect * self.spread[row.lhs] / self.spread[row.rhs] * self._shrinkage(row.rhs)
        if (row.lhs, row.rhs) in self.growth:
            return self.growth[row.lhs, row.rhs]
        if row.lhs == row.rhs:
            return self._variance(row.lhs)
        if self.indicators.isdisjoint((row.lhs, row.rhs)) and {row.lhs, row.rhs} <= self._plain:
            scale = np.sqrt(self._variance(row.lhs) * self._variance(row.rhs))
            return 0.8 * self._correlation(row.lhs, row.rhs) * scale
        return 0.0

    def cuts(self, name: str) -> FloatArray:
        """Thresholds that give the observed proportions to a response with mean zero."""
        return self._quantiles[name] * self.spread[name]

    def _normal_quantiles(self) -> FloatArray:
        """Categorical outcomes by thresholds, padded with infinity."""
        counts, split = self.system.threshold_totals, len(self.model.continuous)
        steps = np.arange(counts.max(initial=0))
        below = (self.answers[split:, None, :] <= steps[:, None]).sum(2)
        shares = (below + 0.3 * (steps + 1)) / (self.seen[split:].sum(1) + 0.3 * (counts + 1))[
            :, None
        ]
        real = steps < counts[:, None]
        quantiles = np.full(real.shape, np.inf)
        quantiles[real] = list(map(NormalDist().inv_cdf, shares[real].tolist()))
        return quantiles

    @cached_property
    def _plain(self) -> set[str]:
        return set(self.model.latent) - {name for name, _ in self.growth}

    def _shrinkage(self, name: str) -> float:
        """Growth factors share a stand-in, and may be nearly collinear."""
        if (name, name) not in self.growth:
            return 1.0
        return 0.3 * min(1.0, self.spread[name] / self.growth[name, name] ** 0.5)

    def _variance(self, name: str) -> float:
        row = self.variances.get(name)
        if row is not None and not row.free:
            return row.value or 0.0
        if name in self.model.categorical:
            return 1.0
        if row is None:
            return 0.0
        return self.spread[name] ** 2 * (1 - self.explained if name in self.indicators else 1)

    def _correlation(self, one: str, other: str) -> float:
        a, b = self.score[one], self.score[other]
        return float(a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-300))

    def _measure(self, factor: str) -> None:
        """Give a factor a stand-in, a spread and loadings, after any factors that measure it."""
        if factor in self.spread:
            return
        self.spread[factor], self.score[factor] = 1.0, np.zeros(len(self.group))
        rows = self.loadings[factor]
        for name in rows:
            self._measure(name)
        if not rows:
            return
        scores = np.array([self.score[name] for name in rows])
        spreads = np.array([self.spread[name] for name in rows])
        fixed = np.array([self._fixed_loading(row) for row in rows.values()])
        known = np.flatnonzero(~np.isnan(fixed))
        straight = np.array([self._attenuation.get(name, 1.0) for name in rows])
        bent = np.array([self._bend.get(name, 0.0) for name in rows])
        signs, strength = _signs_and_strengths(scores, straight, bent)
        pointer = fixed[known] @ signs[known] if fixed[known].any() else signs.sum()
        signs = -signs if pointer < 0 else signs
        composite = signs @ scores
        self.score[factor] = composite / max(composite.std(), 1e-300)
        if len(set(fixed[known])) > 1 and len(known) < len(rows) and not fixed[known].all():
            loadings = _continued(known, fixed)  # free time scores
        else:
            if self.model.parameterization == "theta" and len(known) < 2:
                # A categorical response's spread grows with its loading.
                categorical = np.array([name in self._attenuation for name in rows])
                own = np.sqrt(RESIDUAL[self.model.link] / (1 - strength**2))
                spreads = np.where(categorical, own, spreads)
                self.spread.update(zip(rows, spreads.tolist(), strict=True))
            loadings = signs * strength * spreads
            if self._is_sparse_scale(list(rows)):
                loadings = self._sparse_loadings(list(rows))
                spreads, strength = np.abs(loadings), np.ones(len(rows))
            variance = self.variances.get(factor)
            if variance is not None and not variance.free and variance.value and variance.value > 0:
                loadings /= variance.value**0.5
            elif fixed[known].any():
                loadings *= np.linalg.norm(fixed[known]) / np.linalg.norm(loadings[known])
            loadings[known] = fixed[known]
        self.spread[factor] = float(
            np.linalg.norm(strength * spreads) / (np.linalg.norm(loadings) or 1)
        )
        self.loading.update(zip(((factor, name) for name in rows), loadings.tolist(), strict=True))

    def _is_sparse_scale(self, names: list[str]) -> bool:
        """Whether these are many items, each of one factor only, and mostly missing."""
        if len(names) < 30 or self.model.parameterization == "delta":
            return False
        users = sum(name in rows for rows in self.loadings.values() for name in names)
        if (
            users > len(names)
            or not self._attenuation.keys() >= set(names)
            or len(self.model.latent) > 3
        ):
            return False
        return bool(np.mean([self.score[name] == 0 for name in names]) > 0.3)

    def _sparse_loadings(self, names: list[str]) -> FloatArray:
        """Loadings on a standardised factor. The items' thresholds are set to match."""
        counts = np.array([self.system.threshold_counts[name] for name in names])
        item = np.repeat(np.arange(len(names)), counts)
        answers = np.array([self.columns[name] for name in names])[item]
        steps = np.concatenate([np.arange(count) for count in counts])[:, None]
        slopes, locations = rough_curves(
            (answers > steps).astype(float), ~np.isnan(answers) / counts[item, None]
        )
        unit = np.sqrt(RESIDUAL[self.model.link] / RESIDUAL["logit"])
        loadings = np.bincount(item, slopes) / counts * unit
        for k, name in enumerate(names):
            cuts = np.sort(loadings[k] * locations[item == k]) + 0.1 * np.arange(counts[k])
            self._quantiles[name] = cuts / self.spread[name]
        return loadings

    def _fixed_loading(self, row: Parameter) -> float:
        if row.column:
            return float(np.nan_to_num(np.sqrt(np.nanmean(self.columns[row.column] ** 2))))
        return np.nan if row.free else row.value or 0.0

    def _spread_growth(self) -> None:
        """Put most variance on the common level, and some in every direction."""
        random = tuple(
            name for name in self.model.latent if self._variance(name) and self.loadings[name]
        )
        users: dict[str, list[str]] = {}
        for factor in random:
            for name in self.loadings[factor]:
                users.setdefault(name, []).append(factor)
        links = {(each[0], other) for each in users.values() for other in each}
        covaried = {
            (row.lhs, row.rhs) for row in self.model.parameters if row.op == "~~" and row.free
        }
        curves = [factors for factors in linked_sets(random, links) if len(factors) > 1]

        def all_covary(factors: tuple[str, ...]) -> bool:
            return all((a, b) in covaried or (b, a) in covaried for a in factors for b in factors)

        for factors in curves:
            design, inverse = self._design(factors)
            level, spread = inverse.sum(1), self.explained**2 / 2
            covariance = (self.explained - spread) * np.outer(level, level)
            covariance += spread / len(factors) * len(design) * inverse @ inverse.T
            if not all_covary(factors):
                mean_squares = np.maximum((design * design).mean(0), 1e-300)
                covariance = np.diag(self.explained / len(factors) / mean_squares)
            self._set_growth(factors, covariance)
        if self.explained == EXPLAINED:
            together = sum(curves, ())
            for factors in [together] if curves and all_covary(together) else curves:
                if all_covary(factors):
                    self._match_correlations(factors)

    def _set_growth(self, factors: tuple[str, ...], covariance: FloatArray) -> None:
        self.growth.update(zip(product(factors, factors), covariance.ravel().tolist(), strict=True))

    def _match_correlations(self, factors: tuple[str, ...]) -> None:
        """Move the covariances towards those of categorical waves that many people share."""
        names = list(dict.fromkeys(name for factor in factors for name in self.loadings[factor]))
        plain = self.model.parameterization == "theta" and not self.model.person_columns
        if not plain or len(names) < 2 * len(factors) or not self._attenuation.keys() >= set(names):
            return
        scores = np.array([self.score[name] / self._attenuation[name] for name in names])
        together = (scores != 0).astype(float) @ (scores != 0).T
        if together.min() < 100:
            return
        correlations = np.clip(scores @ scores.T / together, -0.8, 0.8)
        design, inverse = self._design(factors)
        span = np.linalg.svd(design @ inverse)[0][:, : len(factors)]
        guess = np.array([[self.growth.get((a, b), 0.0) for b in factors] for a in factors])
        shared = design @ guess @ design.T
        for _ in range(8):  # principal axes, with each response's spread following its factors
            spreads = np.sqrt(np.maximum(shared.diagonal(), 0) + 1 - self.explained)
            target = correlations * spreads * spreads[:, None]
            np.fill_diagonal(target, shared.diagonal())
            within = span.T @ target @ span
            shared = span @ within @ span.T
        sizes, axes = np.linalg.eigh(within)
        root = span @ axes * np.sqrt(np.maximum(sizes, 0.06 * len(names) / len(factors)))
        for name, row in zip(names, root, strict=True):
            self.spread[name] *= float(np.sqrt(row @ row + 1 - self.explained))
        self._set_growth(factors, inverse @ root @ (inverse @ root).T)

    def _design(self, factors: tuple[str, ...]) -> tuple[FloatArray, FloatArray]:
        """Indicators, for some people where loadings are their own, by standardised loadings.

        Also gives its pseudo-inverse.
        """
        names = dict.fromkeys(name for factor in factors for name in self.loadings[factor])
        people = len(self.group) if self.model.person_columns else 1
        design = np.zeros((len(names), people, len(factors)))
        for i, name in enumerate(names):
            for k, factor in enumerate(factors):
                if row := self.loadings[factor].get(name):
                    own = self.columns[row.column] if row.column else self.loading[factor, name]
                    design[i, :, k] = own / self.spread[name]
        design = design[~np.isnan(design).any(2)]
        scale = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
        return design, np.linalg.pinv(design / scale, rcond=1e-12) / scale[:, None]


def _signs_and_strengths(
    scores: FloatArray, straight: FloatArray, bent: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Which way each indicator points, and its response's correlation with their common factor.

    `straight` and `bent` are the scores' correlations with their responses and with the squares.
    """
    own, signs = np.vecdot(scores, scores), np.ones(len(scores))
    for _ in range(2):  # turn reversed indicators the way of the rest
        signs = np.where(scores @ (signs @ scores) < signs * own, -1.0, 1.0)
    total = signs @ scores
    with_total, squares = signs * (scores @ total), (scores != 0) @ (total * total)
    with_rest = (with_total - own) / np.sqrt(own * (squares - 2 * with_total + own))
    reliability = (1 - own.sum() / (total @ total)) * len(scores) / max(len(scores) - 1, 1)
    strength = np.zeros(len(scores))
    for _ in range(3):  # skewed indicators agree through the factor's square too
        curved = signs * bent * strength
        shared = (curved * strength) @ own / np.sqrt(len(total) * (total @ total) + 1e-300)
        path = straight * np.sqrt(max(0.3, reliability - shared**2)) + curved * shared
        strength = np.where(np.isfinite(with_rest), np.abs(with_rest) / path, 0.6).clip(0.25, 0.92)
    return signs, strength


def _continued(known: np.ndarray, values: FloatArray) -> FloatArray:
    """Fill in values along straight lines through the known ones."""
    steps = np.arange(len(values))
    slope = (values[known[-1]] - values[known[0]]) / (known[-1] - known[0])
    beyond = steps - np.clip(steps, known[0], known[-1])
    return np.interp(steps, known, values[known]) + slope * beyond
