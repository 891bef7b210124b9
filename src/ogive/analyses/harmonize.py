"""Several studies on one scale, from long item-level data, in one call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ogive.analyses.arguments import choice, whole_number
from ogive.analyses.base import Result
from ogive.analyses.dif import Moderator, Plan, examine, prepare
from ogive.analyses.dif_result import DifResult
from ogive.analyses.dif_search import Progress
from ogive.analyses.harmonize_study import Studies, Study
from ogive.analyses.irt_choices import varying_items
from ogive.analyses.irt_data import (
    Coding,
    Responses,
    frame_of,
    names_of,
    read_items,
    unanswered_note,
    usable,
)
from ogive.analyses.irt_fitting import MAX_SLOPE, Calibrator
from ogive.analyses.irt_result import Calibration
from ogive.data.frame import Frame
from ogive.errors import InputError, OgiveError, in_full, listing, suggestion, warn
from ogive.model.items import EVERYONE, Item, Scale
from ogive.numerics.arrays import FloatArray, IntArray


def harmonize(
    data: Any,
    items: Iterable[str] | Mapping[str, Iterable[str]],
    *,
    id: str,
    by: Iterable[str],
    age: str | None = None,
    seed: int = 0,
    procedure: str = "default",
    anchors: str | Iterable[str] | None = None,
    alpha: float = 0.05,
    model: str | Mapping[str, str] | None = None,
    reverse: Iterable[str] = (),
    collapse: Mapping[Any, Any] | None = None,
    max_slope: float = MAX_SLOPE,
    progress: Progress | None = None,
) -> Study | Studies:
    """Calibrate on one random occasion for each person, find DIF, and score every occasion.

    Args:
        items: The items' columns, or a list for each subscale, which gives a study for each.
        by: The variables to test, in turn, each as in `ogive.dif`.
        age: The column by which the two sets of scores are compared. The default is "age", if
            the data have it.
        seed: Sets the draw of occasions.
        procedure: "paper" follows Flora, Curran, Hussong and Edwards (2008): all other items as
            anchors, one population while calibrating, and growth fitted to MAP scores.

    The other arguments are those of `ogive.dif`.
    """
    frame = frame_of(data)
    procedure = choice(procedure, ("default", "paper"), "procedure")
    if (
        procedure == "paper"
        and anchors is not None
        and names_of(anchors, "anchors") != ["all-others"]
    ):
        raise InputError("procedure='paper' uses all other items as anchors. Leave anchors out.")
    seed = whole_number(seed, "seed", 0)
    if anchors is None:
        anchors = "all-others" if procedure == "paper" else "auto"
    age = "age" if age is None and "age" in frame and not frame.is_nominal("age") else age
    if age is not None:
        frame.numbers(age)
    named = items if isinstance(items, Mapping) else {"": items}
    subscales = {str(name): names_of(each, "items") for name, each in named.items()}
    every = list(dict.fromkeys(item for each in subscales.values() for item in each))
    if not every:
        raise InputError("items is empty. Give the items' columns as a list.")
    turned = names_of(reverse, "reverse")
    for option, names in (
        ("reverse", turned),
        ("model", model if isinstance(model, Mapping) else ()),
    ):
        for name in set(names).difference(every):
            raise InputError(f"{option} names {name!r}, which is no item.{suggestion(name, every)}")
    plan = Plan.read(anchors, alpha, every, progress)
    run = _Run(frame, id, names_of(by, "by"), age, seed, procedure, max_slope, plan)
    studies = {}
    for name, own in subscales.items():
        kinds = (
            {k: v for k, v in model.items() if k in own} if isinstance(model, Mapping) else model
        )
        if plan.method == "named" and not 0 < len(set(own).intersection(plan.anchors)) < len(own):
            raise InputError(f"Name some, but not all, of the items of {name} as anchors.")
        coded = read_items(frame, own, [each for each in turned if each in own], collapse)
        studies[name] = study = run.study(name, *coded, kinds)
        for alert in study.every_alert:
            warn(f"{name}: {alert}" if name else alert)
    return Studies(studies=studies) if isinstance(items, Mapping) else studies[""]


@dataclass(frozen=True)
class _Run:
    frame: Frame
    id: str
    by: Sequence[str]
    age: str | None
    seed: int
    procedure: str
    max_slope: float
    plan: Plan

    def study(self, name: str, coding: Coding, answers: dict[str, FloatArray], model: Any) -> Study:
        coding, moderators = self._moderators(coding)
        given = coding.around(self.frame, answers)
        drawn, notes = self._draw(given, coding)
        responses, design, _ = usable(given.take(drawn), [EVERYONE])
        items, alerts = varying_items(responses, list(answers), model)
        calibrator = Calibrator(responses, design, self.max_slope)
        self._report("Dimensionality")
        dimensions = _dimensionality(responses, items, alerts)
        self._report("Calibration without DIF")
        plain = calibrator.calibrate(Scale(tuple(items)).standardised())
        final = no_dif = Calibration.of(*plain, coding, responses, given)
        tests: dict[str, DifResult] = {}
        for k, text in enumerate(self.by):
            known = moderators[k : k + 1] if self.procedure == "paper" else moderators[: k + 1]
            models, _, more = prepare(calibrator, final.scale.items, known, final.fitted)
            tests[text] = examine(
                calibrator, models, self.plan, final.scale.items, coding, given, more
            )
            final = tests[text].calibration
        if tests:
            self._report("Calibration with DIF")
            final = self._on_common_metric(calibrator, final)
        study = Study(
            name=name,
            id=self.id,
            age=self.age,
            seed=self.seed,
            procedure=self.procedure,
            max_slope=self.max_slope,
            n_occasions=len(given),
            dimensionality=dimensions,
            calibration_no_dif=no_dif,
            dif=tests,
            calibration=final,
            alerts=tuple(alerts),
            notes=(*notes, *_unseen_categories(given, final.scale.items)),
            data=self.frame.data.copy(),
            drawn=drawn,
        )
        self._report("Scores")
        _ = study.comparison
        return study

    def _moderators(self, coding: Coding) -> tuple[Coding, list[Moderator]]:
        moderators = []
        for text in self.by:
            coding, moderator = coding.with_moderator(self.frame, text)
            if isinstance(moderator, str) and self.procedure == "paper":
                raise InputError(
                    f"procedure='paper' compares groups, but {text} is continuous. Cut it, as in "
                    f"'{moderator}>=12'."
                )
            if moderator in moderators:
                raise InputError(f"by names {text} twice. Give each variable once.")
            moderators.append(moderator)
        return coding, moderators

    def _draw(self, given: Responses, coding: Coding) -> tuple[IntArray, list[str]]:
        """One occasion for each person, among those with an answer and every `by` variable."""
        person = self.frame.identifiers(self.id)
        answered = given.answered
        if (nameless := np.isnan(person) & answered).any():
            raise InputError(
                f"{self.id} is missing in row {nameless.argmax() + 1}. Fill it in, or drop the row."
            )
        known = given.among(grouping.levels for grouping in coding.groupings)
        for column in given.terms.values():
            known &= ~np.isnan(column)
        rows = np.random.default_rng(self.seed).permutation(len(given))
        rows = rows[(answered & known)[rows]]
        notes = [] if answered.all() else [unanswered_note(given.index[~answered])]
        if (partial := answered & ~known).any():
            notes.append(
                f"Rows that lack one of {listing(self.by)}: {partial.sum()} (index "
                f"{listing(given.index[partial])}). They are not calibrated, and are scored only "
                "from items that do not depend on what they lack."
            )
        return np.sort(rows[np.unique(person[rows], return_index=True)[1]]), notes

    def _on_common_metric(self, calibrator: Calibrator, last: Calibration) -> Calibration:
        if self.procedure == "paper":
            one_population = Scale(last.scale.items, limits=last.scale.limits).standardised()
            fitted, fit = calibrator.fit(one_population, last.fitted)
        else:
            fitted, fit = calibrator.pooled(last.fitted)
        assert last.given is not None
        metric = "mean 0 and variance 1 in the whole calibration sample"
        return Calibration.of(
            fitted, fit, last.coding, calibrator.responses, last.given, metric=metric
        )

    def _report(self, stage: str) -> None:
        if self.plan.progress:
            self.plan.progress(stage, 0, 1)


def _dimensionality(
    responses: Responses, items: Sequence[Item], alerts: list[str]
) -> Result | None:
    from ogive.analyses.dimensionality import dimensionality

    columns = {item.name: responses.codes(item) for item in items}
    try:
        return dimensionality(pd.DataFrame(columns), list(columns))
    except OgiveError as error:
        alerts.append(f"Dimensionality could not be checked. {error}")
        return None


def _unseen_categories(given: Responses, items: Sequence[Item]) -> list[str]:
    def has_unseen(item: Item) -> bool:
        answers = given.answers[item.source][~np.isnan(given.codes(item))]
        return not np.isin(answers, item.categories).all()

    text = "Answers that the drawn occasions lack are scored as the nearest category in"
    names = [item.name for item in items if has_unseen(item)]
    return [f"{text}: {in_full(names)}."] if names else []
