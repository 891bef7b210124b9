"""Mplus's defaults: the full parameter table, from what an input mentions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

from ogive.model.table import Operator, Parameter
from ogive.mplus import limits
from ogive.mplus.roles import Roles
from ogive.mplus.settings import Settings
from ogive.mplus.source import SourceError, past_limit, unsupported
from ogive.mplus.specification import Key, Mention, Specification, key

_ORDER = ("=~", "~", "covariance", "~1", "|", "~~", "~*~")


@dataclass
class Defaults:
    """Completes a specification. `table()` gives the rows of every group."""

    specification: Specification
    roles: Roles
    settings: Settings
    thresholds: Mapping[str, int]
    """The number that each categorical outcome has."""
    groups: int
    known_classes: bool

    def __post_init__(self) -> None:
        specification, roles = self.specification, self.roles
        self._reference = self.groups - 1 if self.known_classes else 0
        growth = specification.growth
        self._first_wave: dict[str, str] = {}
        """For each outcome of a growth curve, the first outcome of that curve."""
        for each in growth:
            first = next(x.outcomes[0] for x in growth if x.factors[0] == each.factors[0])
            self._first_wave |= dict.fromkeys(each.outcomes, self._first_wave.get(first, first))
        self._slopes = {each.row.lhs for each in specification.random_slopes}
        # Thresholds, or the intercepts of a factor's items, take the place of the curve's level.
        levels = {x.factors[0] for x in growth if not set(x.outcomes) <= set(roles.continuous)}
        self._free_means = ({name for x in growth for name in x.factors} - levels) | self._slopes

    def table(self) -> tuple[Parameter, ...]:
        for mention in self.specification.every_mention():
            self._check(mention)
        table: list[Parameter] = []
        for group in range(self.groups):
            table += self._rows(group)
            if len(table) > limits.PARAMETERS:
                raise past_limit("parameters", limits.PARAMETERS, None)
        return tuple(table)

    def _rows(self, group: int) -> list[Parameter]:
        mentions = self.specification.mentions
        rows = {key(row): row for row in self._default_rows(group)}
        for place, (row, _) in mentions[None].items():
            rows.pop(place, None)
            rows[place] = row
        if self.groups > 1:
            rows = {place: self._across_groups(row, place) for place, row in rows.items()}
        rows |= {place: each.row for place, each in mentions.get(group, {}).items()}
        rows |= self._without_variance(rows, {*mentions[None], *mentions.get(group, ())})
        kept = [row for row in rows.values() if not self._is_links_own(row)]
        order = {
            name: k for k, name in enumerate([*self.specification.observed, *self.roles.latent])
        }

        def position(row: Parameter) -> tuple[int, int, int]:
            kind = _ORDER.index("covariance" if row.op == "~~" and row.lhs != row.rhs else row.op)
            within = order[row.lhs] if kind > 2 or row.op == "=~" else 0
            return kind, within, int(row.rhs[1:]) if row.op == "|" else 0

        return [replace(row, group=group) if group else row for row in sorted(kept, key=position)]

    def _without_variance(
        self, rows: Mapping[Key, Parameter], stated: set[Key]
    ) -> dict[Key, Parameter]:
        """The default covariances of a factor whose variance is fixed at zero, as zeros."""
        variances = (rows[name, "~~", name] for name in self.roles.latent)
        constant = {row.lhs for row in variances if not row.free and row.value == 0}
        return {
            place: _row(row.lhs, "~~", row.rhs, False, 0.0)
            for place, row in rows.items()
            if row.op == "~~" and place not in stated and constant & {row.lhs, row.rhs}
        }

    def _check(self, mention: Mention) -> None:
        """Refuse a parameter that this kind of variable or estimator does not have."""
        row, at = mention.row, mention.term.first
        name, count = row.lhs, self.thresholds.get(row.lhs)
        delta = self.settings.parameterization == "delta"
        if row.column and self.settings.options.least_squares:
            raise SourceError("Random slopes and individual times need ESTIMATOR = ML or MLR.", at)
        if count is None:
            if row.op == "|":
                raise SourceError(f"{name} has no thresholds. List it in CATEGORICAL.", at)
            if row.op == "~*~":
                raise unsupported(f"a scale factor for {name}, which is not categorical", at)
        elif row.op == "|" and int(row.rhs[1:]) > count:
            message = (
                f"{name} has {count + 1} categories in the data, so its last threshold is "
                f"{name}${count}. Remove this one."
            )
            raise SourceError(message, at)
        elif row.op == "~1" and (row.free or row.value):
            raise SourceError(f"{name} has thresholds in place of a mean. Write [{name}$1].", at)
        elif row.op == "~*~" and not delta:
            raise SourceError("Scale factors need least squares with PARAMETERIZATION = DELTA.", at)
        elif row.op == "~~" and row.rhs == name:
            is_one = not row.free and row.value == 1 and self.settings.link == "probit"
            if delta or not (self.settings.options.least_squares or is_one):
                raise SourceError(
                    f"The residual variance of the categorical outcome {name} is a parameter only "
                    "with ESTIMATOR = WLSMV and PARAMETERIZATION = THETA. Use those, or remove "
                    "this.",
                    at,
                )

    def _is_links_own(self, row: Parameter) -> bool:
        """Whether the row only repeats what the link already fixes."""
        if row.lhs not in self.thresholds:
            return False
        is_variance = row.op == "~~" and row.lhs == row.rhs
        return row.op == "~1" or (is_variance and not self.settings.options.least_squares)

    def _default_rows(self, group: int) -> Iterator[Parameter]:
        roles, reference = self.roles, group == self._reference
        for name in roles.continuous:
            yield _row(name, "~1", "", name not in self._first_wave, 0.0)
        for name in roles.latent:
            free = name not in self._first_wave and (name in self._free_means or not reference)
            yield _row(name, "~1", "", free, 0.0)
        for name in (*roles.continuous, *roles.latent):
            yield Parameter(name, "~~", name)
        for name in roles.categorical:
            yield from self._categorical_rows(name, reference)
        if self.settings.default_covariances:
            for names in self._correlated_sets():
                if len(names) ** 2 > 2 * limits.PARAMETERS:
                    raise past_limit("parameters", limits.PARAMETERS, None)
                yield from (Parameter(a, "~~", b) for a, b in combinations(names, 2))

    def _categorical_rows(self, name: str, reference: bool) -> Iterator[Parameter]:
        first = self._first_wave.get(name)
        for k in range(1, self.thresholds[name] + 1):
            yield Parameter(name, "|", f"t{k}", label=first and f"{first} | t{k}")
        if self.settings.options.least_squares and (first or self.groups > 1):
            free = first not in (None, name) or (not reference and name in self.roles.indicators)
            op: Operator = "~*~" if self.settings.parameterization == "delta" else "~~"
            yield _row(name, op, name, free, 1.0)

    def _correlated_sets(self) -> list[list[str]]:
        """Exogenous factors; modelled predictors; and outcomes that predict nothing."""
        roles = self.roles
        factors = [name for name in roles.latent if name not in self._slopes]
        categorical = roles.categorical if self.settings.options.least_squares else ()
        observed = [*roles.continuous, *categorical]
        exogenous = {*factors, *observed} - roles.indicators - roles.regressed
        final = roles.regressed - roles.indicators - roles.predictors
        return [
            [name for name in factors if name in exogenous],
            [name for name in observed if name in exogenous and name in roles.predictors],
            [name for name in (*factors, *observed) if name in final],
        ]

    def _across_groups(self, row: Parameter, place: Key) -> Parameter:
        """Hold the row equal across groups where Mplus does."""
        if not row.free or row.label:
            return row
        variable = row.rhs if row.op == "=~" else row.lhs
        is_item = variable in self.roles.indicators and variable not in self.specification.latent
        equal = (
            is_item if row.op in ("~1", "|") else self.known_classes or (is_item and row.op == "=~")
        )
        return replace(row, label=" ".join(place).strip()) if equal else row


def _row(lhs: str, op: Operator, rhs: str, free: bool, otherwise: float) -> Parameter:
    return Parameter(lhs, op, rhs, free=free, value=None if free else otherwise)
