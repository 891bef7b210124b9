"""The optimiser against closed forms, a general-purpose optimiser and known parameters."""

from dataclasses import replace

import engine_models as models
import numpy as np
import pytest
from scipy import optimize

import ogive
from ogive.data.sample import Sample
from ogive.errors import EstimationError, InputError
from ogive.estimation import likelihood
from ogive.estimation import solve as solve_module
from ogive.estimation.solve import solve
from ogive.model.expression import call
from ogive.model.options import Options
from ogive.model.table import Constraint, Model, Parameter
from ogive.numerics.threads import thread_limit


def fit(model, sample, **options):
    return solve(models.unstated(model), sample, Options(**options))


def covariance(solution):
    return solution.basis @ np.linalg.solve(solution.information, solution.basis.T)


def errors(solution):
    return np.sqrt(covariance(solution).diagonal())


def sample_of(**columns):
    size = len(next(iter(columns.values())))
    columns = {name: np.array(column, float) for name, column in columns.items()}
    return Sample(columns, np.zeros(size, np.intp), np.arange(size))


@pytest.mark.parametrize("model", [*models.one_of_each_kind(), models.binary_distal()])
def test_recovers_the_generating_values(model):
    solution = fit(model, models.simulate(model, 1200, seed=5))
    assert np.abs((solution.theta - models.truth(model)) / errors(solution)).max() < 3.5


def test_regression_has_its_closed_form():
    rng = np.random.default_rng(0)
    x = rng.normal(5000, 2000, 80)
    y = 3 + 0.002 * x + rng.normal(size=80)
    rows = (Parameter("y", "~1"), Parameter("y", "~", "x"), Parameter("y", "~~", "y"))
    solution = fit(Model(rows, ("y",), covariates=("x",)), sample_of(x=x, y=y))
    design = np.column_stack([np.ones(80), x])
    coefficients, squares = np.linalg.lstsq(design, y)[:2]
    variance = squares[0] / 80
    np.testing.assert_allclose(solution.theta, [*coefficients, variance], rtol=1e-6)
    expected = [*np.linalg.inv(design.T @ design).diagonal() * variance, 2 * variance**2 / 80]
    np.testing.assert_allclose(covariance(solution).diagonal(), expected, rtol=2e-3)


def test_a_singular_maximum_matches_an_optimiser_on_the_cholesky_factor():
    model = models.growth("probit", (0.0, 1.0), spread=(1.0, 0.3, 0.09))
    solution = fit(model, models.simulate(model, 450, seed=3))
    assert [(bound.kind, bound.names) for bound in solution.bounds] == [("singular", ("i", "s"))]

    def natural(point):
        a, b, c = point[2:5]
        return np.array([*point[:2], a * a, a * b, b * b + c * c, point[5]])

    def negative(point):
        return -solution.objective.evaluate(natural(point), np.eye(6), 0).value

    found = optimize.minimize(
        negative, [0, 0, 1, 0.1, 0.2, 1], method="Nelder-Mead", options={"xatol": 1e-4}
    )
    assert solution.value >= -found.fun - 1e-4
    np.testing.assert_allclose(solution.theta, natural(found.x), atol=5e-3)

    # Standard errors are those of the model with the bound imposed.
    def on_bound(point):
        return np.insert(point, 4, 0.0)

    here, steps = np.delete(found.x, 4), 1e-2 * np.eye(5)
    hessian = [
        [
            sum(a * b * negative(on_bound(here + a * u + b * v)) for a in (1, -1) for b in (1, -1))
            / 4e-4
            for u in steps
        ]
        for v in steps
    ]
    jacobian = optimize.approx_fprime(here, lambda point: natural(on_bound(point)))
    expected = np.sqrt((jacobian @ np.linalg.solve(hessian, jacobian.T)).diagonal())
    np.testing.assert_allclose(errors(solution), expected, rtol=0.01)


def heywood():
    rng = np.random.default_rng(1)
    data = rng.multivariate_normal(np.zeros(3), [[1, 0.8, 0.8], [0.8, 1, 0.4], [0.8, 0.4, 1]], 300)
    rows = [models.fixed("f", "~~", "f", 1.0)]
    for name in "abc":
        rows += [Parameter("f", "=~", name), Parameter(name, "~1"), Parameter(name, "~~", name)]
    return Model(tuple(rows), tuple("abc"), latent=("f",)), sample_of(
        **dict(zip("abc", data.T, strict=True))
    )


def test_a_variance_stops_at_zero_unless_improper_solutions_are_allowed():
    model, sample = heywood()
    proper, improper = fit(model, sample), fit(model, sample, allow_improper=True)
    assert [(bound.kind, bound.names) for bound in proper.bounds] == [("variance", ("a",))]
    assert (proper.theta[2], errors(proper)[2]) == (0, 0)
    moments = np.cov(sample.matrix("abc").T, bias=True)
    assert proper.theta[0] == pytest.approx(np.sqrt(moments[0, 0]), rel=1e-5)
    expected = moments[0, 0] - moments[0, 1] * moments[0, 2] / moments[1, 2]
    assert improper.theta[2] == pytest.approx(expected, rel=1e-4)
    assert not improper.bounds


def test_an_implicit_constraint_gives_the_same_fit_as_its_explicit_form():
    model = models.items()
    sample = models.simulate(model, 400)
    explicit = Constraint("slope0", "=", call("/", 1.5, "slope1"))
    implicit = Constraint(1.5, "=", call("*", "slope0", "slope1"))
    one, other = (fit(replace(model, constraints=(each,)), sample) for each in (explicit, implicit))
    assert one.n_parameters == other.n_parameters == len(one.theta)
    assert other.value == pytest.approx(one.value, abs=2e-3)
    np.testing.assert_allclose(other.theta[1:], one.theta, atol=1e-3)
    np.testing.assert_allclose(errors(other)[1:], errors(one), rtol=5e-3)


def test_an_inequality_that_binds_equals_the_equality():
    model = models.items()
    sample = models.simulate(model, 400)
    bounded, equal = (
        fit(replace(model, constraints=(Constraint("slope0", relation, 2.0),)), sample)
        for relation in ">="
    )
    assert [bound.names for bound in bounded.bounds] == [("slope0 > 2",)]
    np.testing.assert_allclose(bounded.theta, [2.0, *equal.theta], atol=1e-3)


def test_contradictory_constraints_are_refused():
    constraints = (Constraint("slope0", ">", 2.0), Constraint(1.0, ">", "slope0"))
    model = replace(models.items(), constraints=constraints)
    with pytest.raises(EstimationError, match="contradictions"):
        fit(model, models.simulate(models.items(), 50))


def test_regression_on_factors_equals_the_fit_without_the_shortcut(monkeypatch):
    model = models.conditional()
    sample = models.simulate(model, 600, seed=2)
    through_covariances = fit(model, sample)
    monkeypatch.setattr(solve_module, "saturated_regressions", lambda model: [])
    direct = fit(model, sample)
    np.testing.assert_allclose(through_covariances.theta, direct.theta, atol=2e-3)
    np.testing.assert_allclose(errors(through_covariances), errors(direct), rtol=0.01)


def test_a_moderated_factor_mean_reaches_the_outcome_regressed_on_it():
    rng = np.random.default_rng(1)
    x = rng.integers(0, 2, 300)
    i, s = 2 * x + rng.normal(size=300), 0.4 * rng.normal(size=300)
    data = {f"y{t}": i + t * s + 0.6 * rng.normal(size=300) for t in range(4)}
    data |= {"x": x, "z": i + s + 0.5 * rng.normal(size=300)}
    curve = "i s | y0@0 y1@1 y2@2 y3@3; z ON i s;"
    moderation = "[i] (m);\nMODEL CONSTRAINT: NEW(a b); m = a + b*x;\nVARIABLE: CONSTRAINT = x;"
    moderated, regressed = (
        ogive.fit(curve + moderation, data),
        ogive.fit(curve + "i ON x; i WITH s;", data),
    )
    assert moderated.loglik == pytest.approx(regressed.loglik, abs=1e-6)


def test_calendar_years_give_the_same_fit_as_waves():
    model = models.growth("probit", (0.0, 1.0))
    sample = models.simulate(model, 300)
    waves = fit(model, sample)
    years = fit(models.growth("probit", (0.0, 1.0), times=range(1989, 1993)), sample)
    assert years.value == pytest.approx(waves.value, abs=1e-4)
    np.testing.assert_allclose(years.theta[[1, 4, 5]], waves.theta[[1, 4, 5]], atol=1e-4)
    np.testing.assert_allclose(errors(years)[[1, 4, 5]], errors(waves)[[1, 4, 5]], rtol=2e-3)


def test_a_factor_with_no_scale_is_named():
    model = models.items()
    sample = models.simulate(model, 200)
    model = replace(model, parameters=(Parameter("f", "~~", "f"), *model.parameters[1:]))
    with pytest.raises(EstimationError, match="not identified") as caught:
        fit(model, sample)
    assert {"f ~~ f", "f =~ y0"} <= set(caught.value.parameters)
    assert not any("|" in name for name in caught.value.parameters)


def test_two_binary_waves_cannot_give_a_random_slope():
    model = models.growth("probit", waves=2)
    with pytest.raises(EstimationError, match=r"not identified.*~~"):
        fit(model, models.simulate(model, 500))


def test_perfect_prediction_has_no_finite_estimate():
    rows = (Parameter("u", "|", "t1"), Parameter("u", "~", "x"))
    sample = sample_of(x=[0] * 20 + [1] * 20, u=[0, 1] * 10 + [1] * 20)
    with pytest.raises(EstimationError, match="no finite estimate of u ~ x"):
        fit(Model(rows, categorical=("u",), covariates=("x",)), sample)


def test_a_covariance_with_a_variable_of_no_variance_is_refused():
    model = models.growth()
    rows = tuple(row for row in model.parameters if row.name != "s ~~ s")
    with pytest.raises(InputError, match="s has no variance but covaries with i"):
        fit(replace(model, parameters=rows), models.simulate(model, 50))


def test_large_samples_give_the_same_answer_by_stages_and_on_any_number_of_threads(monkeypatch):
    model = models.items(count=30)
    sample = models.simulate(model, 6000)
    monkeypatch.setattr(likelihood, "PILOT_ROWS", 100)
    monkeypatch.setattr(likelihood, "PILOT_ROWS_EACH", 10)
    with thread_limit(1):
        staged = fit(model, sample)
    with thread_limit(2):
        assert np.array_equal(fit(model, sample).theta, staged.theta)
    for name in ("PILOT_ROWS", "COSTLY_WORK", "STAGED_WORK"):
        monkeypatch.setattr(likelihood, name, 10**15)
    plain = fit(model, sample)
    assert staged.value == pytest.approx(plain.value, abs=0.005)
    np.testing.assert_allclose((staged.theta - plain.theta) / errors(plain), 0, atol=0.01)
    np.testing.assert_allclose(errors(staged), errors(plain), rtol=0.005)
