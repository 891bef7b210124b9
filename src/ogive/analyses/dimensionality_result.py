"""The result of a dimensionality check or an exploratory factor analysis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ogive.analyses.base import Result
from ogive.numerics.arrays import FloatArray
from ogive.report.table import Alert, Block, Heading, Paragraph, PValue, Table, data_frame

if TYPE_CHECKING:
    import pandas as pd

SHOWN_PAIRS = 25
_MEASURES = {
    "n_parameters": "Parameters",
    "loglik": "Log-likelihood",
    "bic": "BIC",
    "chisq": "Chi-square",
    "df": "df",
    "p": "p",
    "rmsea": "RMSEA",
    "cfi": "CFI",
    "tli": "TLI",
    "srmr": "SRMR",
}


@dataclass(frozen=True, eq=False)
class FactorSolution:
    """One count of factors: its fit and rotated loadings, or the reason that it has none."""

    factors: int
    measures: Mapping[str, float] = field(default_factory=dict)
    loadings: FloatArray | None = None
    correlations: FloatArray | None = None
    problem: str = ""

    @property
    def names(self) -> list[str]:
        return [f"f{k + 1}" for k in range(self.factors)]

    @property
    def residual_variances(self) -> FloatArray:
        assert self.loadings is not None and self.correlations is not None
        return 1 - ((self.loadings @ self.correlations) * self.loadings).sum(1)


class DependentPair(NamedTuple):
    item: str
    other: str
    residual_correlation: float
    z: float
    p_adjusted: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dimensionality(Result):
    """How many factors lie behind some items, and which pairs share more than those."""

    items: tuple[str, ...]
    people: float
    estimator: str
    rotation: str
    solutions: tuple[FactorSolution, ...]
    n_factors: int
    """The number of factors that the evidence suggests."""
    evidence: str
    roots: FloatArray | None = None
    """The eigenvalues of the correlation matrix, where there is one."""
    chance_roots: FloatArray | None = None
    pairs: tuple[DependentPair, ...] = ()
    pair_factors: int = 0
    """The number of factors that `pairs` are judged against; 0 if they were not looked for."""
    groups: Mapping[str, Dimensionality] = field(default_factory=dict)
    """The same check within each group."""
    title: str = "Dimensionality"
    alerts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()

    UNSAVED = ("inputs",)

    @property
    def method(self) -> str:
        return "likelihood" if self.estimator.startswith("ML") else "least-squares"

    @property
    def eigenvalues(self) -> pd.DataFrame:
        """Each eigenvalue, with the 95th percentile of those from shuffled answers."""
        roots, chance = (np.empty(0) if x is None else x for x in (self.roots, self.chance_roots))
        numbers = np.arange(1, len(roots) + 1)
        return data_frame({"factor": numbers, "eigenvalue": roots, "chance": chance})

    @property
    def fit(self) -> pd.DataFrame:
        """A row of fit measures for each count of factors."""
        rows = self.headline()["efa"]
        names = dict.fromkeys(name for row in rows for name in row)
        return data_frame({name: [row.get(name) for row in rows] for name in names})

    @property
    def loadings(self) -> dict[int, pd.DataFrame]:
        """Standardised, rotated loadings for each count of factors that has a solution."""
        return {
            each.factors: data_frame(
                dict(zip(each.names, each.loadings.T, strict=True)), self.items
            )
            for each in self.solutions
            if each.loadings is not None
        }

    @property
    def factor_correlations(self) -> dict[int, pd.DataFrame]:
        return {
            each.factors: data_frame(dict(zip(each.names, matrix, strict=True)), each.names)
            for each in self.solutions
            if (matrix := each.correlations) is not None
        }

    @property
    def dependent_pairs(self) -> pd.DataFrame:
        return data_frame({n: [getattr(p, n) for p in self.pairs] for n in DependentPair._fields})

    def headline(self) -> dict[str, Any]:
        efa = [
            {"factors": each.factors, **each.measures} | ({"problem": why} if why else {})
            for each in self.solutions
            for why in [each.problem]
        ]
        return {
            "converged": any(not each.problem for each in self.solutions),
            "n_observations": self.people,
            "eigenvalues": [] if self.roots is None else self.roots.tolist(),
            "efa": efa,
        }

    def __repr__(self) -> str:
        return f"<Dimensionality: {len(self.items)} items, {_count(self.n_factors)} suggested>"

    def blocks(self) -> list[Block]:
        blocks = [Heading(self.title, 1), *self._findings(), *self._loading_tables(self.solutions)]
        for name, group in self.groups.items():
            chosen = tuple(each for each in group.solutions if each.factors == group.n_factors)
            blocks.append(Heading(f"Within {name}"))
            blocks += [*group._findings(f"Within {name}: "), *group._loading_tables(chosen)]
        return blocks

    def _findings(self, place: str = "") -> Iterator[Block]:
        yield from (Alert(place + text) for text in self.alerts)
        yield Paragraph(
            f"{len(self.items)} items and {self.people:,.0f} people, by {self.estimator}. "
            f"Suggested: {_count(self.n_factors)}. {self.evidence}"
        )
        yield from map(Paragraph, self.notes)
        if self.roots is not None and self.chance_roots is not None:
            shown = range(1, max(12, self.n_factors + 2) + 1)
            rows = zip(shown, self.roots, self.chance_roots, strict=False)
            note = "Chance is the 95th percentile with each item's answers shuffled."
            yield Table.of(("Factor", "Eigenvalue", "Chance"), rows, "Eigenvalues", note)
        yield self._fit_table()
        if self.pairs:
            pairs = ((*pair[:4], PValue(pair.p_adjusted)) for pair in self.pairs[:SHOWN_PAIRS])
            yield Table.of(
                ("Item", "With", "Residual correlation", "z", "Adjusted p"),
                pairs,
                f"Locally dependent pairs, given {_count(self.pair_factors)}",
                f"The strongest {min(len(self.pairs), SHOWN_PAIRS)} of {len(self.pairs)}. A pair "
                "like this distorts slopes: drop one item, or combine the two.",
            )
        elif self.pair_factors:
            yield Paragraph(
                f"No pair of items is locally dependent, given {_count(self.pair_factors)}."
            )

    def _fit_table(self) -> Table:
        names = [name for name in _MEASURES if any(name in s.measures for s in self.solutions)]
        rows = [
            [each.factors, *(_cell(name, each.measures.get(name)) for name in names)]
            for each in self.solutions
            if not each.problem
        ]
        note = " ".join(f"{_count(s.factors)}: {s.problem}" for s in self.solutions if s.problem)
        return Table.of(["Factors", *(_MEASURES[name] for name in names)], rows, "Fit", note)

    def _loading_tables(self, solutions: tuple[FactorSolution, ...]) -> Iterator[Table]:
        for each in solutions:
            if each.loadings is None or each.correlations is None:
                continue
            several = each.factors > 1
            rows = [
                [name, *row, rest]
                for name, row, rest in zip(
                    self.items, each.loadings, each.residual_variances, strict=True
                )
            ]
            if several:
                rows.append(["Factor correlations"])
                rows += [[n, *r, None] for n, r in zip(each.names, each.correlations, strict=True)]
            title = f"Standardised loadings, {_count(each.factors)}"
            title += f", {self.rotation} rotation" if several else ""
            yield Table.of(["Item", *each.names, "Residual variance"], rows, title)


def _cell(name: str, value: float | None) -> Any:
    return PValue(value) if name == "p" and value is not None else value


def _count(factors: int) -> str:
    return f"{factors} factor{'s' * (factors != 1)}"
