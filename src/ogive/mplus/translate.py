"""From an input and its data to a model, a sample and options."""

from dataclasses import dataclass, replace
from typing import Any

from ogive.data.sample import Sample
from ogive.errors import listing
from ogive.model.table import Model
from ogive.mplus.commands import Input
from ogive.mplus.constraints import read_constraints
from ogive.mplus.defaults import Defaults
from ogive.mplus.define import Variables
from ogive.mplus.indirect import with_indirect_effects
from ogive.mplus.reading import Reading
from ogive.mplus.roles import Roles, assign_roles, curves
from ogive.mplus.rows import Coder, check_identifiers, identifiers
from ogive.mplus.settings import Settings, read_settings
from ogive.mplus.source import unsupported
from ogive.mplus.statements import read_model
from ogive.mplus.variables import Selection, read_groups, select_variables


@dataclass(frozen=True)
class Analysis:
    model: Model
    sample: Sample
    settings: Settings
    selection: Selection
    variables: Variables
    """Every column after DEFINE, for the people in the sample."""
    redefined: tuple[str, ...]
    """The model's variables that DEFINE changed, so that they differ from the data's own."""
    reading: Reading


def translate(
    given: Input,
    data: Variables,
    *,
    index: Any = None,
    use_all: bool = True,
    allow_improper: bool = False,
) -> Analysis:
    """`index` labels the rows of the data. Notes for the summary are added to `given.notes`."""
    selection = select_variables(given, data.names, use_all)
    coder = Coder(given, data, selection)
    groups = read_groups(given, coder.variables)
    specification = read_model(given, selection, groups.names)
    roles = assign_roles(specification, selection.categorical, selection.required)
    settings = read_settings(given, bool(roles.categorical), allow_improper)
    sample = coder.sample(specification, roles, groups)
    counts = {name: len(values) - 1 for name, values in sample.categories.items()}
    known_classes = given.value("VARIABLE", "KNOWNCLASS") is not None
    table = Defaults(
        specification, roles, settings, counts, len(groups.names), known_classes
    ).table()
    labels = dict.fromkeys(row.label for row in table if row.label and " " not in row.label)
    new, constraints, tests = read_constraints(given, labels, selection.moderators)
    model = Model(
        table,
        roles.continuous,
        roles.categorical,
        roles.latent,
        roles.covariates,
        groups.names,
        settings.link,
        settings.parameterization,
        new,
        constraints,
        tuple(map(str, selection.moderators)),
        tests,
        known_classes,
        curves(specification),
    )
    model = with_indirect_effects(given, model, settings.options.least_squares)
    if settings.efa:
        _check_exploratory(given, model)
    else:
        given.notes += _role_notes(roles)
    used = coder.variables.take(sample.index)
    positions = coder.rows[sample.index]
    if name := selection.design.get("IDVARIABLE"):
        check_identifiers(given, name, used[name], data.take(positions), positions, sample)
    if index is not None:
        labelled = index[positions]
    else:
        labelled = identifiers(used[name]) if name else positions
    changed = coder.variables.changed
    redefined = tuple(name for name in sample.columns if name in changed and name in data.names)
    return Analysis(
        model,
        replace(sample, index=labelled, positions=positions),
        settings,
        selection,
        used,
        redefined,
        coder.reading(specification, groups, sample),
    )


def _role_notes(roles: Roles) -> list[str]:
    notes = []
    if roles.unmentioned:
        notes.append(
            f"MODEL does not mention {listing(roles.unmentioned)}. As in Mplus, each is analysed "
            "as uncorrelated with everything else; USEVARIABLES can leave it out."
        )
    modelled = (
        roles.predictors
        - roles.regressed
        - roles.indicators
        - set(roles.latent)
        - set(roles.covariates)
    )
    if modelled and roles.covariates:
        notes.append(
            f"Naming the mean, variance or covariance of {listing(sorted(modelled))} brought it "
            f"into the model, where it is uncorrelated with {listing(roles.covariates)}. Name "
            "those too to let them correlate."
        )
    return notes


def _check_exploratory(given: Input, model: Model) -> None:
    statements = [each for submodel in given.models for each in submodel.statements]
    if statements or given.constraints or given.tests or len(model.groups) > 1:
        raise unsupported("TYPE = EFA with MODEL or groups", given.value("ANALYSIS", "TYPE"))
