"""A population to draw samples from: a model with values, people, and ways of losing answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ogive.data.sample import Sample
from ogive.errors import InputError
from ogive.inference.estimated import Estimated
from ogive.model.curve import Term
from ogive.model.expression import Expression
from ogive.model.options import Options
from ogive.model.simulation import ItemBias, draw
from ogive.model.simulation_design import stated_theta, waves_of, with_theta, with_waves
from ogive.model.simulation_missing import Missingness
from ogive.model.system import LinearSystem, observed_mediators
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray, IntArray

Law = float | tuple[float, float]
"""A covariate's chance of being 1 and not 0, or its normal mean and standard deviation."""


@dataclass(frozen=True, eq=False)
class Population:
    model: Model
    """Its rows state the true values, which so become every fit's starting values too."""
    options: Options
    size: int | None = None
    """The number of people in the study that it comes from."""
    shares: tuple[float, ...] = (1.0,)
    """The groups' relative sizes."""
    people: Sample | None = None
    """Whose covariates and times are used again. Outcomes that they lack stay missing."""
    laws: Mapping[str, Law] = field(default_factory=dict)
    missingness: Missingness = field(default_factory=Missingness)
    biases: tuple[ItemBias, ...] = ()
    derived: Mapping[str, Expression] = field(default_factory=dict)
    """Columns of the model that follow from those of `people` and `laws`, as by centring."""
    asked: Mapping[str, Expression] = field(default_factory=dict)
    """For a subitem, what is 1 for those who answer it and 0 for the others."""

    @classmethod
    def of(cls, fit: Estimated) -> "Population":
        """With the estimates as the truth, and the fit's own people if it still has them."""
        people = None if fit.sample is None else _one_row_each(fit.sample)
        model = with_theta(fit.model, fit.theta)
        return cls(model, fit.options, round(fit.facts.people), fit.facts.group_sizes, people)

    @cached_property
    def system(self) -> LinearSystem:
        observed = observed_mediators(self.model, self.options.least_squares)
        return LinearSystem(self.model, observed)

    @cached_property
    def theta(self) -> FloatArray:
        return stated_theta(self.model, {})

    def with_waves(self, waves: int | Sequence[float]) -> "Population":
        """A new wave is lost, or has DIF, as the last one does."""
        model, copies = with_waves(self.model, waves)
        people = self.people
        if people is not None:
            gaps = {new: people.columns.get(old) for new, old in copies.items()}
            known = {name: column for name, column in gaps.items() if column is not None}
            people = replace(people, columns={**people.columns, **known})
        biases = [bias for bias in self.biases if bias.outcome in model.outcomes]
        biases += [
            replace(bias, outcome=new)
            for new, old in copies.items()
            for bias in self.biases
            if bias.outcome == old
        ]
        asked = {
            n: self.asked[old] for n in model.outcomes if (old := copies.get(n, n)) in self.asked
        }
        return replace(self, model=model, people=people, biases=tuple(biases), asked=asked)

    def draw(self, rng: np.random.Generator, n: int | None = None) -> Sample:
        """Without `n`, new answers for the same people. The sample has the latent variables too."""
        model = self.model
        people = self.people if n is None and self.people is not None else self._recruit(rng, n)
        given = {name: x for name, x in people.columns.items() if name not in model.variables}
        given |= {name: _drawn(law, len(people), rng) for name, law in self.laws.items()}
        given |= _computed(self.derived, given)
        members = {name: 1.0 * (people.group == k) for k, name in enumerate(model.groups)}
        values = draw(self.system, self.theta, members | given, people.group, rng, self.biases)
        answers = {name: values[name] for name in model.outcomes}
        for name, needed in self._needs.items():
            for column in (people.columns.get(name), *(given[each] for each in needed)):
                if column is not None:
                    answers[name][np.isnan(column)] = np.nan
        for name, asked in _computed(self.asked, members | given).items():
            answers[name][asked != 1] = np.nan
        self.missingness.remove(answers, self._waves, rng)
        counts = self.system.threshold_counts
        categories = {name: tuple(map(float, range(count + 1))) for name, count in counts.items()}
        return replace(people, columns=given | values, categories=categories)

    def answered(self, sample: Sample) -> Sample:
        """Without the people who have no outcome left."""
        some = ~np.isnan(sample.matrix(self.model.outcomes)).all(1)
        if not some.any():
            raise InputError("Every answer is missing. Ask for less missing data.")
        return sample if some.all() else sample.take(np.flatnonzero(some))

    @cached_property
    def _waves(self) -> list[list[str]]:
        return waves_of(self.model)

    @cached_property
    def _needs(self) -> dict[str, list[str]]:
        """For each outcome, the times without which a person cannot have it."""
        own: dict[str, list[str]] = {name: [] for name in self.model.variables}
        for row in self.model.parameters:
            if row.column and row.op == "=~":
                own[row.rhs].append(row.column)
        for row in self.model.parameters:
            if row.op == "=~":
                own[row.rhs] += own[row.lhs]
        return {name: list(dict.fromkeys(own[name])) for name in self.model.outcomes}

    def _recruit(self, rng: np.random.Generator, n: int | None) -> Sample:
        """Independent people, in groups of fixed proportions."""
        if (n := n or self.size) is None:
            raise InputError("Say how many people to draw, as in n=500.")
        edges = np.rint(np.cumsum(self.shares) / sum(self.shares) * n).astype(np.intp)
        sizes = np.diff(edges, prepend=0)
        group = np.repeat(np.arange(len(sizes)), sizes)
        if (people := self.people) is None:
            return Sample({}, group, np.arange(n))
        rows = np.concatenate([_chosen(people, k, size, rng) for k, size in enumerate(sizes)])
        taken = people.take(rows)
        return Sample(taken.columns, group, np.arange(n), positions=taken.positions)


def _computed(
    formulas: Mapping[str, Expression], columns: Mapping[str, FloatArray]
) -> dict[str, FloatArray]:
    return Term("", tuple(formulas), tuple(formulas.values())).values(columns)


def _drawn(law: Law, count: int, rng: np.random.Generator) -> FloatArray:
    if isinstance(law, tuple):
        return rng.normal(law[0], law[1], count)
    return (rng.random(count) < law).astype(float)


def _chosen(people: Sample, group: int, size: int, rng: np.random.Generator) -> IntArray:
    members = np.flatnonzero(people.group == group)
    if people.weights is None:
        return rng.choice(members, size)
    return rng.choice(members, size, p=people.weights[members] / people.weights[members].sum())


def bare(sample: Sample) -> Sample:
    """Without the caller's labels, which workers and checkpoints have no use for."""
    categories = {name: tuple(map(float, range(len(c)))) for name, c in sample.categories.items()}
    return replace(sample, index=np.arange(len(sample)), categories=categories)


def whole_frequencies(sample: Sample) -> IntArray:
    counts = np.ones(len(sample)) if sample.frequencies is None else sample.frequencies
    if (counts % 1).any():
        raise InputError("People cannot be drawn when frequencies are not whole. Round them.")
    return counts.astype(np.intp)


def _one_row_each(sample: Sample) -> Sample:
    if sample.frequencies is not None:
        rows = np.repeat(np.arange(len(sample)), whole_frequencies(sample))
        sample = replace(sample.take(rows), frequencies=None, positions=None)
    return bare(sample)
