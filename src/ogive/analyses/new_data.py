"""Coding new rows as a fitted model's own were, by column name."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ogive.data.frame import Frame
from ogive.data.sample import Sample
from ogive.errors import InputError, listing
from ogive.inference.estimated import Estimated
from ogive.mplus.names import legal_names
from ogive.numerics.arrays import IntArray


def sample_by_name(fit: Estimated, data: Any, group: str | None) -> Sample:
    """Every row of `data`."""
    model, frame = fit.model, Frame(data)
    names = (*model.outcomes, *model.covariates, *model.person_columns)
    columns = {}
    for name, source in columns_named(names, frame.data.columns).items():
        if name in model.categorical:
            codes = {answer: float(k) for k, answer in enumerate(fit.facts.categories[name])}
            labels = frame.value_labels([source])
            codes |= {number: codes[text] for number, text in labels.items() if text in codes}
            columns[name] = frame.recoded(source, codes)
        else:
            columns[name] = frame.numbers(source)
            if np.isinf(columns[name]).any():
                raise InputError(f"{name} has an infinite value. Correct it, or make it missing.")
    return Sample(columns, _groups(model.groups, frame, group), frame.index, fit.facts.categories)


def columns_named(names: Iterable[str], columns: Collection[Any]) -> dict[str, Any]:
    """Each name's column, in any letter case and with wave_1 for `wave 1`; or else the name."""
    legal = legal_names(map(str, columns))
    spelled = {legal[str(column)].lower(): column for column in columns}
    spelled |= {str(column).lower(): column for column in columns}
    return {name: name if name in columns else spelled.get(name.lower(), name) for name in names}


def _groups(names: tuple[str, ...], frame: Frame, column: str | None) -> IntArray:
    if len(names) == 1:
        return np.zeros(len(frame), np.intp)
    if column is None:
        raise InputError(
            f"The model has the groups {listing(names)}. Name the column that holds them, as in "
            "fit.scores(data, group='sex')."
        )
    return frame.positions(column, names, "groups")
