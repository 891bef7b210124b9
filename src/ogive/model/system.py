"""The one map from parameters to moments.

Every matrix has a leading axis for people, of length 1 where everyone shares it. Given a jet for
the parameters, the matrices are jets; given an array, they are arrays.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ogive.model.parameters import Columns, Lookup, ParameterMap, Place
from ogive.model.table import Model
from ogive.numerics import jet
from ogive.numerics.arrays import BoolArray, FloatArray, IntArray, identity
from ogive.numerics.jet import Value

CONSTANT = ""
"""The predictor whose coefficient is an intercept."""
LINK_VARIANCE = {"logit": np.pi**2 / 3, "probit": 1.0}

Kind = Literal["path", "slope", "covariance", "threshold", "scale"]
Names = tuple[str, ...]


class _Layout(NamedTuple):
    """Where each entry of one matrix comes from."""

    pool: IntArray
    constant: FloatArray | None
    by_column: list[tuple[int, int, str]]
    moderated: IntArray | None
    labels: list[str]
    empty: bool


def categorical_predictors(model: Model) -> Names:
    """Categorical outcomes that predict something. Under ML they enter as observed values."""
    predictors = {row.rhs for row in model.parameters if row.op == "~"}
    return tuple(name for name in model.categorical if name in predictors)


def observed_mediators(model: Model, least_squares: bool) -> Names:
    """Outcomes that predict by their category. Under least squares the latent response does."""
    return () if least_squares else categorical_predictors(model)


class LinearSystem:
    """A model's table, arranged as matrices.

    Outcomes named in `observed` predict other variables through their observed values, as
    covariates do.
    """

    def __init__(
        self, model: Model, observed: Sequence[str] = (), parameters: ParameterMap | None = None
    ) -> None:
        self.model = model
        self.parameters = parameters or ParameterMap(model)
        self.predictors: Names = (CONSTANT, *model.covariates, *observed)
        kinds: tuple[Kind, ...] = ("path", "slope", "covariance", "threshold", "scale")
        self.entries: list[dict[Kind, dict[tuple[str, str], Place]]] = [
            {kind: {} for kind in kinds} for _ in model.groups
        ]
        """For each group and kind, the entries that are not fixed at zero."""
        self.threshold_counts = dict.fromkeys(model.categorical, 0)
        self.stated_variances: list[set[str]] = [set() for _ in model.groups]
        self._enter_rows()
        sources = {source for group in self.entries for _, source in group["path"]}
        self.causes: Names = tuple(name for name in model.variables if name in sources)
        """The variables that paths start from."""
        self._layouts: dict[tuple[int, Kind, Names, Names], _Layout] = {}
        self._threshold_names: dict[Names, Names] = {}

    def at(self, theta: Value, group: int = 0, columns: Columns | None = None) -> "Moments":
        """`columns` holds the model's `person_columns` for the people wanted."""
        return Moments(self, theta, group, columns or {})

    def has(self, group: int, kind: Kind, rows: Names, columns: Names) -> bool:
        """Whether any entry of this block can differ from zero."""
        return not self.layout(group, kind, rows, columns).empty

    def layout(self, group: int, kind: Kind, rows: Names, columns: Names) -> _Layout:
        key = (group, kind, rows, columns)
        if key not in self._layouts:
            self._layouts[key] = self._lay_out(self.entries[group][kind], rows, columns)
        return self._layouts[key]

    def threshold_names(self, outcomes: Names) -> Names:
        """t1, t2 and so on, as far as any of these outcomes goes."""
        if outcomes not in self._threshold_names:
            most = max(map(self.threshold_counts.__getitem__, outcomes), default=0)
            self._threshold_names[outcomes] = tuple(f"t{k + 1}" for k in range(most))
        return self._threshold_names[outcomes]

    @cached_property
    def implicit_variances(self) -> list[Names]:
        """For each group, the categorical outcomes whose residual variance has no row."""
        names = self.model.categorical
        return [tuple(n for n in names if n not in stated) for stated in self.stated_variances]

    @cached_property
    def threshold_totals(self) -> IntArray:
        """`threshold_counts` in the order of the categorical outcomes."""
        return np.array(list(self.threshold_counts.values()), np.intp)

    @cached_property
    def categorical_parents(self) -> BoolArray:
        """Categorical outcomes by causes: whether any group has that path."""
        rows = {name: k for k, name in enumerate(self.model.categorical)}
        columns = {name: k for k, name in enumerate(self.causes)}
        linked = np.zeros((len(rows), len(columns)), bool)
        for group in self.entries:
            for target, source in group["path"]:
                if target in rows:
                    linked[rows[target], columns[source]] = True
        return linked

    def _enter_rows(self) -> None:
        predictors = set(self.predictors)
        for row, place in zip(self.model.parameters, self.parameters.places, strict=True):
            kind: Kind
            keys = [(row.lhs, row.rhs)]
            if row.op == "=~":
                kind, keys = "path", [(row.rhs, row.lhs)]
            elif row.op in ("~", "~1"):
                kind = "slope" if row.rhs in predictors else "path"
            elif row.op == "~~":
                kind, keys = "covariance", [*keys, (row.rhs, row.lhs)]
                if row.lhs == row.rhs:
                    self.stated_variances[row.group].add(row.lhs)
            elif row.op == "|":
                kind = "threshold"
                counts = self.threshold_counts
                counts[row.lhs] = max(counts[row.lhs], int(row.rhs[1:]))
            else:
                kind, keys = "scale", [(row.lhs, CONSTANT)]
            if place != Place():
                self.entries[row.group][kind].update(dict.fromkeys(keys, place))

    def _lay_out(self, entries: dict[tuple[str, str], Place], rows: Names, cols: Names) -> _Layout:
        row_at = {name: k for k, name in enumerate(rows)}
        column_at = {name: k for k, name in enumerate(cols)}
        pool = np.zeros((1, len(rows), len(cols)), np.intp)
        moderated = np.zeros(pool.shape[1:], np.intp)
        by_column = []
        labels: dict[str, int] = {}
        for (row, column), place in entries.items():
            if row in row_at and column in column_at:
                i, j = row_at[row], column_at[column]
                pool[0, i, j] = place.pool
                if place.column:
                    by_column.append((i, j, place.column))
                elif place.moderated:
                    moderated[i, j] = labels.setdefault(place.moderated, len(labels) + 1)
        constant = self._fixed_pool[pool] if self.parameters.is_constant(pool) else None
        empty = not (by_column or labels or pool.any())
        return _Layout(pool, constant, by_column, moderated if labels else None, [*labels], empty)

    @cached_property
    def _fixed_pool(self) -> FloatArray:
        with np.errstate(all="ignore"):
            return self.parameters.pool(np.full(self.parameters.size, np.nan))


class Moments:
    """What one group's system implies at one point, conditional on the predictors."""

    def __init__(self, system: LinearSystem, theta: Value, group: int, columns: Columns) -> None:
        self.system, self.group, self._columns = system, group, columns
        self._theta, self._pool = theta, system.parameters.pool(theta)
        self._effects: dict[Names, Value] = {}

    def block(self, kind: Kind, rows: Names, columns: Names) -> Value:
        """Entries of the table as a matrix. A path leads from its column to its row."""
        layout = self.system.layout(self.group, kind, rows, columns)
        matrix = self._pool[layout.pool] if layout.constant is None else layout.constant
        if layout.by_column:
            people = len(self._columns[layout.by_column[0][2]])
            own = np.zeros((people, len(rows), len(columns)))
            for i, j, name in layout.by_column:
                own[:, i, j] = self._columns[name]
            # A missing time goes with a missing outcome, so any finite value serves.
            matrix = matrix + np.where(np.isnan(own), 0.0, own)
        if layout.moderated is not None:
            values = jet.stack([np.zeros(1), *map(self._lookup, layout.labels)])
            matrix = matrix + values[:, layout.moderated]
        return matrix

    @cached_property
    def _lookup(self) -> Lookup:
        return self.system.parameters.lookup(self._theta, self._columns)

    def thresholds(self, names: Names) -> Value:
        """People by outcomes by thresholds, padded with zeros to the largest count."""
        return self.block("threshold", names, self.system.threshold_names(names))

    @cached_property
    def propagation(self) -> Value:
        """`(I - A)^-1` among the causes."""
        causes = self.system.causes
        own = identity(len(causes))[None]
        if not self.system.has(self.group, "path", causes, causes):
            return own
        return jet.inverse(own - self.block("path", causes, causes))

    def effects(self, targets: Names) -> Value:
        """The total effect of each cause on each target, without a variable's effect on itself."""
        if targets not in self._effects:
            direct = self.block("path", targets, self.system.causes)
            self._effects[targets] = direct @ self.propagation
        return self._effects[targets]

    def coefficients(self, targets: Names) -> Value:
        """Each target's regression on `system.predictors`, the intercept first."""
        system = self.system
        own = self.block("slope", targets, system.predictors)
        reached = system.has(self.group, "path", targets, system.causes)
        if not reached or not system.has(self.group, "slope", system.causes, system.predictors):
            return own
        return own + self.effects(targets) @ self.block("slope", system.causes, system.predictors)

    def covariance(self, rows: Names, columns: Names | None = None) -> Value:
        """Covariances given the predictors. A categorical name means its latent response."""
        columns = rows if columns is None else columns
        to_causes = self.residual_with(self.system.causes, columns)
        return self.residual_with(rows, columns) + self.effects(rows) @ to_causes

    def residual_with(self, residuals: Names, targets: Names) -> Value:
        """The covariance of each named variable's residual with each target."""
        through_causes = self.residuals(residuals, self.system.causes) @ self.effects(targets).mT
        return self.residuals(residuals, targets) + through_causes

    def residuals(self, rows: Names, columns: Names) -> Value:
        """A block of `S`, with the residual variances of categorical outcomes filled in."""
        stated = self.block("covariance", rows, columns)
        implicit = self.system.implicit_variances[self.group]
        if set(rows).isdisjoint(implicit) or set(columns).isdisjoint(implicit):
            return stated
        placed = _selection(rows, implicit) * self._implicit_values[:, None, :]
        return stated + placed @ _selection(columns, implicit).T

    @cached_property
    def _implicit_values(self) -> Value:
        """The link's variance, or under delta what is left of the total that the scale sets."""
        system, names = self.system, self.system.implicit_variances[self.group]
        if system.model.parameterization == "theta":
            return np.full((1, len(names)), LINK_VARIANCE[system.model.link])
        scales = system.entries[self.group]["scale"]
        unscaled = np.array([(name, CONSTANT) not in scales for name in names], float)
        total = (self.block("scale", names, (CONSTANT,))[..., 0] + unscaled) ** -2.0
        effects, causes = self.effects(names), system.causes
        shared = effects @ self.block("covariance", causes, causes)
        explained = ((shared + 2 * self.block("covariance", names, causes)) * effects).sum(-1)
        if set(names).isdisjoint(causes):
            return total - explained
        reach = np.eye(len(names)) + effects @ _selection(causes, names)
        return (jet.inverse(reach * reach) @ (total - explained)[..., None])[..., 0]


def _selection(rows: Names, columns: Names) -> FloatArray:
    """Ones where a row and a column have the same name."""
    position = {name: k for k, name in enumerate(columns)}
    matches = np.array([position.get(name, -1) for name in rows], np.intp)
    return (matches[:, None] == np.arange(len(columns))).astype(float)
