"""Which residuals a group's categorical likelihood must integrate over, and how they nest."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ogive.data.sample import Sample
from ogive.errors import InputError, listing
from ogive.model.graph import children_of, descendants, reached_from
from ogive.model.system import LinearSystem, Names, categorical_predictors
from ogive.model.table import Model
from ogive.numerics.arrays import BoolArray, IntArray

USE_WLSMV = 'Use ESTIMATOR = WLSMV (estimator="WLSMV"), which needs no integration.'


@dataclass(frozen=True)
class Structure:
    shared: Names
    """Causes whose residuals are integrated together."""
    dimensions: int
    """The rank of their effects on the categorical outcomes."""
    specific: Names
    """Causes whose residuals each reach one block of outcomes, and nothing else."""
    pairs: IntArray
    """Pairs of categorical outcomes with correlated residuals. Each is a block."""
    blocks: IntArray
    """Blocks by positions among the categorical outcomes, padded with -1."""
    scaled: bool
    """Whether any categorical residual has other than the link's variance."""
    shifting: BoolArray
    """For each predictor, whether it reaches the outcomes only as the shared residuals do."""
    halves: tuple[tuple[IntArray, int], ...] = ()
    """Two sets of the outcomes, if each reads fewer dimensions than all do, with that number."""

    @property
    def nested(self) -> bool:
        return bool(self.specific or len(self.pairs))


def observed_predictors(model: Model, sample: Sample) -> Names:
    """Outcomes that can stand in as data where they predict, which saves integrating over them."""
    paths = (row for row in model.parameters if row.op in ("~", "=~"))
    children = children_of((r.rhs, r.lhs) if r.op == "=~" else (r.lhs, r.rhs) for r in paths)
    mediators = categorical_predictors(model)
    for name in mediators:
        later = descendants(children, name)
        if name in later:
            raise InputError(f"The categorical outcome {name} is in a feedback loop. {USE_WLSMV}")
        outcomes = [each for each in model.outcomes if each in later]
        answered = ~np.isnan(sample.matrix(outcomes)).all(1)
        if count := int((np.isnan(sample.columns[name]) & answered).sum()):
            raise InputError(
                f"The categorical outcome {name} predicts {listing(outcomes)} but is missing for "
                f"{count} people who have those. Under ML it enters as its observed value. "
                "Leave those people out, or use ESTIMATOR = WLSMV."
            )
    complete = [
        name
        for name in model.continuous
        if not (later := descendants(children, name)).isdisjoint(model.categorical)
        and name not in later
        and not np.isnan(sample.columns[name]).any()
    ]
    return (*mediators, *complete)


def find_structure(system: LinearSystem, group: int) -> Structure:
    model, entries = system.model, system.entries[group]
    position = {name: k for k, name in enumerate(model.categorical)}
    pairs = _residual_pairs(system, group, position)
    children = children_of(entries["path"])
    partners = children_of(entries["covariance"])
    reach = {name: descendants(children, name) | {name} for name in system.causes}
    items = {
        name: sorted(position[each] for each in reach[name] if each in position)
        for name in system.causes
        if name in partners
    }
    sources = tuple(name for name in items if items[name])
    if stray := [name for name in system.causes if name in position]:
        raise InputError(
            f"Scores are not available when a latent response, here {listing(stray)}, predicts "
            "another variable. Fit the model by ML to get them."
        )
    taken = set(pairs.ravel().tolist())
    specific = []
    for name in sorted(sources, key=lambda name: len(items[name])):
        alone = partners[name] == {name} and reach[name].isdisjoint(model.continuous)
        if alone and taken.isdisjoint(items[name]):
            specific.append(name)
            taken.update(items[name])
    simple = len(sources) < 2 and len(system.predictors) == 1
    effects, slopes = np.zeros((1, 0, len(system.causes))), np.zeros((1, 0, 1))
    if not simple:
        effects, slopes = _generic_effects(system, group)

    def loadings(names: Iterable[str]) -> np.ndarray:
        return effects[:, :, [system.causes.index(name) for name in names]]

    def rank(names: Names) -> int:
        if len(effects) > 1 or len(names) < 2:
            return len(names)
        return int(np.linalg.matrix_rank(_unit_columns(loadings(names)[0]), 1e-10))

    shared = tuple(name for name in sources if name not in specific)
    if not len(pairs) and (len(specific) < 2 or rank(sources) <= max(rank(shared) + 1, 2)):
        shared, specific = sources, []
    blocks = [*pairs.tolist(), *(items[name] for name in specific)]
    stated = system.stated_variances[group]
    return Structure(
        shared,
        rank(shared),
        tuple(specific),
        pairs,
        _padded_blocks(blocks, len(position)),
        bool(len(pairs)) or model.parameterization == "delta" or not stated.isdisjoint(position),
        _within_span(loadings(shared), slopes),
        () if blocks or len(effects) > 1 else _halves(system, loadings(shared)[0], rank(shared)),
    )


def _halves(
    system: LinearSystem, effects: np.ndarray, dimensions: int
) -> tuple[tuple[IntArray, int], ...]:
    """Outcomes with a parent in common stay together. The half with fewer dimensions is first."""
    if dimensions < 2:
        return ()
    parents = system.categorical_parents
    together, left = parents @ parents.T, np.asarray(effects.any(1))
    if (together[left.argmax()] >= left).all():
        return ()
    clusters = []
    while left.any():
        clusters.append(reached_from(int(left.argmax()), together))
        left = left & ~clusters[-1]

    def rank(outcomes: BoolArray) -> int:
        return int(np.linalg.matrix_rank(_unit_columns(effects[outcomes]), 1e-10))

    halves = np.array([np.zeros_like(left), ~np.any(clusters, 0)])
    ranks = [0, 0]
    for cluster in sorted(clusters, key=rank, reverse=True):
        lighter = int(ranks[1] < ranks[0])
        halves[lighter] |= cluster
        ranks[lighter] = rank(halves[lighter])
    if max(ranks) >= dimensions or not min(ranks):
        return ()
    return tuple((np.flatnonzero(halves[k]), ranks[k]) for k in np.argsort(ranks))


def _residual_pairs(system: LinearSystem, group: int, position: dict[str, int]) -> IntArray:
    linked = [key for key in system.entries[group]["covariance"] if key[0] != key[1]]
    linked = [(one, other) for one, other in linked if one in position]
    seen = set()
    for one, other in linked:
        what = f"ML cannot integrate the residual covariance of {one} with {other}"
        if other not in position:
            raise InputError(f"{what}, as only one of them is categorical. {USE_WLSMV}")
        if system.model.link != "probit":
            raise InputError(
                f"{what} under the logit link. Use LINK = PROBIT or ESTIMATOR = WLSMV "
                '(link="probit" or estimator="WLSMV").'
            )
        if one in seen:
            raise InputError(f"{what}, as {one} has another correlated residual. {USE_WLSMV}")
        seen.add(one)
    pairs = [(position[one], position[other]) for one, other in linked]
    return np.array([pair for pair in pairs if pair[0] < pair[1]], np.intp).reshape(-1, 2)


def _generic_effects(system: LinearSystem, group: int) -> tuple[np.ndarray, ...]:
    """Effects of causes and predictors at an arbitrary point, where no rank is lost by chance."""
    model = system.model
    theta = 0.3 + 0.6 * (np.arange(1, system.parameters.size + 1) ** 1.5 * np.pi % 1)
    columns = {name: np.array([0.37, 0.61]) for name in model.person_columns}
    with np.errstate(all="ignore"):
        moments = system.at(theta, group, columns)
        found = moments.effects(model.categorical), moments.coefficients(model.categorical)
    return tuple(np.where(np.isfinite(each), each, np.pi) for each in found)


def _within_span(loadings: np.ndarray, slopes: np.ndarray) -> BoolArray:
    if len(loadings) > 1 or len(slopes) > 1 or not loadings.size or slopes.shape[2] == 1:
        return np.zeros(slopes.shape[2], bool)
    span, targets = _unit_columns(loadings[0]), _unit_columns(slopes[0])
    left_over = targets - span @ np.linalg.lstsq(span, targets, rcond=1e-10)[0]
    return np.abs(left_over).max(0) < 1e-9


def _unit_columns(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)


def _padded_blocks(blocks: list[list[int]], count: int) -> IntArray:
    """Outcomes that are in no block fill further blocks."""
    width = max(map(len, blocks), default=max(count, 1))
    rest = sorted(set(range(count)).difference(*blocks))
    blocks = blocks + [rest[k : k + width] for k in range(0, len(rest), width)]
    padded = [block + [-1] * (width - len(block)) for block in blocks]
    return np.array(padded, np.intp).reshape(-1, width)
