"""Simulated answers as a table: in the caller's own form where that is known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ogive.analyses.growth_panel import Layout
from ogive.analyses.growth_recipe import Recipe
from ogive.analyses.harmonize_items import StudyRecipe
from ogive.analyses.new_data import columns_named
from ogive.analyses.result import Fit
from ogive.data.frame import Frame
from ogive.data.occasions import People
from ogive.data.sample import Sample
from ogive.errors import InputError
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray, IntArray


def coded_table(model: Model, sample: Sample, categories: Mapping[str, tuple]) -> pd.DataFrame:
    """A row for each person, under the model's own names."""
    names = [*model.outcomes, *(name for name in sample.columns if name not in model.variables)]
    table: dict[str, Any] = {name: sample.columns[name] for name in names}
    for name in table.keys() & categories.keys():
        labels, codes = categories[name], _codes(table[name])
        if any(isinstance(label, str) for label in labels):
            table[name] = pd.Categorical.from_codes(codes, list(map(str, labels)), ordered=True)
        else:
            table[name] = np.array([*labels, np.nan])[codes]
    if len(model.groups) > 1:
        table["group"] = pd.Categorical.from_codes(sample.group, model.groups)
    design = {"cluster": sample.cluster, "stratum": sample.strata, "weight": sample.weights}
    return pd.DataFrame({**table, **{n: x for n, x in design.items() if x is not None}})


def own_table(fit: Fit, sample: Sample, recruited: bool) -> tuple[pd.DataFrame, IntArray] | None:
    """The fitted data with new answers, and the person of each row.

    None when the fit lacks its data, or its outcomes are not columns of them as they stand.
    """
    if fit.frame is None or fit.sample is None or sample.positions is None:
        return None
    data = Frame(fit.frame).data
    layout = fit.recipe.layout if isinstance(fit.recipe, Recipe) else None
    if layout is not None and layout.time is not None:
        table, person = _long_table(fit, data, layout, sample)
    else:
        table, person = data.iloc[sample.positions].copy(), np.arange(len(sample))
        by_time = _write_cohorts(fit, data, layout, sample, table) if layout else set()
        names = [name for name in fit.model.outcomes if name not in by_time]
        homes = columns_named(names, data.columns)
        if not all(_holds(fit, name, data.get(home)) for name, home in homes.items()):
            return None
        for name, home in homes.items():
            alike = _same_scale(fit, layout, name)
            seen = np.concatenate([fit.sample.columns[each] for each in alike])
            cells = [data[homes[each]].iloc[fit.sample.positions] for each in alike]
            table[home] = _in_own_values(fit, name, sample.columns[name], cells, seen)
    if recruited:
        table = table.reset_index(drop=True)
        for name in _identifiers(fit, data, layout):
            table[name] = person + 1
    return table, person


def person_column(fit: Fit, people: Sample, name: str) -> FloatArray:
    """A column of the fitted data that the model does not use."""
    if fit.frame is None or people.positions is None:
        raise InputError(f"{name} is not in the model, and the fit no longer has its other data.")
    frame = Frame(fit.frame)
    recipe = fit.recipe.layout if isinstance(fit.recipe, StudyRecipe) else fit.recipe
    if isinstance(recipe, Recipe) and recipe.layout.time is not None:
        frame = People(frame, str(recipe.layout.id))
    return frame.numbers(name)[people.positions]


def _identifiers(fit: Fit, data: pd.DataFrame, layout: Layout | None) -> list[str]:
    """The column that names the people, if there is one."""
    if layout is not None:
        return [] if layout.id is None else [layout.id]
    people = fit.data("Simulating")
    others = data.iloc[people.positions].drop(columns=list(people.columns), errors="ignore")
    return [name for name, column in others.items() if np.array_equal(column, people.index)]


def _origins(fit: Fit, data: pd.DataFrame, layout: Layout) -> Sample:
    """In place of each answer, where it came from: its row of long data, or its wave of wide."""
    recipe, frame, numbered = fit.recipe, Frame(data), data.copy(deep=False)
    for columns in (each for series in layout.series for each in series.measures.values()):
        for wave, name in enumerate(columns):
            codes = recipe.codes.get(name)
            answers = frame.numbers(name) if codes is None else frame.recoded(name, dict(codes))
            origin = wave if layout.time is None else np.arange(len(data))
            numbered[name] = np.where(np.isnan(answers), np.nan, origin)
    return replace(recipe, codes={}, distal=()).sample(fit, numbered)


def _write_cohorts(
    fit: Fit, data: pd.DataFrame, layout: Layout, sample: Sample, table: pd.DataFrame
) -> set[str]:
    """Put back in their waves the wide outcomes that the fit sorted by time, and name them."""
    written: set[str] = set()
    fitted, origins = fit.data("Simulating"), None
    for measure, columns in (each for series in layout.series for each in series.measures.items()):
        if not (slots := [n for n in fit.model.outcomes if n.rpartition("[")[0] == measure]):
            continue
        origins = origins or _origins(fit, data, layout)
        waves = origins.matrix(slots) == np.arange(len(columns))[:, None, None]
        seen, drawn = (
            np.fmax.reduce(np.where(waves[:, each.positions], each.matrix(slots), np.nan), 2)
            for each in (fitted, sample)
        )
        cells = [data[column].iloc[fitted.positions] for column in columns]
        for column, answers in zip(columns, drawn, strict=True):
            table[column] = _in_own_values(fit, slots[0], answers, cells, seen.ravel())
        written.update(slots)
    return written


def _long_table(
    fit: Fit, data: pd.DataFrame, layout: Layout, sample: Sample
) -> tuple[pd.DataFrame, IntArray]:
    """An occasion that a person lacked, and now has, copies one of their rows."""
    fitted = fit.data("Simulating")
    sources, times = _source_rows(fit, data, layout)
    rows, person, added, slots = [], [], [], []
    for (slot, source), time in zip(sources, times, strict=True):
        own = source[sample.positions]
        has = (own >= 0) | (np.isfinite(time) and not fit.recipe.varying)
        who = np.flatnonzero(has & ~np.isnan(sample.matrix(list(slot.values()))).all(1))
        rows.append(own[who])
        person.append(who)
        added.append(np.where(own[who] < 0, time, np.nan))
        slots.append(slot)
    any_row = np.max([source for _, source in sources], 0)[sample.positions]
    row, who, new_time = map(np.concatenate, (rows, person, added))
    table = data.iloc[np.where(row < 0, any_row[who], row)].copy()
    if (row < 0).any():
        table[layout.time] = np.where(row < 0, new_time, Frame(table).numbers(str(layout.time)))
    for column in dict.fromkeys(column for slot in slots for column in slot):
        own_slots = [(s[column], source[fitted.positions]) for s, source in sources if column in s]
        seen = np.concatenate([fitted.columns[name] for name, _ in own_slots])
        cells = [data[column].iloc[source] for _, source in own_slots]
        drawn = [
            sample.columns[slot[column]][each] if column in slot else np.full(len(each), np.nan)
            for slot, each in zip(slots, person, strict=True)
        ]
        table[column] = _in_own_values(fit, own_slots[0][0], np.concatenate(drawn), cells, seen)
    for name in fit.recipe.distal:
        cells = [People(Frame(data), str(layout.id)).column(name).iloc[fitted.positions]]
        answers = sample.columns[name][who]
        table[name] = _in_own_values(fit, name, answers, cells, fitted.columns[name])
    order = np.argsort(who, kind="stable")
    return table.iloc[order].reset_index(drop=True), who[order]


def _source_rows(
    fit: Fit, data: pd.DataFrame, layout: Layout
) -> tuple[list[tuple[dict[str, str], IntArray]], list[float]]:
    """For each occasion: each long column's outcome, each person's row or -1, and a shared time."""
    places = _origins(fit, data, layout)
    slots: dict[str, dict[str, str]] = {}
    times = {}
    for series, curve in zip(layout.series, fit.model.curves, strict=True):
        for time, names in zip(curve.times, fit.model.occasions(curve), strict=True):
            for name in names[series.has_items :]:
                measure, _, tag = name.rpartition("[")
                slots.setdefault(tag, {})[series.measures[measure][0]] = name
                times[tag] = np.nan if isinstance(time, str) else time
    rows = (_codes(np.fmax.reduce(places.matrix(list(s.values())), 1)) for s in slots.values())
    return list(zip(slots.values(), rows, strict=True)), list(times.values())


def _holds(fit: Fit, name: str, column: pd.Series | None) -> bool:
    """Whether the column determines the outcome, which DEFINE may have changed."""
    if column is None or fit.sample is None:
        return False
    used = fit.sample.columns[name]
    seen = ~np.isnan(used)
    cells = column.iloc[fit.sample.positions][seen]
    if name in fit.model.categorical:
        return len(set(zip(cells, used[seen], strict=True))) == cells.nunique()
    return np.array_equal(Frame({name: cells}).numbers(name), used[seen]) if seen.any() else True


def _same_scale(fit: Fit, layout: Layout | None, name: str) -> list[str]:
    """The outcome, and the others where a category that it lacks may be found."""
    categories = fit.facts.categories
    if name not in categories or all(fit.facts.counts[name]):
        return [name]
    scales = (
        [each for series in layout.series for each in series.measures.values()] if layout else []
    )
    scale = next((each for each in scales if name in each), fit.model.categorical)
    alike = (n for n in scale if n in fit.model.outcomes and categories[n] == categories[name])
    return list(dict.fromkeys([name, *alike]))


def _in_own_values(
    fit: Fit, name: str, drawn: FloatArray, cells: Sequence[pd.Series], seen: FloatArray
) -> Any:
    """Each category as a cell of the data that has it; `seen` holds the codes of `cells`."""
    if name not in fit.model.categorical:
        return drawn
    pooled = pd.concat(cells, ignore_index=True)
    values = pooled.iloc[[(seen == k).argmax() for k in range(len(fit.facts.categories[name]))]]
    if isinstance(cells[0].dtype, pd.CategoricalDtype) and pooled.dtype != cells[0].dtype:
        values = values.astype(pd.CategoricalDtype(list(values), ordered=True))
    return values.array.take(_codes(drawn), allow_fill=True)


def _codes(column: FloatArray) -> IntArray:
    return np.nan_to_num(column, nan=-1).astype(np.intp)
