"""A calibrated scale: its parameters, curves and scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ogive.analyses.arguments import choice
from ogive.analyses.base import Result
from ogive.analyses.irt_data import Coding, Responses, frame_of
from ogive.analyses.irt_fitting import Fitted, priors
from ogive.analyses.irt_scores import score
from ogive.analyses.result import Fit
from ogive.data.coding import far_code_alerts
from ogive.errors import InputError, in_full, warn
from ogive.inference import item_curves
from ogive.inference.indices import normal_p
from ogive.inference.item_fit import Answered, ItemFit, item_fit
from ogive.model.items import Item, Scale, mean_effect, variance_effect
from ogive.numerics.arrays import FloatArray
from ogive.report.table import Alert, Block, Heading, Paragraph, Table

_METRICS = (
    "P(answer at or above category k) = 1 / (1 + exp(-a_logistic (theta - b_k))). a is "
    "discrimination: a_logistic is in the logistic metric, and a_normal = a_logistic / 1.7 is in "
    "the 1.7 (normal) metric. Severity b is the same in both. endorsed is the share of answers "
    "above the lowest category."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Result):
    """The result of `ogive.irt`."""

    KEPT = ("item_fit", "reliability")
    RAW = ("responses", "given")

    fit: Fit
    scale: Scale
    coding: Coding
    values: Mapping[str, float]
    """Every parameter by label, in slope and threshold form."""
    counts: Mapping[str, tuple[int, ...]]
    sizes: tuple[int, ...]
    """People in each group."""
    kinds: Mapping[str, tuple[str, ...]]
    """The items that apply to each kind of person."""
    metric: str
    capped: tuple[str, ...] = ()
    """Items whose slope is held at the limit."""
    alerts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    responses: Responses | None = None
    """The rows that were calibrated."""
    given: Responses | None = None
    """Every row of the caller's table."""

    def __post_init__(self) -> None:
        # In place, as a copy of a loaded fit would lose the tables that were saved with it.
        object.__setattr__(self.fit, "calibrated", (self.coding, self.scale))

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        fit: Fit,
        coding: Coding,
        responses: Responses,
        given: Responses,
        alerts: Iterable[str] = (),
        notes: Iterable[str] = (),
        metric: str | None = None,
    ) -> Self:
        scale = fitted.scale
        labels = [*fit.system.parameters.position, *scale.fixed]
        where = f" in {scale.groups[0].name}" if len(scale.groups) > 1 else ""
        where += " where the covariates are 0" if scale.mean_terms or scale.variance_terms else ""
        centred = [
            f"{t.name} at {t.centre:g}" for t in coding.terms if t.centre and t.name in scale.terms
        ]
        made = cls(
            fit=fit,
            scale=scale,
            coding=coding,
            values={name: fitted.values[name] for name in labels},
            counts={item.name: tuple(responses.counts(item).tolist()) for item in scale.items},
            sizes=tuple(np.bincount(responses.group_codes(scale.groups)).tolist()),
            kinds=_kinds_of_person(scale, coding, responses),
            metric=metric or f"mean 0 and variance 1{where}",
            capped=tuple(item.name for item in scale.items if item.slope in fitted.capped),
            notes=(*notes, *([f"Covariates are centred: {in_full(centred)}."] if centred else [])),
            responses=responses,
            given=given,
        )
        return replace(
            made, alerts=(*alerts, *_far_codes(coding, responses), *made._slope_alerts())
        )

    def announced(self) -> Self:
        """Itself, after a warning for each alert."""
        for alert in self.alerts:
            warn(alert)
        return self

    def __repr__(self) -> str:
        return f"<Calibration of {len(self.scale.items)} items in {sum(self.sizes)} people>"

    @property
    def loglik(self) -> float:
        return self.fit.value

    @property
    def fitted(self) -> Fitted:
        capped = tuple(item.slope for item in self.scale.items if item.name in self.capped)
        return Fitted(self.scale, dict(self.values), self.loglik, capped)

    @property
    def converged(self) -> bool:
        return True

    @property
    def measures(self) -> Mapping[str, Any]:
        return self.fit.measures

    @property
    def parameters(self) -> pd.DataFrame:
        """The parameter table, in slope and threshold form."""
        return self.fit.parameters

    @property
    def items(self) -> pd.DataFrame:
        """Discrimination and severity with standard errors, where the covariates are 0."""
        items = self.scale.items
        counts = [self.counts[item.name] for item in items]
        slopes = [item.slope for item in items]
        a, a_se = self._estimates(slopes)
        columns: dict[str, Any] = {
            "item": [item.name for item in items],
            "source": [item.source for item in items],
            "n": [sum(each) for each in counts],
            "endorsed": [1 - each[0] / sum(each) if any(each) else np.nan for each in counts],
            "a_logistic": a,
            "a_logistic_se": a_se,
            "a_normal": a / item_curves.NORMAL_METRIC,
            "a_normal_se": a_se / item_curves.NORMAL_METRIC,
        }
        most = max(len(item.thresholds) for item in items)
        for k in range(most):
            cuts = [item.thresholds[k] if k < len(item.thresholds) else "" for item in items]
            b = self._estimates(cuts)[0] / a
            spread = self._covariance(cuts, cuts) - 2 * b * self._covariance(cuts, slopes)
            se = np.sqrt(np.maximum(spread + b**2 * self._covariance(slopes, slopes), 0)) / abs(a)
            name = "b" if most == 1 else f"b{k + 1}"
            columns |= {name: b, f"{name}_se": np.where(se > 0, se, np.nan)}
        return pd.DataFrame(columns, copy=False)

    @property
    def groups(self) -> pd.DataFrame:
        """Each group's trait mean and variance."""
        groups = self.scale.groups
        columns: dict[str, Any] = {"group": [group.name for group in groups], "n": self.sizes}
        for name in ("mean", "variance"):
            columns[name], columns[f"{name}_se"] = self._estimates(getattr(g, name) for g in groups)
        return pd.DataFrame(columns)

    @property
    def effects(self) -> pd.DataFrame:
        """The covariates' effects on the trait and on the items."""
        rows = {mean_effect(t): ("trait", "mean", t) for t in self.scale.mean_terms}
        rows |= {
            variance_effect(t): ("trait", "log variance", t) for t in self.scale.variance_terms
        }
        for item in self.scale.items:
            for each in item.effects:
                gaps = range(1, len(item.thresholds)) if each.on == "spacing" else [0]
                for gap in gaps:
                    part = {"severity": "thresholds", "spacing": f"log gap {gap}"}.get(each.on)
                    rows[each.label(gap)] = (each.owner, part or each.on, each.term)
        estimate, se = self._estimates(rows)
        table = pd.DataFrame(list(rows.values()), columns=["of", "parameter", "covariate"])
        return table.assign(estimate=estimate, se=se, p=normal_p(estimate / se))

    @cached_property
    def item_fit(self) -> pd.DataFrame:
        """Observed against predicted answers, in bands of the trait that other answers imply."""
        responses, answered = self._kept(self.responses), []
        for item in self.scale.items:
            codes = responses.codes(item)
            rows = np.flatnonzero(~np.isnan(codes))
            terms = {each.term: responses.terms[each.term][rows] for each in item.effects}
            free = 0 if item.slope in self.scale.fixed else len(item.categories)
            parameters = item.at(self.values, terms)
            answered.append(Answered(rows, codes[rows].astype(np.intp), *parameters, free))
        sample = self.fit.data("Item fit")
        fits = item_fit(answered, *priors(self.scale, self.values, responses), sample.row_weights)
        table = pd.DataFrame(fits, columns=ItemFit._fields).astype({"df": "Int64"})
        if sample.weights is not None or sample.cluster is not None:
            table["p"] = np.nan  # The reference distribution assumes a simple random sample.
        table.insert(0, "item", [item.name for item in self.scale.items])
        return table

    @cached_property
    def reliability(self) -> float:
        """The share of the trait's variance that EAP scores explain in this sample."""
        scores = score(self.scale, self.values, self._kept(self.responses), "eap").to_numpy()
        scored, weights = scores[:, 2] > 0, self.fit.data("Reliability").row_weights
        mean, se, weights = scores[scored, 0], scores[scored, 1], weights[scored]
        explained = float(np.cov(mean, aweights=weights, ddof=0))
        return float(explained / (explained + np.average(se**2, weights=weights)))

    def scores(self, data: Any = None, method: str = "map", prior: str = "model") -> pd.DataFrame:
        """`score`, `se` and `answered` for each row of `data`, by default the calibrated table.

        `method` is "map" or "eap". The prior is that of each row's group and covariates, or with
        `prior="standard"` the same N(0, 1) for all. A row with no answers gets no score.
        """
        prior = choice(prior, ("model", "standard"), "prior")
        standard = Scale(self.scale.items).standardised()
        scale = self.scale if prior == "model" else standard
        if data is None:
            return score(scale, self.values, self._kept(self.given), method)
        frame = frame_of(data)
        rows = self.coding.read(frame, standard)
        if absent := self.coding.lacking(frame, scale):
            warn(f"The data have no column for {in_full(absent)}, so the prior is N(0, 1).")
            scale = standard
        rows = self.coding.around(frame, rows.answers, scale)
        for alert in _far_codes(self.coding, rows):
            warn(alert)
        return score(scale, self.values, rows, method)

    def trace_lines(self, theta: Any = None) -> pd.DataFrame:
        """The probability of each category of each item along the trait."""
        grid, parts = _grid(theta), []
        for item in self.scale.items:
            lines = item_curves.category_probabilities(*item.at(self.values), grid)
            columns = {
                "source": item.source,
                "item": item.name,
                "category": np.repeat(item.categories, len(grid)),
                "theta": np.tile(grid, len(lines)),
                "probability": lines.ravel(),
            }
            parts.append(pd.DataFrame(columns))
        return pd.concat(parts, ignore_index=True)

    def information(self, theta: Any = None) -> pd.DataFrame:
        """Each item's information along the trait."""
        grid = _grid(theta)
        curves = {
            item.name: item_curves.information(*item.at(self.values), grid)
            for item in self.scale.items
        }
        return pd.DataFrame(curves, index=pd.Index(grid, name="theta"))

    def test_information(self, theta: Any = None) -> pd.DataFrame:
        """The whole scale's information, for each kind of person that the subitems make."""
        curves = self.information(theta)
        return pd.DataFrame(
            {kind: curves[list(names)].sum(axis=1) for kind, names in self.kinds.items()}
        )

    def headline(self) -> dict[str, Any]:
        return self.fit.headline()

    def verify(self) -> None:
        if missing := [
            a for i in self.scale.items for a in (i.slope, *i.thresholds) if a not in self.values
        ]:
            raise ValueError(f"it has no value for {missing[0]}")

    def blocks(self) -> list[Block]:
        return [
            Heading("Item calibration", 1),
            *map(Alert, self.alerts),
            *self.body(),
            *self.diagnostics(),
        ]

    def body(self) -> list[Block]:
        """The estimates, without a title or alerts."""
        scale, items = self.scale, self.items.drop(columns="source")
        blocks: list[Block] = [
            Paragraph(
                f"{len(scale.items)} items and {sum(self.sizes)} people. "
                f"Log-likelihood {self.loglik:.3f} with {self.fit.n_parameters} parameters. "
                f"Reliability {self.reliability:.3f}. The trait's metric: {self.metric}."
            ),
            *map(Paragraph, self.notes),
            Table.from_frame(items, "Discrimination and severity", _METRICS),
        ]
        if len(scale.groups) > 1 or scale.groups[0].mean not in scale.fixed:
            blocks.append(Table.from_frame(self.groups, "The trait in each group"))
        if scale.terms:
            note = "Slopes are in the logistic metric. A higher threshold makes an item harder."
            blocks.append(Table.from_frame(self.effects, "Effects of covariates", note))
        return blocks

    def diagnostics(self) -> list[Block]:
        """Item fit and information."""
        information = self.test_information(np.arange(-3.0, 4)).reset_index()
        fit_note = (
            "Observed against predicted answers in bands of the trait implied by a person's other "
            "answers. rmsd is the typical gap between the two proportions."
        )
        return [
            Table.from_frame(self.item_fit, "Item fit", fit_note),
            Table.from_frame(information, "Information", "With every item answered.", digits=2),
        ]

    def _slope_alerts(self) -> list[str]:
        items = self.scale.items
        a, se = self._estimates(item.slope for item in items)
        findings: dict[str, Any] = {
            "Negative slope: {}. If an item is reverse-keyed, name it in reverse.": a < 0,
            "The slope is within two standard errors of zero, so the severity means little: {}.": (
                (abs(a) < 2 * se) & (abs(a) < 3)
            ),
            "So steep that the slope is held at a limit and has no standard error: "
            "{}. Check for items that repeat or imply each other.": [
                item.name in self.capped for item in items
            ],
            "The slope is very steep and poorly determined: {}.": (abs(a) < 2 * se) & (abs(a) >= 3),
        }
        return [
            text.format(in_full(item.name for item, hit in zip(items, hits, strict=True) if hit))
            for text, hits in findings.items()
            if any(hits)
        ]

    def _estimates(self, labels: Iterable[str]) -> tuple[FloatArray, FloatArray]:
        """Values and standard errors. What is fixed or at its limit has no standard error."""
        labels = list(labels)
        variance = self._covariance(labels, labels)
        values = np.array([self.values.get(name, np.nan) for name in labels])
        return values, np.sqrt(np.where(variance > 1e-18, variance, np.nan))

    def _covariance(self, first: list[str], second: list[str]) -> FloatArray:
        position = self.fit.system.parameters.position
        i, j = (
            np.array([position.get(n, -1) for n in names], np.intp) for names in (first, second)
        )
        return np.where((i < 0) | (j < 0), 0.0, self.fit.covariance[i, j])

    @staticmethod
    def _kept(responses: Responses | None) -> Responses:
        if responses is None:
            raise InputError(
                "This calibration was saved without its data. Pass the rows to score, as in "
                "scores(data), or save it with data=True."
            )
        return responses


def _far_codes(coding: Coding, rows: Responses) -> list[str]:
    centres = {term.name: term.centre or 0.0 for term in coding.terms}
    return far_code_alerts({n: np.round(x + centres[n], 6) for n, x in rows.terms.items()})


def _grid(theta: Any) -> FloatArray:
    return np.linspace(-4, 4, 161) if theta is None else np.atleast_1d(np.asarray(theta, float))


def _kinds_of_person(scale: Scale, coding: Coding, rows: Responses) -> dict[str, tuple[str, ...]]:
    used = {level for item in scale.items for levels in item.where for level in levels}
    cells: list[tuple[str, ...]] = [()]
    for grouping in coding.groupings:
        if not used.isdisjoint(grouping.levels):
            cells = [(*cell, level) for cell in cells for level in grouping.levels]
            cells = [cell for cell in cells if rows.among([level] for level in cell).any()]

    def applies(item: Item, cell: tuple[str, ...]) -> bool:
        return all(not set(levels).isdisjoint(cell) for levels in item.where)

    return {
        ", ".join(cell) or "all": tuple(i.name for i in scale.items if applies(i, cell))
        for cell in cells
    }
