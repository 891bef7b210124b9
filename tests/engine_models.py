"""Small models with known values, and a plain second implementation of what they mean."""

from dataclasses import replace

import numpy as np
from scipy import special, stats

from ogive.data.sample import Sample
from ogive.model.expression import call, evaluate
from ogive.model.parameters import ParameterMap
from ogive.model.table import Constraint, Model, NewParameter, Parameter


def free(lhs, op, rhs, value, label=None):
    return Parameter(lhs, op, rhs, value=value, label=label)


def fixed(lhs, op, rhs, value):
    return Parameter(lhs, op, rhs, free=False, value=value)


def cuts(names, values, label="cut"):
    """Thresholds shared by the names, the first fixed."""
    rows = [fixed(name, "|", "t1", values[0]) for name in names]
    for k, value in enumerate(values[1:], 2):
        rows += [free(name, "|", f"t{k}", value, f"{label}{k}") for name in names]
    return rows


def line(names, i="i", s="s", spread=(0.8, 0.1, 0.15), own_times=False, times=None):
    rows = [fixed(i, "=~", name, 1.0) for name in names]
    for k, name in enumerate(names):
        column = f"time{k}" if own_times else None
        rows.append(
            Parameter(s, "=~", name, free=False, value=(times or range(9))[k], column=column)
        )
    rows += [free(i, "~1", "", 0.3), free(s, "~1", "", -0.2)]
    pairs = [(i, i), (i, s), (s, s)]
    return rows + [free(a, "~~", b, value) for (a, b), value in zip(pairs, spread, strict=True)]


def growth(link="logit", thresholds=(0.0,), waves=4, extra=(), **options):
    names = tuple(f"y{k}" for k in range(waves))
    rows = (*line(names, **options), *cuts(names, thresholds), *extra)
    return Model(rows, categorical=names, latent=("i", "s"), link=link)


def conditional(link="probit"):
    extra = [free(name, "~", "x", value) for name, value in (("i", 0.4), ("s", 0.1), ("d", 0.2))]
    extra += [free("d", "~", "i", 0.5), free("d", "~", "s", 0.3)]
    extra += [free("d", "~1", "", 1.0), free("d", "~~", "d", 0.7)]
    return replace(growth(link, (0.0, 0.9), extra=extra), continuous=("d",), covariates=("x",))


def direct_effect():
    model = growth("logit", (0.0, 1.0), extra=[free("y1", "~", "x", 0.5), free("i", "~", "x", 0.3)])
    return replace(model, covariates=("x",))


def items(link="logit", count=6, thresholds=(-0.5, 0.7)):
    names = tuple(f"y{k}" for k in range(count))
    rows = [fixed("f", "~~", "f", 1.0)]
    for k, name in enumerate(names):
        rows.append(free("f", "=~", name, 0.8 + 0.2 * (k % 5), f"slope{k}"))
        own = thresholds[: 1 + k % len(thresholds)]
        rows += [free(name, "|", f"t{j + 1}", cut + 0.1 * (k % 4)) for j, cut in enumerate(own)]
    return Model(tuple(rows), categorical=names, latent=("f",), link=link)


def moderated():
    model = items()
    rows = (free("f", "~~", "f", None, "spread"), *model.parameters[1:])
    constraints = (
        Constraint("spread", "=", call("exp", call("*", "widen", "x"))),
        Constraint("slope0", "=", call("+", "base", call("*", "tilt", "x"))),
    )
    new = (NewParameter("widen", 0.3), NewParameter("base", 1.0), NewParameter("tilt", 0.2))
    return replace(model, parameters=rows, new=new, constraints=constraints, moderators=("x",))


def continuous(own_times=False):
    names = tuple(f"y{k}" for k in range(4))
    rows = [*line(names, own_times=own_times), free("i", "~", "x", 0.4)]
    rows += [free(name, "~~", name, 0.5 + 0.1 * k) for k, name in enumerate(names)]
    if not own_times:
        rows[7] = free("s", "=~", "y3", 2.7)
    return Model(tuple(rows), continuous=names, latent=("i", "s"), covariates=("x",))


def binary_distal():
    """Two factors reach one categorical outcome: an integral in one dimension."""
    model = continuous()
    extra = (free("u", "~", "i", 0.6), free("u", "~", "s", 0.9), free("u", "|", "t1", 0.2))
    return replace(model, parameters=model.parameters + extra, categorical=("u",))


def mediated():
    """A continuous mediator with missing values."""
    rows = [free("m", "~", "x", 0.5), free("m", "~1", "", 0.2), free("m", "~~", "m", 0.9)]
    rows += [free("u", "~", "m", 0.8), free("u", "~", "x", -0.3), *cuts(["u"], (0.0, 1.0))]
    return Model(tuple(rows), ("m",), ("u",), covariates=("x",))


def second_order(waves=4, link="probit"):
    traits = tuple(f"f{t}" for t in range(waves))
    rows, names = line(traits), ()
    for trait in traits:
        a, b = f"a{trait}", f"b{trait}"
        names += (a, b)
        rows += [fixed(trait, "=~", a, 1.0), free(trait, "=~", b, 1.3, "slope")]
        rows += [fixed(a, "|", "t1", 0.0), free(b, "|", "t1", 0.4, "cut")]
        rows.append(free(trait, "~~", trait, 0.4, "occasion"))
    return Model(tuple(rows), categorical=names, latent=("i", "s", *traits), link=link)


def paired():
    """Two processes with random intercepts and correlated residuals at each wave."""
    ys, zs = ("y0", "y1", "y2"), ("z0", "z1", "z2")
    rows = [fixed("a", "=~", y, 1.0) for y in ys] + [fixed("b", "=~", z, 1.0) for z in zs]
    rows += [free("a", "~~", "a", 0.7), free("b", "~~", "b", 0.9), free("a", "~~", "b", 0.3)]
    rows += [free("a", "~1", "", 0.2), free("b", "~1", "", -0.1)]
    rows += [*cuts(ys, (0.0, 0.8)), *cuts(zs, (0.0,))]
    rows += [free(y, "~~", z, -0.4, "wave") for y, z in zip(ys, zs, strict=True)]
    return Model(tuple(rows), categorical=ys + zs, latent=("a", "b"), link="probit")


def factors(count, link="probit"):
    """Correlated factors with two binary indicators each."""
    latent = tuple(f"f{k}" for k in range(count))
    names = tuple(f"{letter}{factor}" for factor in latent for letter in "ab")
    rows = [fixed(name[1:], "=~", name, 1.0) for name in names]
    rows += [free(name, "|", "t1", 0.2) for name in names]
    for k, one in enumerate(latent):
        rows += [free(one, "~~", other, 1.0 if one == other else 0.4) for other in latent[k:]]
    return Model(tuple(rows), categorical=names, latent=latent, link=link)


def one_of_each_kind():
    """Links, own times, covariates, moderators, mediators and paired residuals."""
    return [
        growth("logit", (0.0, 1.0)),
        growth("probit", own_times=True),
        conditional(),
        moderated(),
        continuous(own_times=True),
        mediated(),
        paired(),
    ]


def truth(model):
    return np.array(ParameterMap(model).starts, float)


def unstated(model):
    """The model without its starting values."""
    rows = tuple(replace(row, value=None) if row.free else row for row in model.parameters)
    return replace(model, parameters=rows, new=tuple(NewParameter(new.name) for new in model.new))


def person_system(model, person):
    """Means and covariances of all variables, without the link's residual; and thresholds."""
    at = {name: k for k, name in enumerate(model.variables)}
    named = {new.name: new.start for new in model.new} | person
    defined = {each.left: evaluate(each.right, named.get) for each in model.constraints}
    shift, paths, spread = np.zeros(len(at)), np.zeros((len(at),) * 2), np.zeros((len(at),) * 2)
    thresholds = {name: [] for name in model.categorical}
    for row in model.parameters:
        value = person[row.column] if row.column else defined.get(row.label, row.value)
        if row.op == "=~":
            paths[at[row.rhs], at[row.lhs]] = value
        elif row.op == "~" and row.rhs in at:
            paths[at[row.lhs], at[row.rhs]] = value
        elif row.op in ("~", "~1"):
            shift[at[row.lhs]] += value * person.get(row.rhs, 1.0)
        elif row.op == "~~":
            spread[at[row.lhs], at[row.rhs]] = spread[at[row.rhs], at[row.lhs]] = value
        else:
            thresholds[row.lhs].append(value)
    total = np.linalg.inv(np.eye(len(at)) - paths)
    return total @ shift, total @ spread @ total.T, thresholds


def simulate(model, people, seed=0, missing=0.15):
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(size=people) for name in (*model.covariates, *model.moderators)}
    for name in model.person_columns:
        columns.setdefault(name, float(name[4:] or 0) + rng.uniform(-0.4, 0.4, people))
    first, drawn, system = len(model.latent), [], None
    categorical = np.array([name in model.categorical for name in model.variables])
    for k in range(people):
        if columns or system is None:
            system = person_system(model, {name: column[k] for name, column in columns.items()})
            sizes, axes = np.linalg.eigh(
                system[1] + np.diag(categorical * (model.link == "probit"))
            )
        values = system[0] + axes @ (np.sqrt(sizes.clip(0)) * rng.normal(size=len(sizes)))
        values += categorical * (model.link == "logit") * rng.logistic(size=len(sizes))
        codes = [
            np.searchsorted(system[2][n], v)
            for n, v in zip(model.categorical, values[categorical], strict=True)
        ]
        drawn.append([*values[first : first + len(model.continuous)], *codes])
    outcomes = np.array(drawn, float)
    gone = rng.random(outcomes.shape) < missing
    gone[np.arange(people), rng.integers(outcomes.shape[1], size=people)] = False
    outcomes[gone] = np.nan
    columns |= dict(zip(model.outcomes, outcomes.T, strict=True))
    return Sample(columns, np.zeros(people, np.intp), np.arange(people))


def brute_force(model, sample, k):
    """Person k's log-likelihood; and their latent means, where a dense grid was used."""
    person = {name: column[k] for name, column in sample.columns.items()}
    given = {name: person[name] for name in (*model.covariates, *model.person_columns)}
    mean, covariance, thresholds = person_system(model, given)
    at = {name: j for j, name in enumerate(model.variables)}
    loglik = 0.0
    for name in model.continuous:
        if not np.isnan(person[name]):
            j = at[name]
            loglik += stats.norm.logpdf(person[name], mean[j], np.sqrt(covariance[j, j]))
            gain = covariance[:, j] / covariance[j, j]
            mean, covariance = (
                mean + gain * (person[name] - mean[j]),
                covariance - np.outer(gain, covariance[j]),
            )
    answered = [name for name in model.categorical if not np.isnan(person[name])]
    if not answered:
        return loglik, mean[: len(model.latent)]
    rows = [at[name] for name in answered]
    edges = [[-np.inf, *thresholds[name], np.inf][int(person[name]) :][:2] for name in answered]
    low, high = np.array(edges).T
    block = covariance[np.ix_(rows, rows)]
    sizes, axes = np.linalg.eigh(block)
    kept = np.abs(sizes) > 1e-10
    if kept.sum() > 2 or sizes[0] < -1e-10:
        normal = stats.multivariate_normal(
            mean[rows], block + np.eye(len(rows)), seed=0, abseps=1e-7, maxpts=100_000
        )
        return loglik + np.log(normal.cdf(high, lower_limit=low)), None
    axis = np.linspace(-8, 8, 161)
    grid = np.array(np.meshgrid(*[axis] * kept.sum())).reshape(kept.sum(), 161 ** kept.sum())
    values = mean[:, None] + covariance[:, rows] @ (axes[:, kept] / np.sqrt(sizes[kept])) @ grid
    cdf = special.expit if model.link == "logit" else special.ndtr
    mass = (cdf(high[:, None] - values[rows]) - cdf(low[:, None] - values[rows])).prod(0)
    mass *= (stats.norm.pdf(grid) * 0.1).prod(0)
    return loglik + np.log(mass.sum()), values[: len(model.latent)] @ mass / mass.sum()
