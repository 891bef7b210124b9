"""DEFINE, and the conditions that select rows. NaN is missing, and in a condition, unknown."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ogive.errors import suggestion
from ogive.model.expression import Call, Expression, names_in
from ogive.mplus.commands import Input, choose, plain_terms
from ogive.mplus.loops import unroll
from ogive.mplus.names import Names
from ogive.mplus.parser import Assignment, Directive, Term, number
from ogive.mplus.reading import OPERATIONS, Step, assigned, value_of
from ogive.mplus.source import SourceError
from ogive.numerics.arrays import BoolArray, FloatArray

_ACROSS = ("mean", "sum", "cluster_mean")


class Variables:
    """The columns of the data by name. Each is fetched when it is first needed."""

    def __init__(self, names: Names, size: int, fetch: Callable[[str], FloatArray]) -> None:
        self.names, self.size, self._fetch = names, size, fetch
        self._columns: dict[str, FloatArray] = {}
        self.changed: set[str] = set()
        """The columns that have been overwritten."""

    def __getitem__(self, name: str) -> FloatArray:
        name = self.names[name]
        if name not in self._columns:
            self._columns[name] = self._fetch(name)
        return self._columns[name]

    def __setitem__(self, name: str, column: FloatArray) -> None:
        if name in self.names:
            self.changed.add(self.names[name])
        self._columns[self.names.add(name)] = column

    def take(self, rows: Any) -> "Variables":
        """A copy with only these rows."""
        names = Names(self.names, self.names.what)
        return Variables(names, len(np.arange(self.size)[rows]), lambda name: self[name][rows])


class Transformer:
    """Runs DEFINE. Means and standard deviations come from the rows in `basis`."""

    def __init__(
        self, given: Input, variables: Variables, analysed: Names, basis: BoolArray | None = None
    ) -> None:
        self._given, self._variables, self._analysed = given, variables, analysed
        self._basis = np.ones(variables.size, bool) if basis is None else basis
        self.used_basis = False
        self.notes: list[str] = []
        self.steps: list[Step] = []
        self._operations = {**OPERATIONS, "cluster_mean": self._cluster_mean}

    def run(self) -> None:
        for statement in unroll(self._given.define):
            if isinstance(statement, Assignment):
                self._assign(statement)
            else:
                self._columnwise(statement)
        if entries := self._given.entries("VARIABLE", "CENTERING"):
            if (
                len(entries) != 2
                or not isinstance(entries[0], Term)
                or isinstance(entries[1], Term)
            ):
                at = self._given.value("VARIABLE", "CENTERING")
                raise SourceError("CENTERING looks like `CENTERING = GRANDMEAN (x1 x2);`.", at)
            terms = plain_terms(self._given.parse("entries", entries[1]), "CENTERING")
            self._center(
                self._analysed.select(terms, wider=self._variables.names), entries[0].first
            )

    def holds(self, condition: Expression) -> BoolArray:
        return np.abs(self._column(self._resolved(condition))) > 0

    def _assign(self, statement: Assignment) -> None:
        target, variables = statement.target, self._variables
        if not target.replace(".", "_").isidentifier():
            raise SourceError(
                f"{target} is not a name. The symbols #, $ and % need a DO loop.", target
            )
        value = self._resolved(statement.value)
        condition = None if statement.condition is None else self._resolved(statement.condition)
        undefined = ~np.isfinite(self._column(value))
        if condition is not None:
            undefined &= np.abs(self._column(condition)) > 0
        if undefined.any() and not any(map(_is_missing, _names(statement.value))):
            for name in names_in(value):
                undefined &= ~np.isnan(variables[name])
            if count := int(undefined.sum()):
                self.notes.append(
                    f"DEFINE: {target} cannot be computed in {count} rows, as with a division by "
                    "zero or the log of zero, and is missing there."
                )
        self._take(target, value, condition)

    def _take(self, target: str, value: Expression, condition: Expression | None = None) -> None:
        """Make one assignment, and record it."""
        variables = self._variables
        creates = target not in variables.names
        step = Step(str(target) if creates else variables.names[target], value, condition, creates)
        holds = 1.0 if condition is None else self._column(condition)
        variables[target] = assigned(step, self._column(value), holds, variables.__getitem__)
        if _needs_clusters(value) or _needs_clusters(condition):
            step = Step(step.target, None, None, creates)
        self.steps.append(step)

    def _columnwise(self, statement: Directive) -> None:
        variables, bracket = self._variables, statement.bracket
        order = variables.names if statement.name == "CUT" else self._analysed
        names = order.select(statement.terms, wider=variables.names)
        if (bracket is None) != (statement.name == "STANDARDIZE"):
            examples = "CUT y (1 2);`, `CENTER x (GRANDMEAN);` and `STANDARDIZE x;"
            raise SourceError(f"Check the brackets. The forms are `{examples}`.", statement.name)
        if bracket is None:
            for name in names:
                deviation = self._column(self._centred(name))
                if not (spread := np.sqrt(self._mean(deviation**2))) > 0:
                    raise SourceError(
                        f"{name} does not vary, so it cannot be standardized. Leave it out.", name
                    )
                self._take(name, Call("/", (self._centred(name), float(spread))))
        elif statement.name == "CENTER":
            self._center(names, bracket.update(value=bracket[1:-1].strip()))
        else:
            cuts = [number(x) for pair in self._given.parse("numbers", bracket) for x in pair if x]
            if not cuts or cuts != sorted(set(cuts)):
                raise SourceError("CUT needs cut points in increasing order.", bracket)
            for name in names:
                self._take(name, Call("cut at", (variables.names[name], *cuts)))

    def _center(self, names: Iterable[str], kind: Any) -> None:
        grand = choose(kind, "CENTER", "GRANDMEAN GROUPMEAN") == "GRANDMEAN"
        for name in names:
            self._take(name, self._centred(name, None if grand else kind))

    def _centred(self, name: str, within: str | None = None) -> Call:
        """`within` is the word that asks for each cluster's own mean."""
        name = self._variables.names[name]
        if within is None:
            return Call("-", (name, float(self._mean(self._variables[name]))))
        return Call("-", (name, self._by_cluster(name, within)))

    def _weights(self, column: FloatArray) -> FloatArray:
        self.used_basis = True
        weights = (self._basis & ~np.isnan(column)).astype(float)
        for option in ("WEIGHT", "FREQWEIGHT"):
            if name := self._given.word("VARIABLE", option):
                weights *= np.nan_to_num(self._variables[name])
        return weights

    def _mean(self, column: FloatArray) -> float:
        weights = self._weights(column)
        return weights @ np.nan_to_num(column) / weights.sum() if weights.sum() > 0 else np.nan

    def _by_cluster(self, name: str, at: str) -> Call:
        cluster = self._given.word("VARIABLE", "CLUSTER")
        if cluster is None:
            raise SourceError(f"{at.upper()} needs clusters. Add CLUSTER under VARIABLE.", at)
        return Call("cluster_mean", (name, self._variables.names[cluster]))

    def _cluster_mean(self, column: FloatArray, clusters: FloatArray) -> FloatArray:
        cluster = np.unique(clusters, return_inverse=True)[1]
        weights = self._weights(column)
        with np.errstate(all="ignore"):
            means = np.bincount(cluster, weights * np.nan_to_num(column)) / np.bincount(
                cluster, weights
            )
        return means[cluster]

    def _column(self, resolved: Expression) -> FloatArray:
        value = value_of(resolved, self._variables.__getitem__, self._operations)
        return np.broadcast_to(value, self._variables.size)

    def _resolved(self, expression: Expression) -> Expression:
        """With names checked and spelled as declared, lists written out, and plain numbers."""
        if isinstance(expression, str) and not expression.isdigit():
            return np.nan if _is_missing(expression) else self._variables.names[expression]
        if not isinstance(expression, Call):
            return float(number(expression) if isinstance(expression, str) else expression)
        function = expression.function
        if function in _ACROSS:
            return self._across(expression)
        arguments = tuple(map(self._resolved, expression.arguments))
        if function in ("==", "/=") and any(map(_is_missing, expression.arguments)):
            arguments = tuple(Call("is missing", (each,)) for each in arguments)
        if function not in OPERATIONS:
            hint = suggestion(function, OPERATIONS) or " Use LOG, EXP, SQRT, ABS, MEAN or SUM."
            raise SourceError(f"{function.upper()} is not a function.{hint}", function)
        return Call(str(function), arguments)

    def _across(self, call: Call) -> Call:
        ends = list(_names(call))
        names = tuple(map(str, self._variables.names.select(map(Term, ends[::2], ends[1::2]))))
        if call.function != "cluster_mean":
            return Call(str(call.function), names)
        if len(names) > 1:
            raise SourceError("CLUSTER_MEAN takes one variable.", call.function)
        return self._by_cluster(names[0], call.function)


def defined_names(given: Input) -> list[str]:
    return [each.target for each in unroll(given.define) if isinstance(each, Assignment)]


def _needs_clusters(expression: Expression | None) -> bool:
    return isinstance(expression, Call) and (
        expression.function == "cluster_mean" or any(map(_needs_clusters, expression.arguments))
    )


def _is_missing(expression: Expression) -> bool:
    return isinstance(expression, str) and expression.upper() == "_MISSING"


def _names(expression: Expression) -> Iterator[Any]:
    """The names in an expression, in order and with repeats."""
    if isinstance(expression, Call):
        for each in expression.arguments:
            yield from _names(each)
    elif isinstance(expression, str):
        yield expression
