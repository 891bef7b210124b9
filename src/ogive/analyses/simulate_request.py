"""From the arguments that `simulate` and `power` share to a population."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ogive.analyses import examples
from ogive.analyses.arguments import finite_numbers, listed
from ogive.analyses.result import Fit, as_fit
from ogive.analyses.simulate_frame import person_column
from ogive.analyses.simulate_population import Law, Population
from ogive.analyses.simulate_scale import Scaling
from ogive.data.frame import CUT, Frame
from ogive.data.sample import Sample
from ogive.errors import InputError, listing, suggestion
from ogive.model.expression import Expression, call, names_in, total
from ogive.model.simulation import ItemBias
from ogive.model.simulation_design import stated_theta, with_theta
from ogive.model.simulation_missing import Missingness
from ogive.model.table import Model

MAX_PEOPLE = 10_000_000
_TEXT_OPTIONS = ("categorical", "groups", "estimator", "link", "parameterization")


def fit_or_text(source: Any) -> Fit | str:
    """A bundled example stands for the fit to its data."""
    source = as_fit(source)
    if isinstance(source, Fit) or (isinstance(source, str) and any(c in source for c in " ;\n")):
        return source
    if not isinstance(source, str):
        raise InputError(
            "The population must be a fit, the name of an example, or model text with values, "
            f"not a {type(source).__name__}."
        )
    if source not in (known := examples.inputs()):
        raise InputError(
            f"No example model is named {source!r}.{suggestion(source, known)} Choose from "
            f"{listing(known)}, or give a fit, as ogive.run and ogive.load return."
        )
    from ogive.analyses.run import run

    return cast(Fit, run(known[source]))


def population(
    source: Fit | str,
    /,
    *,
    values: Mapping[str, float] | None = None,
    covariates: Any = None,
    complete: bool = False,
    missing: float = 0.0,
    planned: Sequence[Sequence[str]] | None = None,
    dropout: float | Sequence[float] | None = None,
    dropout_odds: float = 1.0,
    dif: Mapping[str, Mapping[str, Any]] | None = None,
    **for_text: Any,
) -> Population:
    """`simulate` documents the arguments."""
    scaling = Scaling.of(source)
    for name in for_text.keys() - set(_TEXT_OPTIONS):
        known = [*inspect.signature(population).parameters, *_TEXT_OPTIONS, "seed", "workers"]
        raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
    if isinstance(source, str):
        base = _from_text(source, **for_text)
    elif for_text:
        raise InputError(f"A fit has its own {listing(for_text)}. Give that with model text only.")
    else:
        base = Population.of(source)
    changes = {n: _number(x, f"The value of {n}") for n, x in _mapping(values, "values").items()}
    base = replace(base, model=with_theta(base.model, stated_theta(base.model, changes)))
    if complete and scaling.subitems:
        raise InputError("complete would give everyone every subitem of a question. Leave it out.")
    if base.people is None:
        base = _with_subitems(_with_covariates(base, covariates, scaling), scaling)
    elif covariates is not None:
        raise InputError("A fit has its own people's covariates. Leave covariates= out.")
    if complete and (people := base.people) is not None:
        kept = {n: column for n, column in people.columns.items() if n not in base.model.outcomes}
        base = replace(base, people=replace(people, columns=kept))
    missingness = _missingness(base.model, missing, planned, dropout, dropout_odds)
    return _with_dif(replace(base, missingness=missingness), _mapping(dif, "dif"), source, scaling)


def _from_text(text: str, groups: Any = None, **options: Any) -> Population:
    from ogive.analyses.simulate_text import model_from_text

    shares = dict(groups) if isinstance(groups, Mapping) else dict.fromkeys(listed(groups), 1.0)
    sizes = finite_numbers(list(shares.values()), "The groups' shares")
    if min(sizes, default=1) <= 0:
        raise InputError("Every group needs a share above zero, as in groups={'a': 2, 'b': 1}.")
    model, settings = model_from_text(text, groups=tuple(map(str, shares)), **options)
    return Population(model, settings, shares=sizes or (1.0,))


def _with_covariates(base: Population, given: Any, scaling: Scaling) -> Population:
    model, origins = base.model, scaling.origins(base.model)
    needed = dict.fromkeys((*model.covariates, *model.person_columns))
    own = [*(term.source for term in scaling.coding.terms), *needed]
    spelled = {name.lower(): name for name in own}
    if given is None or isinstance(given, Mapping):
        laws = {spelled.get(str(n).lower(), str(n)): _law(n, x) for n, x in (given or {}).items()}
        base, names = replace(base, laws=laws), list(laws)
    else:
        frame = Frame(
            Frame(given).data.rename(columns=lambda n: spelled.get(str(n).lower(), str(n)))
        )
        levels = scaling.levels(frame)
        nominal = {
            term for term, _ in scaling.coding.groupings if term in frame and frame.is_nominal(term)
        }
        columns = {
            n: frame.numbers(n) for n in frame.data.columns if n not in nominal - set(needed)
        }
        columns |= levels
        used = {*model.covariates, *model.moderators}
        for name in columns.keys() & {*used, *(origins[n][0] for n in used & origins.keys())}:
            if not np.isfinite(columns[name]).all():
                raise InputError(f"The covariate {name} has missing values. Drop those rows.")
        # Every group draws from all the rows that may be its own.
        group, rows = np.nonzero(scaling.eligible(model, levels, len(frame)))
        people = Sample({n: x[rows] for n, x in columns.items()}, group, np.arange(len(group)))
        if len(rows) <= len(frame):
            people = people.take(np.argsort(rows))
        base, names = replace(base, people=people, size=len(frame)), list(columns)
    base = replace(base, derived=scaling.centred(model, names))
    absent = (name for name in needed if name not in names and name not in base.derived)
    if lacking := list(dict.fromkeys(origins[n][0] if n in origins else n for n in absent)):
        raise InputError(
            f"The model does not say how {listing(lacking)} is distributed. Give covariates="
            f"{{{lacking[0]!r}: (mean, sd)}}, a chance of being 1, or a DataFrame of people. A "
            "saved fit lacks its people, so on the command line give the data or the Mplus input."
        )
    if clash := [name for name in names if name in model.variables]:
        raise InputError(f"covariates names {listing(clash)}, which the model draws. Leave it out.")
    return base


def _with_subitems(base: Population, scaling: Scaling) -> Population:
    """Without the fitted people, a person's group, covariates or time say which are theirs."""
    model, columns = base.model, base.people.columns if base.people else {}
    binary = [name for name, law in base.laws.items() if not isinstance(law, tuple)]
    times = [curve.time_name for curve in model.curves]

    def among(levels: Sequence[str], outcome: str) -> Expression:
        if (groups := scaling.in_groups(levels)) is not None:
            return groups
        cuts = [scaling.as_cut(level, binary, times) for level in levels]
        inside = total([_moderator(model, outcome, cut, scaling) for cut in cuts])
        if all(map(CUT.fullmatch, cuts)) and names_in(inside) <= {*base.laws, *columns}:
            return inside
        if columns.keys() >= set(levels):
            return total(levels)
        raise InputError(
            f"{outcome} is only for people with {' or '.join(levels)}, and a result saved without "
            "its data cannot tell who they are. Save it with data=True, or give covariates= a "
            "DataFrame of people with that column."
        )

    asked: dict[str, Expression] = {}
    for item in scaling.subitems:
        for outcome in (x for x in model.outcomes if item.name in (x, x.rpartition("[")[0])):
            for levels in item.where:
                asked[outcome] = call("*", asked.get(outcome, 1.0), among(levels, outcome))
    return replace(base, asked=asked)


def _law(name: str, given: Any) -> Law:
    numbers = finite_numbers(given, f"The distribution of {name}")
    if len(numbers) == 1 and 0 < numbers[0] < 1:
        return numbers[0]
    if len(numbers) == 2 and numbers[1] >= 0:
        return numbers[0], numbers[1]
    raise InputError(f"{name} needs (mean, sd), or its chance of being 1 such as 0.5.")


def _missingness(model: Model, missing: Any, planned: Any, dropout: Any, odds: Any) -> Missingness:
    rates, chance = finite_numbers(dropout, "dropout"), _number(missing, "missing")
    if not all(0 <= rate < 1 for rate in (*rates, chance)):
        raise InputError("missing and dropout are chances from 0 to below 1, such as 0.05.")
    if rates and not model.curves:
        raise InputError("dropout needs the waves of a growth curve. Use missing= instead.")
    if (odds := _number(odds, "dropout_odds")) <= 0 or (odds != 1 and not any(rates)):
        raise InputError("dropout_odds is an odds ratio above 0, and needs a rate in dropout=.")
    if any(isinstance(form, str) for form in listed(planned)):
        raise InputError(
            "planned lists, for each form, what it leaves out: planned=[['y2'], ['y3'], []]."
        )
    forms = tuple(
        tuple(outcome for name in listed(form) for outcome in _outcomes(model, name, "planned"))
        for form in listed(planned)
    )
    return Missingness(forms, chance, rates, odds)


def _with_dif(
    base: Population, dif: Mapping[str, Any], source: Fit | str, scaling: Scaling
) -> Population:
    biases = []
    for item, given in dif.items():
        for effect in listed(given):
            keys = set(effect) if isinstance(effect, Mapping) else set()
            if not {"by"} < keys <= {"by", "shift", "slope"}:
                raise InputError(
                    f"Give the DIF of {item} as {{'by': 'male', 'shift': 0.5, 'slope': 1.2}}, "
                    "with the shift, the slope or both."
                )
            shift = _number(effect.get("shift", 0.0), "A shift")
            if (slope := _number(effect.get("slope", 1.0), "A slope")) <= 0:
                raise InputError(f"The DIF of {item} multiplies its slope, so it must be above 0.")
            for outcome in _outcomes(base.model, item, "dif"):
                by = _moderator(base.model, outcome, str(effect["by"]), scaling)
                biases.append(ItemBias(outcome, by, shift, slope))
    for name in sorted(set().union(*(names_in(bias.by) for bias in biases))):
        people = base.people
        known = [*base.model.groups, *base.laws, *(people.columns if people else ())]
        if name in base.model.variables:
            raise InputError(f"DIF cannot depend on the outcome {name}. Name a covariate.")
        if name not in known:
            if people is None or isinstance(source, str):
                raise InputError(f"DIF is by {name!r}, which is not in covariates or groups.")
            column = person_column(source, people, name)
            base = replace(base, people=replace(people, columns={**people.columns, name: column}))
    return replace(base, biases=tuple(biases))


def _moderator(model: Model, outcome: str, by: str, scaling: Scaling) -> Expression:
    """A column, a group or the outcome's time, or a cut of one such as `age>=12`."""
    cut = None if by in model.groups else CUT.fullmatch(by)
    variable: Expression = cut[1] if cut else by
    centre = scaling.centres.get(str(variable), 0.0)
    for curve in model.curves:
        if variable == curve.time_name:
            times = zip(curve.times, model.occasions(curve), strict=True)
            variable = next((time for time, names in times if outcome in names), variable)
    if cut:  # Centring the limit, as the column was, keeps ties exact.
        return call(cut[2], variable, float(cut[3]) - centre)
    return call("+", variable, centre) if centre else variable


def _outcomes(model: Model, name: Any, option: str) -> list[str]:
    """The outcome with this name, or every occasion and subitem of a question."""

    def spellings(outcome: str) -> tuple[str, ...]:
        question, (measure, _, tag) = outcome.partition("[")[0], outcome.rpartition("[")
        return outcome, measure, question, f"{question}[{tag}"

    found = [x for x in model.outcomes if str(name).lower() in spellings(x.lower())]
    if not found:
        hint = suggestion(name, model.outcomes) or f" They are {listing(model.outcomes)}."
        raise InputError(f"{option} names {name!r}, which is no outcome.{hint}")
    return found


def _mapping(given: Any, option: str) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{option} must be a dict by name, not a {type(given).__name__}.")
    return given or {}


def _number(given: Any, what: str) -> float:
    if len(numbers := finite_numbers(given, what)) != 1:
        raise InputError(f"{what} must be one number.")
    return numbers[0]
