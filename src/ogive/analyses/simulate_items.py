"""Simulated answers of a calibration or a study, with subitems joined into their questions."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ogive.analyses.harmonize_items import ROW, StudyRecipe
from ogive.analyses.irt_data import Coding
from ogive.analyses.irt_result import Calibration
from ogive.analyses.result import Fit
from ogive.analyses.simulate_scale import Scaling
from ogive.data.sample import Sample
from ogive.model.items import Scale
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray, IntArray


def calibration_table(calibration: Calibration, sample: Sample) -> pd.DataFrame:
    """The questions, groupings and covariates. The sample's `ROW` says whom each person copies."""
    coding, responses = calibration.coding, calibration.responses
    assert responses is not None
    rows = sample.columns[ROW].astype(np.intp)
    table = _questions(coding, calibration.scale, sample.columns)
    table |= _groupings(coding, {level: x[rows] for level, x in responses.members.items()})
    for name, source, centre in coding.terms:
        if centre is not None and name in responses.terms:
            table[source] = _uncentred(responses.terms[name][rows], centre)
    return pd.DataFrame(table)


def in_own_units(table: pd.DataFrame, scaling: Scaling, model: Model) -> pd.DataFrame:
    """A table under the model's names, with covariates and groupings as the caller gave them."""
    own = _groupings(scaling.coding, {str(name): x.to_numpy() for name, x in table.items()})
    levels = {level for term, each in scaling.coding.groupings if term in own for level in each}
    table = table.drop(columns=list(levels - {*model.covariates, *model.moderators}))
    own = {term: column for term, column in own.items() if term not in table}
    centred = {name: centre for name, centre in scaling.centres.items() if name in table}
    return table.assign(
        **own, **{n: _uncentred(table[n].to_numpy(), c) for n, c in centred.items()}
    )


def study_table(fit: Fit, sample: Sample, recruited: bool) -> tuple[pd.DataFrame, IntArray]:
    """The study's long rows with new answers, and the person of each."""
    recipe: StudyRecipe = fit.recipe
    items, blank = recipe.scale.items, np.full(len(sample), np.nan)
    origin = sample.matrix(list(recipe.rows.values()))
    tags = [factor.rpartition("[")[2] for factor in recipe.rows]
    person, occasion = np.nonzero(~np.isnan(origin))
    codes = {
        item.name: np.array([sample.columns.get(f"{item.name}[{tag}", blank) for tag in tags])
        for item in items
    }
    answers = {name: each[occasion, person] for name, each in codes.items()}
    added = [ROW, *answers, *(f"centred {term.name}" for term in recipe.coding.terms)]
    table = fit.frame.iloc[origin[person, occasion].astype(np.intp)].reset_index(drop=True)
    table = table.drop(columns=added, errors="ignore")
    table = table.assign(**_questions(recipe.coding, recipe.scale, answers))
    if recruited and recipe.layout is not None:
        table[recipe.layout.layout.id] = person + 1
    return table, person


def _groupings(coding: Coding, members: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """A column for each grouping whose levels all have an indicator."""
    table = {}
    for term, levels in coding.groupings:
        if all(level in members for level in levels):
            inside = [members[level] for level in levels]
            names: Any = [level.removeprefix(f"{term}=") for level in levels]
            with suppress(ValueError):
                names = pd.to_numeric(names)
            codes = np.where(np.any(inside, 0), np.argmax(inside, 0), -1)
            table[term] = pd.Categorical.from_codes(codes, names)
    return table


def _uncentred(values: FloatArray, centre: float) -> FloatArray:
    """Without the rounding error that would move a value across a cut."""
    rounded = np.round(values + centre, 10)
    return np.where(rounded - centre == values, rounded, values + centre)


def _questions(coding: Coding, scale: Scale, codes: Mapping[str, FloatArray]) -> dict[str, Any]:
    """Each question's answers as the caller's data had them, before reversing and collapsing."""
    table: dict[str, Any] = {}
    for item in scale.items:
        positions = np.nan_to_num(codes[item.name], nan=-1).astype(np.intp)
        values = np.array([*item.categories, np.nan])[positions]
        table[item.source] = np.fmax(values, table.get(item.source, np.nan))
    for name in table.keys() & coding.recodes.keys():
        recode = coding.recodes[name]
        column = pd.Series(table[name]).map({to: a for a, to in recode.items() if to == to})
        is_text = any(isinstance(answer, str) for answer in recode)
        table[name] = pd.Categorical(column, list(recode), True) if is_text else column.to_numpy()
    return table
