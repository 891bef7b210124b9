"""Likelihood-ratio tests of each item, and the choice of anchors."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ogive.analyses.dif_models import NONE, Models, Names
from ogive.analyses.irt_fitting import Fitted
from ogive.errors import EstimationError
from ogive.inference.indices import chisq_p
from ogive.model.items import Item
from ogive.numerics.arrays import FloatArray

Progress = Callable[[str, int, int], None]

MOST_ROUNDS = 5
LEAST_ANCHOR_SHARE = 0.25
SETTLED_SHARE = 0.03
"""On a long scale a few borderline items come and go without moving the link."""


class Test(NamedTuple):
    item: Item
    g2: float
    df: int
    p: float
    equal: Fitted | None = None
    free: Fitted | None = None


@dataclass(frozen=True)
class Round:
    """A test of each item against one set of anchors."""

    freed: Names
    """Items that differ in every model but the one that tests them."""
    tests: tuple[Test, ...]
    adjusted: FloatArray
    flagged: Names


class Search:
    """Rounds of tests. Each model is fitted once, whichever rounds need it."""

    def __init__(self, models: Models, alpha: float, progress: Progress | None = None) -> None:
        self.models, self.alpha = models, alpha
        self.base, self.contrast, self.testable = models.base, models.contrast, models.testable
        self._progress = progress or (lambda stage, done, total: None)
        self.failures: dict[str, str] = {}

    def all_others(self) -> Round:
        return self.round(NONE, self.testable)

    def anchored(self, anchors: Iterable[str]) -> Round:
        """Every other item differs, and is tested by holding it equal."""
        freed = frozenset(item.name for item in self.testable).difference(anchors)
        return self.round(freed, [item for item in self.testable if item.name in freed])

    def purified(self) -> Round:
        """Free the flagged items and test all again, until the flagged ones stay the same."""
        latest, tried = self.all_others(), {NONE}
        fewest = max(2, math.ceil(LEAST_ANCHOR_SHARE * len(self.testable)))
        for _ in range(MOST_ROUNDS - 1):
            flagged = [test for test in latest.tests if test.item.name in latest.flagged]
            worst = sorted(flagged, key=lambda test: (test.p, -test.g2))
            most = max(len(self.testable) - fewest, 0)
            freed = frozenset(test.item.name for test in worst[:most])
            if any(len(freed ^ each) <= SETTLED_SHARE * len(self.testable) for each in tried):
                break
            tried.add(freed)
            try:
                latest = self.round(freed, self.testable)
            except EstimationError as error:
                self.failures["The anchor search"] = str(error)
                break
        return latest

    def round(self, freed: Names, items: Sequence[Item]) -> Round:
        centre, tests = self.models.centred(freed, self.base), []
        self.failures.clear()
        for done, item in enumerate(items):
            self._progress(f"DIF by {self.contrast.name}", done, len(items))
            tests.append(self._test(item, freed, centre))
        self._progress(f"DIF by {self.contrast.name}", len(items), len(items))
        adjusted = benjamini_hochberg(np.array([test.p for test in tests]))
        flagged = (t.item.name for t, p in zip(tests, adjusted, strict=True) if p < self.alpha)
        return Round(freed, tuple(tests), adjusted, frozenset(flagged))

    def apart(self, test: Test, freed: Names) -> tuple[float, float]:
        """G² for discrimination, and for severity given equal discrimination. They sum to G²."""
        assert test.free is not None
        if not self.contrast.df(test.item)[0]:
            return np.nan, test.g2
        name = frozenset([test.item.name])
        try:
            between = self.models.fitted(freed | name, name, test.free)
        except EstimationError as error:
            self.failures[f"The slope test of {test.item.name}"] = str(error)
            return np.nan, np.nan
        slope = min(max(2 * (test.free.loglik - between.loglik), 0.0), test.g2)
        return slope, test.g2 - slope

    def failure_alerts(self) -> list[str]:
        return [f"{what} could not be completed. {why}" for what, why in self.failures.items()]

    def _test(self, item: Item, freed: Names, centre: Fitted) -> Test:
        df = sum(self.contrast.df(item))
        try:
            equal = self.models.fitted(freed - {item.name}, NONE, centre)
            free = self.models.fitted(freed | {item.name}, NONE, centre)
            if free.loglik < equal.loglik - 0.02:
                # The larger model holds the smaller, so its fit stopped at a local maximum.
                free = self.models.again(freed | {item.name}, NONE, equal)
        except EstimationError as error:
            self.failures[f"The test of {item.name}"] = str(error)
            return Test(item, np.nan, df, np.nan)
        g2 = max(2 * (free.loglik - equal.loglik), 0.0)
        return Test(item, g2, df, chisq_p(g2, df), equal, free)


def benjamini_hochberg(p: FloatArray) -> FloatArray:
    """Adjusted p-values that control the false discovery rate. NaN is left out."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
