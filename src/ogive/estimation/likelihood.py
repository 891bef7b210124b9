"""The log-likelihood: a Gaussian term for the continuous outcomes, times an integral."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from ogive.data.sample import Sample
from ogive.errors import InputError
from ogive.estimation.gaussian import GaussianPart, gaussian_parts
from ogive.estimation.objective import Evaluation, Integration
from ogive.estimation.part import Part, Setting, answer_curvature
from ogive.estimation.planning import joint_integration, plan, refine_all
from ogive.estimation.rows import Evaluated, Rows, collapse
from ogive.estimation.structure import USE_WLSMV, find_structure, observed_predictors
from ogive.model.options import Options
from ogive.model.system import LinearSystem
from ogive.model.table import Model
from ogive.numerics import jet
from ogive.numerics.arrays import FloatArray, identity
from ogive.numerics.jet import Jet, Value
from ogive.numerics.threads import map_chunks, serial_blas

TOLERANCE = 0.004
"""How much a finer rule may change the log-likelihood."""
MIDDLE_ERROR = 5e-5
"""The same for each person, under the rule that serves for the Hessian."""
PILOT_ROWS = 2500
"""A large sample is first fitted on about this many of its rows."""
PILOT_ROWS_EACH = 15
"""Or on this many for each parameter, if that is more."""
COSTLY_WORK = 8e6
STAGED_WORK = 5e6
MOST_DIMENSIONS = 40
MOST_STATED_NODES = 1_000_000


class Likelihood:
    """An `Objective`. It starts rough, and `refine` makes it exact near a point."""

    def __init__(
        self, model: Model, sample: Sample, options: Options, system: LinearSystem | None = None
    ) -> None:
        self.system = system or LinearSystem(model, observed_predictors(model, sample))
        self.sample, self.options, self.people = sample, options, sample.size
        self.groups, self.row_of_person = collapse(self.system, sample)
        self.settings = {
            rows.group: self.setting(rows) for rows in self.groups if model.categorical
        }
        self._distinct = sum(map(len, self.groups))
        stride = self._distinct // max(PILOT_ROWS, PILOT_ROWS_EACH * self.system.parameters.size)
        self._pilot_stride = stride if stride > 2 and model.categorical else 0
        self._stage: Literal["coarse", "middle", "final"] = "coarse"
        self._staged = False
        self._latest: Jet | None = None
        self._first: tuple[Value, Evaluated] | None = None
        """The latest gradient under the present rules, and its point."""

    @property
    def noise(self) -> float:
        if self._pilot_stride:
            return 2.0 * self._pilot_stride
        each = [part.integration for part in self._parts[1]]
        error = sum(one.error for one in each) if any(one.dimensions for one in each) else 0.0
        return error if error < np.inf else 0.5

    @property
    def provisional(self) -> bool:
        if self._stage == "coarse":
            return self.noise >= 0.5
        return self._stage == "middle"

    @property
    def costly_hessian(self) -> bool:
        return self._work > COSTLY_WORK

    @property
    def integration(self) -> Integration | None:
        """None when there is nothing to integrate."""
        integration = joint_integration(parts) if (parts := self._parts[1]) else None
        return integration if integration and integration.dimensions else None

    @property
    def integrated(self) -> set[str]:
        """Variables whose residuals must have a proper covariance for the integral to exist."""
        structures = [setting.structure for setting in self.settings.values()]
        names = {name for each in structures for name in (*each.shared, *each.specific)}
        return names.union(self.system.model.categorical)

    def evaluate(self, theta: FloatArray, basis: FloatArray, order: int) -> Evaluation:
        turn = order > 1 and self._just_measured(theta, basis)
        point = self._variable(theta, identity(len(theta)) if turn else basis) if order else theta
        if order > 1 and self._stage == "final" and self._staged:
            rough = self._total(point, 2, rough=True)
            first = self._first if self._first and self._first[0] is point else None
            total = first[1] if first else self._total(point, 1)
            total = replace(total, hessian=rough.hessian, scoring=rough.scoring)
        else:
            total = self._total(point, order)
            self._first = (point, total) if order else self._first
        zeros = np.zeros((len(theta) if turn else basis.shape[1],) * 2)
        gradient = zeros.diagonal() + total.gradient
        squares = [zeros + x if np.ndim(x) else zeros for x in (total.hessian, total.scoring)]
        if turn:
            gradient, squares = gradient @ basis, [basis.T @ each @ basis for each in squares]
        return Evaluation(total.value, gradient, *squares)

    def metric(self, theta: FloatArray, basis: FloatArray) -> FloatArray:
        point = self._variable(theta, basis)
        with np.errstate(all="ignore"):
            if self._sketch:
                metric = np.sum([part.metric(point) for part in self._sketch], 0)
                scale = np.sqrt(metric.diagonal())
                # A singular one may only have missed the few people whom a parameter concerns.
                if scale.all() and np.linalg.eigvalsh(metric / scale / scale[:, None])[0] > 1e-7:
                    return metric
            return np.sum([part.metric(point) for part in self._all_parts], 0)

    def refine(self, theta: FloatArray) -> bool:
        """A costly likelihood passes through a middle rule, which then serves for its Hessian."""
        if self._stage == "coarse":
            self._staged = self._work * max(self._pilot_stride, 1) > STAGED_WORK
        return self._refine(theta, middle=self._staged and self._stage == "coarse")

    def refine_roughly(self, theta: FloatArray) -> None:
        """Go only as far as the middle rule, which is enough for a score test."""
        self._refine(theta, middle=True)

    def row_logliks(self, theta: FloatArray) -> FloatArray:
        """Each person's log-likelihood."""
        return self._by_person(theta, 0)

    def scores(self, theta: FloatArray, basis: FloatArray) -> FloatArray:
        """Each person's unweighted gradient along the basis."""
        return self._by_person(jet.variable(theta, basis), 1)

    def _refine(self, theta: FloatArray, middle: bool) -> bool:
        self._stage = "middle" if middle else "final"
        was_pilot, self._first = self._use_everyone(), None
        if not (parts := self._parts[1]):
            return False
        tolerance = max(5 * TOLERANCE, MIDDLE_ERROR * self.people) if middle else TOLERANCE
        with np.errstate(all="ignore"), serial_blas():
            return refine_all(parts, theta, tolerance, not middle) or was_pilot or middle

    def _variable(self, theta: FloatArray, basis: FloatArray) -> Jet:
        """The same jet for the same point, so that parts can reuse what they made from it."""
        latest = self._latest
        if latest is None or latest.tangent is not basis or not np.array_equal(latest.value, theta):
            latest = self._latest = jet.variable(theta.copy(), basis)
        return latest

    def _just_measured(self, theta: FloatArray, basis: FloatArray) -> bool:
        """Whether the latest jet, along the parameters' own axes, can serve for this basis."""
        latest = self._latest
        if latest is None or latest.tangent is not identity(len(theta)) or not basis.size:
            return False
        lengths = np.linalg.norm(basis, axis=0)
        return np.array_equal(latest.value, theta) and lengths.max() < 30 * lengths.min()

    def _by_person(self, theta: Value, order: int) -> FloatArray:
        self._use_everyone()
        total = np.zeros((self._distinct, *theta.tangent.shape[1:]) if order else self._distinct)
        with np.errstate(all="ignore"), serial_blas():
            for part in self._all_parts:
                result = part.evaluate(theta, order, by_row=True)
                total[part.rows.ids] += np.asarray(result.scores if order else result.logs)
        return total[self.row_of_person]

    def _total(self, theta: Value, order: int, rough: bool = False) -> Evaluated:
        gaussian, categorical = self._parts
        with np.errstate(all="ignore"):
            results = list(map_chunks(lambda part: part.evaluate(theta, order), gaussian))
            results += [part.evaluate(theta, order, rough=rough) for part in categorical]
        return Evaluated.total(results)

    def _use_everyone(self) -> bool:
        was_pilot, self._pilot_stride = bool(self._pilot_stride), 0
        if was_pilot:
            self.__dict__.pop("_parts", None)
        return was_pilot

    @property
    def _work(self) -> float:
        return sum(part.work for part in self._parts[1])

    @property
    def _all_parts(self) -> list[GaussianPart | Part]:
        return [*self._parts[0], *self._parts[1]]

    @cached_property
    def _sketch(self) -> list[GaussianPart | Part]:
        """A few people who stand for all in the metric, where it would be worked out for each."""
        nested = any(setting.structure.specific for setting in self.settings.values())
        stride = self._distinct // (60 + 2 * self.system.parameters.size)
        if stride < 3 or not (nested or self.system.model.person_columns):
            return []
        gaussian, categorical = self._planned(stride)
        return [*gaussian, *categorical]

    @cached_property
    def _parts(self) -> tuple[list[GaussianPart], list[Part]]:
        return self._planned(self._pilot_stride)

    def _planned(self, stride: int) -> tuple[list[GaussianPart], list[Part]]:
        gaussian: list[GaussianPart] = []
        categorical: list[Part] = []
        for rows in self.groups:
            if stride:
                rows = _thinned(rows, min(stride, 1 + len(rows) // 100))
            if self.system.model.continuous:
                gaussian += gaussian_parts(self.system, rows)
            if (answered := rows.codes.max(1, initial=-1) >= 0).any():
                rows = rows if answered.all() else rows.take(answered)
                categorical.append(plan(self.settings[rows.group], rows))
        return gaussian, categorical

    def setting(self, rows: Rows) -> Setting:
        structure = find_structure(self.system, rows.group)
        if structure.dimensions > MOST_DIMENSIONS:
            raise InputError(
                f"The likelihood is an integral in {structure.dimensions} dimensions; the limit "
                f"is {MOST_DIMENSIONS}. {USE_WLSMV}"
            )
        if max(self.options.min_nodes**2, self.options.min_draws) > MOST_STATED_NODES:
            raise InputError(
                f"INTEGRATION asks for more than the limit of 1,000 nodes for each dimension or "
                f"{MOST_STATED_NODES:,} in all. Leave it out: the accuracy is checked anyway."
            )
        curvature = answer_curvature(self.system, rows)
        people = max(self.sample.size, 2)
        return Setting(self.system, structure, self.options, rows.group, people, curvature)


def _thinned(rows: Rows, stride: int) -> Rows:
    """Rows at even steps of their cumulative weight, weighted to stand for all."""
    edges = np.cumsum(rows.weights)
    count = max(len(rows) // stride, 1)
    step = edges[-1] / count
    chosen, times = np.unique(
        edges.searchsorted(step * (np.arange(count) + 0.5)), return_counts=True
    )
    return replace(rows.take(chosen), weights=step * times)
