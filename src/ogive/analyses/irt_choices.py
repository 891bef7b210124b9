"""Choosing a scale's items and groups from the data."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive.analyses.arguments import choice
from ogive.analyses.irt_data import Grouping, Responses
from ogive.data.recoding import label
from ogive.errors import InputError, in_full, listing, suggestion
from ogive.model.graph import reached_from
from ogive.model.items import (
    COMMON_SLOPE,
    EVERYONE,
    Group,
    Item,
)
from ogive.numerics.arrays import distinct_values

SMALLEST_GROUP = 20
"""The fewest people for whom a DIF search estimates a trait mean and variance."""
KINDS = ("1PL", "2PL", "graded")


def varying_items(
    responses: Responses, sources: Sequence[str], model: Any
) -> tuple[list[Item], list[str]]:
    """An item for each question whose answers vary, and alerts that name the others."""
    kinds, items = _kinds(model, list(responses.answers)), []
    unanswered, constant = [], []
    for name in sources:
        values = distinct_values(responses.answers[name])
        if kinds.get(name) == "2PL" and len(values) > 2:
            raise InputError(
                f"{name} has {len(values)} categories, but a 2PL item has two. Use "
                "model='graded', or merge categories as in collapse={0: 0, 1: 1, 2: 1}."
            )
        if len(values) > 1:
            slope_name = COMMON_SLOPE if kinds.get(name) == "1PL" else name
            items.append(Item(name, name, tuple(values), slope_name))
        elif values:
            constant.append(f"{name} (always {label(values[0])})")
        else:
            unanswered.append(name)
    reasons = {"everyone gave the same answer": constant, "nobody answered": unanswered}
    alerts = [
        f"Left out because {why}: {in_full(names)}." for why, names in reasons.items() if names
    ]
    if len(responses.answers) - len(constant) - len(unanswered) < 2:
        raise InputError(f"Fewer than two items can be used. {' '.join(alerts)} Check the data.")
    return items, [*alerts, *_unlinked(responses)]


def _unlinked(responses: Responses) -> list[str]:
    seen = {n: known for n, each in responses.answers.items() if (known := ~np.isnan(each)).any()}
    table = np.array(list(seen.values()), np.float32)
    linked = reached_from(int(table.sum(1).argmax()), table @ table.T > 0)
    apart = [name for name, reached in zip(seen, linked, strict=True) if not reached]
    alert = (
        f"Nobody who answered {in_full(apart)} answered any of the other items. The two sets are "
        "on one scale only if their people have the same trait distribution."
    )
    return [alert] if apart else []


def crossed_groups(
    responses: Responses, groupings: Sequence[Grouping]
) -> tuple[tuple[Group, ...], list[str]]:
    """A group for each combination of levels. A small one joins the most similar larger one."""
    if not groupings:
        return (EVERYONE,), []
    sizes: dict[tuple[str, ...], int] = {(): len(responses)}
    for grouping in groupings:
        cells = [(*cell, level) for cell, level in itertools.product(sizes, grouping.levels)]
        counted = {cell: int(responses.among([each] for each in cell).sum()) for cell in cells}
        sizes = {cell: size for cell, size in counted.items() if size}
    least = min(SMALLEST_GROUP, max(sizes.values()))
    members = {cell: [cell] for cell, size in sizes.items() if size >= least}
    notes = []
    for cell in sizes.keys() - members.keys():
        host = max(members, key=lambda other: (len(set(cell) & set(other)), sizes[other]))
        members[host].append(cell)
        notes.append(
            f"{', '.join(cell)} has only {sizes[cell]} people, so it shares the trait mean and "
            f"variance of {', '.join(host)}."
        )
    groups = (Group(", ".join(host), tuple(sorted(cells))) for host, cells in members.items())
    return tuple(groups), sorted(notes)


def coverage_notes(responses: Responses, items: Sequence[Item], grouping: Grouping) -> list[str]:
    """Names the items that are missing, constant or short of a category in a group."""
    notes = []
    for level in grouping.levels:
        found: dict[str, list[str]] = {
            "not answered": [],
            "constant": [],
            "short of a category": [],
        }
        inside = responses.members[level]
        for item in items:
            seen = np.count_nonzero(responses.counts(item, inside))
            if seen < len(item.categories) and (inside & responses.among(item.where)).any():
                list(found.values())[min(int(seen), 2)].append(item.name)
        notes += [
            f"Items {how} in {level}: {in_full(names)}." for how, names in found.items() if names
        ]
    return notes


def with_reference(grouping: Grouping, reference: Any) -> Grouping:
    """With the reference level first."""
    if reference is None:
        return grouping
    text = (
        label(float(reference))
        if np.isreal(reference) and not isinstance(reference, str)
        else reference
    )
    for level in (str(text), f"{grouping.term}={text}"):
        if level in grouping.levels:
            others = (each for each in grouping.levels if each != level)
            return grouping._replace(levels=(level, *others))
    raise InputError(f"reference is {reference!r}, but the groups are {listing(grouping.levels)}.")


def _kinds(model: Any, names: Sequence[str]) -> dict[str, str]:
    if model is None:
        return {}
    asked = model if isinstance(model, Mapping) else dict.fromkeys(names, model)
    for name in asked:
        if str(name) not in names:
            raise InputError(f"model names {name!r}, which is no item.{suggestion(name, names)}")
    return {str(name): choice(kind, KINDS, "model") for name, kind in asked.items()}
