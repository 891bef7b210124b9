"""Item calibration: 1PL, 2PL and graded items, in groups or moderated by covariates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from ogive.analyses.arguments import choice
from ogive.analyses.irt_choices import coverage_notes, varying_items, with_reference
from ogive.analyses.irt_data import Coding, frame_of, names_of, read_items, usable
from ogive.analyses.irt_fitting import MAX_SLOPE, Calibrator
from ogive.analyses.irt_result import Calibration
from ogive.data.frame import Frame
from ogive.errors import InputError, in_full, listing, suggestion
from ogive.model.items import EVERYONE, Group, Item, Part, Scale
from ogive.model.options import Estimator, Options
from ogive.numerics.arrays import FloatArray

_ITEM_PARTS: dict[str, tuple[Part, ...]] = {
    "slope": ("slope",),
    "severity": ("severity",),
    "thresholds": ("severity", "spacing"),
}


def irt(
    data: Any,
    items: Iterable[str],
    *,
    model: str | Mapping[str, str] | None = None,
    group: str | None = None,
    reference: Any = None,
    fixed: Calibration | None = None,
    covariates: Sequence[str] | Mapping[str, Sequence[str]] = (),
    dif: Mapping[str, Any] | None = None,
    reverse: Iterable[str] = (),
    collapse: Mapping[Any, Any] | None = None,
    max_slope: float = MAX_SLOPE,
    weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    estimator: str | None = None,
) -> Calibration:
    """Calibrate items that measure one trait, from one row for each person.

    Args:
        model: "1PL", "2PL" or "graded", or one for each item. By default every item has its own
            slope. All 1PL items share one.
        group: A column, or a cut such as "age>=12". Each group has its own trait mean and
            variance, and those of `reference` (by default the first) are 0 and 1.
        fixed: An earlier calibration. Its items keep their parameters and set the metric.
        covariates: Covariates of the trait's mean and variance, or `{"mean": [...],
            "variance": [...]}`.
        dif: For each item, covariates of its slope and thresholds, or a mapping with the keys
            "slope", "thresholds" and "severity" (all thresholds move together).
        reverse: Reverse-keyed items. They are turned round before `collapse` maps answers to
            numbers, as in `{0: 0, 1: 1, 2: 1}`.
        max_slope: The limit on a slope in the logistic metric.
        estimator: "ML", "MLR" or "MLF". The default is ML, or MLR with a survey design.
    """
    frame = frame_of(data)
    options = _options(estimator, complex_design=any([weights, cluster, strata]))
    coding, answers, known = _read(frame, names_of(items, "items"), fixed, reverse, collapse)
    groups: tuple[Group, ...] = (EVERYONE,)
    grouping = None
    if group is not None:
        coding, grouping = coding.with_grouping(frame, str(group))
        grouping = with_reference(grouping, reference)
        groups = tuple(Group(level, ((level,),)) for level in grouping.levels)
    elif reference is not None:
        raise InputError("reference picks one of the groups, so it needs group= too.")
    coding, trait = _terms(frame, coding, covariates, ("mean", "variance"), "covariates")
    effects = {}
    for name, wanted in _item_covariates(dif, list(answers)).items():
        coding, effects[name] = _terms(frame, coding, wanted, tuple(_ITEM_PARTS), f"dif[{name!r}]")
    design = frame.design(None, cluster, strata, weights)[0]
    responses, sample, notes = usable(coding.around(frame, answers), groups, design)
    held = {item.source for item in known.items}
    if both := held & effects.keys():
        raise InputError(f"{listing(both)} is fixed, so dif cannot moderate it. Choose one.")
    fresh, alerts = varying_items(responses, [n for n in answers if n not in held], model)
    chosen = [*known.items, *(_moderated(item, effects.get(item.name, {})) for item in fresh)]
    chosen.sort(key=lambda item: list(answers).index(item.source))
    scale = Scale(tuple(chosen), groups, trait["mean"], trait["variance"], known.fixed)
    calibrator = Calibrator(responses, sample, max_slope, options)
    fitted, fit = calibrator.calibrate(scale if held else scale.standardised())
    if grouping:
        notes += coverage_notes(responses, chosen, grouping)
    metric = f"that of the earlier calibration, from which {in_full(sorted(held))} are fixed"
    everyone = coding.around(frame, answers) if sample.dropped else responses
    return Calibration.of(
        fitted, fit, coding, responses, everyone, alerts, notes, metric if held else None
    ).announced()


def _options(estimator: str | None, complex_design: bool) -> Options:
    default = "MLR" if complex_design else "ML"
    name = choice(estimator or default, ("ML", "MLR", "MLF"), "estimator")
    if complex_design and name != "MLR":
        raise InputError("Weights, clusters and strata need estimator='MLR', their default.")
    return Options(cast(Estimator, name))


def _read(
    frame: Frame, names: list[str], earlier: Calibration | None, reverse: Any, collapse: Any
) -> tuple[Coding, dict[str, FloatArray], Scale]:
    """Also gives the earlier calibration's items with their parameters, coded as they were then."""
    if earlier is None:
        return *read_items(frame, names, reverse, collapse), Scale(())
    known = _known(earlier, names)
    for name in names:
        frame.column(name)
    old, again = earlier.coding, earlier.coding.read(frame, known)
    reverse = names_of(reverse, "reverse")
    recoded = [n for n in names if n not in again.answers or n in reverse or collapse is not None]
    coding, answers = read_items(frame, recoded, reverse, collapse)
    if changed := [
        name
        for name, column in again.answers.items()
        if not np.array_equal(answers.get(name, column), column, equal_nan=True)
    ]:
        raise InputError(
            f"{listing(changed)} would be coded differently from the earlier calibration. Use "
            "the same reverse and collapse."
        )
    merged = Coding(
        {**coding.categories, **{name: old.categories[name] for name in again.answers}},
        {**coding.recodes, **{n: old.recodes[n] for n in again.answers if n in old.recodes}},
        tuple(each for each in old.groupings if each.levels[0] in again.members),
        tuple(term for term in old.terms if term.name in again.terms),
    )
    answers |= again.answers
    return merged, {name: answers[name] for name in names}, known


def _known(earlier: Calibration, names: Sequence[str]) -> Scale:
    if not isinstance(earlier, Calibration):
        raise InputError(
            "fixed must be a calibration: the result of ogive.irt, or of ogive.load on its file."
        )
    items = tuple(item for item in earlier.scale.items if item.source in names)
    if not items:
        raise InputError(
            "None of the items is in the earlier calibration, which has "
            f"{listing(earlier.coding.categories)}. Name the shared items alike."
        )
    return Scale(items, fixed={n: earlier.values[n] for item in items for n in item.labels})


def _terms(
    frame: Frame, coding: Coding, wanted: Any, parts: tuple[str, ...], option: str
) -> tuple[Coding, dict[str, tuple[str, ...]]]:
    """The terms for each part. A plain list serves every part."""
    by_part = wanted if isinstance(wanted, Mapping) else dict.fromkeys(parts, wanted)
    terms: dict[str, tuple[str, ...]] = dict.fromkeys(parts, ())
    for part, texts in by_part.items():
        if part not in parts:
            raise InputError(f"{option} has the key {part!r}. Choose from {listing(parts)}.")
        for text in names_of(texts, option):
            coding, names = coding.with_covariate(frame, text)
            terms[part] += names
    return coding, terms


def _item_covariates(dif: Mapping[str, Any] | None, names: Sequence[str]) -> Mapping[str, Any]:
    if dif is not None and not isinstance(dif, Mapping):
        raise InputError("dif maps items to covariates, as in dif={'item1': ['age']}.")
    for name in dif or {}:
        if name not in names:
            raise InputError(f"dif names {name!r}, which is no item.{suggestion(name, names)}")
    return dif or {}


def _moderated(item: Item, terms: Mapping[str, Sequence[str]]) -> Item:
    pairs = [(t, part) for key, names in terms.items() for t in names for part in _ITEM_PARTS[key]]
    for term, part in dict.fromkeys(pairs):
        if part != "spacing" or len(item.categories) > 2:
            item = item.moderated(term, [part])
    return item
