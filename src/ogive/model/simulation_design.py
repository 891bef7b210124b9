"""A model as a population: its values written into the table, and its waves changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ogive.errors import InputError, listing, suggestion
from ogive.model.curve import Curve, Shape
from ogive.model.expression import names_in
from ogive.model.parameters import ParameterMap
from ogive.model.table import Constraint, Model, Parameter
from ogive.numerics.arrays import FloatArray

MAX_WAVES = 100


def with_theta(model: Model, theta: FloatArray) -> Model:
    """The model with `theta` stated as the values of its free parameters."""
    parameters, values = ParameterMap(model), theta.tolist()
    rows = zip(model.parameters, parameters.row_position, strict=True)
    position = parameters.position
    return replace(
        model,
        parameters=tuple(row if k is None else replace(row, value=values[k]) for row, k in rows),
        new=tuple(
            replace(each, start=values[position[each.name]]) if each.name in position else each
            for each in model.new
        ),
    )


def stated_theta(model: Model, changes: Mapping[str, float]) -> FloatArray:
    """The values that the model states, with `changes` by label or by a name such as `s ~ x`."""
    parameters = ParameterMap(model)
    values, places = list(parameters.starts), _places(parameters)
    for name, value in changes.items():
        if not (found := places.get(_spelling(name))):
            hint = suggestion(name, parameters.names) or f" They are {listing(parameters.names)}."
            raise InputError(f"values names {name!r}, which is no free parameter.{hint}")
        for k in found:
            values[k] = value
    if lacking := [n for n, value in zip(parameters.names, values, strict=True) if value is None]:
        raise InputError(
            f"There is no population value for {listing(lacking)}. Give each with a star, as in "
            "`s*0.2; [s*-0.5]; i WITH s*0;`, or in values=."
        )
    theta = np.array(values, float)
    lookup, slack = parameters.lookup(theta), 1e-6 * max(np.abs(theta).max(initial=0.0), 1.0)
    if any(abs(lookup(each)) > slack for each in parameters.equalities) or any(
        lookup(each) < -slack for each in parameters.inequalities
    ):
        raise InputError("The population values break the model's constraints. Change them.")
    return theta


def waves_of(model: Model) -> list[list[str]]:
    """The observed outcomes of each wave, in order of time."""
    timed = all(isinstance(t, float) for curve in model.curves for t in curve.times)
    observed = set(model.outcomes)
    waves: dict[float | str, list[str]] = {}
    for curve in model.curves:
        for k, names in enumerate(model.occasions(curve)):
            wave = waves.setdefault(curve.times[k] if timed else k, [])
            wave += [name for name in names if name in observed]
    return [waves[key] for key in sorted(waves) if waves[key]]


def with_waves(model: Model, waves: int | Sequence[float]) -> tuple[Model, dict[str, str]]:
    """The model with this many waves, or with waves at these times.

    Waves past the last are copies of it, by default as far apart as the last two. The mapping
    gives the variable that each new one copies.
    """
    count = waves if isinstance(waves, int) else len(waves)
    if not model.curves:
        raise InputError("waves= needs a growth curve, and this model has none. Leave it out.")
    if not 2 <= count <= MAX_WAVES:
        raise InputError(f"A design has {count} waves. Ask for 2 to {MAX_WAVES}.")
    schedules = [_new_times(model, curve, waves) for curve in model.curves]
    by_curve = [model.occasions(curve) for curve in model.curves]
    model = _without(model, {name for each in by_curve for names in each[count:] for name in names})
    copies: dict[str, str] = {}
    for wave in range(min(map(len, by_curve)), count):
        last = [name for each in by_curve if len(each) <= wave for name in each[-1]]
        renamed = {name: f"{name}#{wave + 1}" for name in last}
        model = _with_copy(model, renamed)
        copies |= {new: old for old, new in renamed.items()}
    curves = []
    for curve, times in zip(model.curves, schedules, strict=True):
        added = (f"{curve.outcomes[-1]}#{k + 1}" for k in range(len(curve.outcomes), count))
        outcomes = (*curve.outcomes[:count], *added)
        own = times or curve.times[:count]
        curves.append(replace(curve, outcomes=outcomes, times=own, waves=()))
        model = _retimed(model, curves[-1]) if times else model
    return replace(model, curves=tuple(curves)), copies


def _places(parameters: ParameterMap) -> dict[str, set[int]]:
    """The free parameters that each spelling means. Without a group it means every group's."""
    model = parameters.model
    places: dict[str, set[int]] = {}
    for row, k in zip(model.parameters, parameters.row_position, strict=True):
        if k is not None:
            for name in _names(row):
                for spelled in (name, f"{name} in {model.groups[row.group]}"):
                    places.setdefault(_spelling(spelled), set()).add(k)
    return places | {_spelling(label): {k} for label, k in parameters.position.items()}


def _names(row: Parameter) -> list[str]:
    """In the table's words and in Mplus's."""
    a, b = row.lhs, row.rhs
    others = {
        "=~": [f"{a} BY {b}"],
        "~": [f"{a} ON {b}"],
        "~~": [a] if a == b else [f"{b} ~~ {a}", f"{a} WITH {b}", f"{b} WITH {a}"],
        "~1": [f"[{a}]"],
        "|": [f"{a}${b[1:]}", f"[{a}${b[1:]}]"],
        "~*~": [f"{{{a}}}"],
    }
    return [row.name, *others[row.op]]


def _spelling(name: str) -> str:
    return "".join(str(name).lower().split())


def _without(model: Model, names: set[str]) -> Model:
    rows = tuple(row for row in model.parameters if names.isdisjoint((row.lhs, row.rhs)))
    used, labels = {row.rhs for row in rows}, {row.label for row in rows}
    gone = {row.label for row in model.parameters if row.label and row.label not in labels}
    # The dropped rows take along their definitions, as by moderation, and their own limits.
    constraints = tuple(
        each
        for each in model.constraints
        if not (each.left in gone if each.relation == "=" else _named([each]) <= gone)
    )
    named = _named(constraints).union(*map(names_in, model.tests))
    if needed := sorted(named & gone):
        raise InputError(
            f"The model's constraints need {listing(needed)}, which only a dropped wave has. Ask "
            "for more waves, or fit the model to fewer."
        )
    unused = _named(model.constraints) - named
    return replace(
        model,
        parameters=rows,
        constraints=constraints,
        new=tuple(each for each in model.new if each.name not in unused),
        moderators=tuple(name for name in model.moderators if name not in unused),
        continuous=tuple(name for name in model.continuous if name not in names),
        categorical=tuple(name for name in model.categorical if name not in names),
        latent=tuple(name for name in model.latent if name not in names),
        covariates=tuple(name for name in model.covariates if name in used),
    )


def _named(constraints: Sequence[Constraint]) -> set[str]:
    return set().union(*(names_in(side) for c in constraints for side in (c.left, c.right)))


def _with_copy(model: Model, renamed: Mapping[str, str]) -> Model:
    """Add a copy of one wave's variables, with their rows."""
    factors = {name for curve in model.curves for name in curve.factors}
    added = []
    for row in model.parameters:
        if row.lhs in renamed or row.rhs in renamed:
            names = (row.lhs, row.rhs) if row.op in ("=~", "~", "~~") else ()
            if row.column or any(name not in renamed and name not in factors for name in names):
                raise InputError(
                    f"Waves cannot be added, because it is not known what {row.name} would be at "
                    "a new one. Write the model for the most waves, and ask for fewer."
                )
            lhs, rhs = (renamed.get(name, name) for name in (row.lhs, row.rhs))
            added.append(replace(row, lhs=lhs, rhs=rhs))

    def extended(names: tuple[str, ...]) -> tuple[str, ...]:
        return (*names, *(renamed[name] for name in names if name in renamed))

    return replace(
        model,
        parameters=(*model.parameters, *added),
        continuous=extended(model.continuous),
        categorical=extended(model.categorical),
        latent=extended(model.latent),
    )


def _new_times(model: Model, curve: Curve, waves: int | Sequence[float]) -> tuple[float, ...]:
    """Nothing where the curve's own first waves serve."""
    if isinstance(waves, int) and waves <= len(curve.times):
        return ()
    if not _follows_shape(model, curve):
        raise InputError(
            f"The curve of {curve.name} is not known at other times than its own. Write the "
            "model for the most waves, and ask for fewer by their number."
        )
    if not isinstance(waves, int):
        return tuple(map(float, waves))
    times = list(map(float, curve.times))
    before, last = sorted(set(times))[-2:]
    return (*times, *(last + (last - before) * (k + 1) for k in range(waves - len(times))))


def _follows_shape(model: Model, curve: Curve) -> bool:
    if curve.shape is None or any(isinstance(time, str) for time in curve.times):
        return False
    pairs = zip(model.parameters, _retimed(model, curve).parameters, strict=True)
    return all(a is b or (not a.free and np.isclose(a.value or 0, b.value or 0)) for a, b in pairs)


def _retimed(model: Model, curve: Curve) -> Model:
    """Fix the curve's loadings at what its shape gives for its times."""
    table = (curve.shape or Shape()).loadings(np.array(curve.times)).tolist()
    loadings = {
        (factor, outcome): value
        for outcome, values in zip(curve.outcomes, table, strict=True)
        for factor, value in zip(curve.factors, values, strict=True)
    }

    def moved(row: Parameter) -> Parameter:
        is_loading = row.op == "=~" and (row.lhs, row.rhs) in loadings
        return replace(row, value=loadings[row.lhs, row.rhs]) if is_loading else row

    return replace(model, parameters=tuple(map(moved, model.parameters)))
