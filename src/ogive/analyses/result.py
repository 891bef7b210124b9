"""The fitted model that every analysis returns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.analyses.base import Result
from ogive.data.sample import Sample
from ogive.errors import warn
from ogive.inference.covariance import likelihood_covariance
from ogive.inference.effects import odds_ratios
from ogive.inference.estimated import Estimated
from ogive.inference.estimates import Estimates, estimates
from ogive.inference.identification import check_curves
from ogive.inference.measures import Assessment, assess, log_likelihood
from ogive.inference.propriety import faults
from ogive.inference.scores import factor_scores
from ogive.inference.standardize import standardized
from ogive.inference.wald import WaldTest
from ogive.model.expression import Expression
from ogive.model.options import Options
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray
from ogive.report import summary
from ogive.report.summary_estimates import estimate_tables, held_table
from ogive.report.summary_output import output_blocks
from ogive.report.summary_words import odds_ratio_blocks, plain_words
from ogive.report.table import Block, Heading, Paragraph, alerts_first, data_frame
from ogive.report.text import Text
from ogive.report.writing import write_file

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Estimated, Result):
    """A converged, identified model. Its tables are computed when first asked for."""

    title: str = ""
    notes: tuple[str, ...] = ()
    output: tuple[str, ...] = ()
    """Options of Mplus's OUTPUT command, in lower case, that the summary follows."""
    extra: tuple[Block, ...] = ()
    """More for the end of the summary."""
    recipe: Any = None
    """How the fitted data were coded: a `Reading`, or an object with `sample(fit, data)`."""
    inputs: tuple[str, ...] = ()
    frame: Any = None
    """The caller's own table, whose layout simulated data follow."""
    calibrated: Any = None
    """The coding and scale of the calibration that holds this fit, which simulation needs."""

    KEPT = (
        "start",
        "facts",
        "fingerprint",
        "predictor_covariances",
        "joint_covariance",
        "assessment",
        "profile",
        "checks",
        "requested",
        "difference_basis",
    )
    RAW = ("sample",)
    UNSAVED = ("solution", "inputs", "frame", "calibrated")

    converged = True
    """A model that does not converge raises EstimationError and never becomes a fit."""

    @property
    def parameters(self) -> pd.DataFrame:
        """Every row of the model with its estimate, standard error, test, interval and STDYX."""
        return data_frame(self._columns)

    @property
    def loglik(self) -> float | None:
        """None under least squares."""
        return None if self.options.least_squares else log_likelihood(self)

    @property
    def measures(self) -> dict[str, float]:
        """The measures of fit that apply to this model."""
        return dict(self.assessment.measures)

    @property
    def n_observations(self) -> float:
        people = self.facts.people
        return int(people) if people == int(people) else people

    @property
    def error_source(self) -> str:
        """Where the standard errors come from, in the summary's words."""
        return summary.ERROR_SOURCES.get(self.options.estimator, "robust (sandwich)")

    def standardized(self, kind: str = "stdyx") -> pd.DataFrame:
        """Estimates and standard errors under "stdyx", "stdy" or "std"."""
        estimate, se = standardized(self, self.estimates, str(kind).lower())
        names = {name: self._columns[name] for name in ("group", "lhs", "op", "rhs")}
        return data_frame({**names, "estimate": estimate, "se": se})

    def odds_ratios(self) -> pd.DataFrame:
        """Under the logit link, for a given person and not averaged over the population."""
        return data_frame(odds_ratios(self.model, self.estimates))

    def wald(self, *hypotheses: Expression) -> WaldTest:
        """Test hypotheses together: "s ~ x" (is zero), "i ~ x = s ~ x", or "b1 = 2 * b2"."""
        from ogive.analyses.hypotheses import joint_test

        return joint_test(self, self.estimates, hypotheses)

    def scores(
        self, data: Any = None, method: str = "eap", *, group: str | None = None
    ) -> pd.DataFrame:
        """Factor scores ("eap" or "map") with standard errors, on the caller's index.

        They are for the people in the fit, or for new `data` laid out as the fitted data were.
        For a model from Mplus text, `group` names another column of them that holds the groups.
        """
        if data is None:
            sample = self.data("Scoring the fitted people")
        else:
            from ogive.analyses.checks import far_codes
            from ogive.analyses.new_data import new_sample

            sample = new_sample(self, self.recipe, data, group)
            for alert in far_codes(self.model, sample):
                warn(alert)
        return data_frame(factor_scores(self, sample, str(method).lower()), sample.index)

    def predict(self, **options: Any) -> pd.DataFrame:
        """Category proportions or means over time, with intervals, beside the observed ones."""
        from ogive.inference.predict import predict

        return predict(self, self.profile, **options)

    def modification_indices(self) -> pd.DataFrame:
        """The expected fall in chi-square from freeing each fixed parameter, largest first."""
        from ogive.inference.modification import modification_indices

        return data_frame(modification_indices(self._solved("Modification indices")))

    def simulate(self, n: int | None = None, **options: Any) -> pd.DataFrame:
        """Data drawn from the fitted model."""
        from ogive.analyses.simulate import simulate

        return simulate(self, n, **options)

    def power(self, n: Any = None, **options: Any) -> Result:
        """Power, bias and coverage, with the estimates as the truth."""
        from ogive.analyses.power import power

        return power(self, n, **options)

    def bootstrap(self, replications: int = 1000, **options: Any) -> Fit:
        """This fit with bootstrap standard errors and intervals."""
        from ogive.analyses.bootstrap import bootstrap

        return bootstrap(self, replications, **options)

    def bootstrap_fit_test(self, replications: int = 1000, **options: Any) -> Result:
        """Tests of fit that hold in a sparse response table."""
        from ogive.analyses.bootstrap_tests import bootstrap_fit_test

        return bootstrap_fit_test(self, replications, **options)

    def syntax(self, data: str | os.PathLike[str] | None = None) -> str:
        """An Mplus input for this model. `data` names a file to write the data that it reads."""
        from ogive.mplus.writer import write_data, write_syntax

        if data is not None:
            write_file(data, write_data(self.model, self.data("Writing the data")), self.inputs)
        file = "data.dat" if data is None else os.path.basename(data)
        return Text(write_syntax(self.model, self.options, self.sample, file=file))

    def blocks(self) -> list[Block]:
        model, rows = self.model, self.estimates
        notes = dict.fromkeys((*self.facts.notes, *self.notes))
        return alerts_first(
            [
                Heading(self.title or ("Growth curve" if model.curves else "Model"), 1),
                *summary.alerts(self),
                *summary.overview(self, self.error_source),
                *map(Paragraph, notes),
                *plain_words(model, rows),
                *summary.fit_blocks(self, self.assessment),
                Heading("Estimates"),
                *estimate_tables(model, rows, self._stdyx[0]),
                *odds_ratio_blocks(model, rows),
                Heading("Fixed values and constraints that identify the model"),
                held_table(model, rows),
                *self.checks,
                *self.requested,
                *self.extra,
            ]
        )

    def headline(self) -> dict[str, Any]:
        columns = {name: np.asarray(each).tolist() for name, each in self._columns.items()}
        return {
            "converged": self.converged,
            "proper": not faults(self),
            "estimator": self.options.estimator,
            "n_observations": self.n_observations,
            "groups": self.model.groups,
            "fit": self.measures,
            "parameters": [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ],
        }

    def verify(self) -> None:
        names = self.system.parameters.names
        if self.covariance.shape != (len(names),) * 2 or self.start != self._named_estimates():
            raise ValueError("its estimates do not belong to its model")

    def __repr__(self) -> str:
        loglik = "" if self.loglik is None else f", log-likelihood {self.loglik:.3f}"
        return (
            f"<Fit by {self.options.estimator}: {self.n_observations} people, "
            f"{self.n_parameters} parameters{loglik}>"
        )

    @cached_property
    def estimates(self) -> Estimates:
        """`parameters` as arrays."""
        return estimates(self)

    @cached_property
    def start(self) -> Mapping[str, float]:
        """The estimates by name, as starting values for a similar model."""
        return self._named_estimates()

    @cached_property
    def assessment(self) -> Assessment:
        return assess(self)

    @cached_property
    def profile(self) -> Any:
        """What prediction needs of the data."""
        from ogive.inference.predict import profile

        return profile(self)

    @cached_property
    def checks(self) -> tuple[Block, ...]:
        from ogive.analyses.checks import check

        return tuple(check(self))

    @cached_property
    def requested(self) -> tuple[Block, ...]:
        return tuple(output_blocks(self, self.estimates, self.output))

    @cached_property
    def difference_basis(self) -> Any:
        """What the corrected difference test needs of a least-squares fit."""
        if not self.options.least_squares:
            return None
        from ogive.inference.least_squares import difference_basis

        return difference_basis(self)

    @cached_property
    def _stdyx(self) -> tuple[FloatArray, FloatArray]:
        return standardized(self, self.estimates, "stdyx")

    @cached_property
    def _columns(self) -> dict[str, Any]:
        estimate, se = self._stdyx
        return self.estimates.columns(self.model.groups) | {"std_estimate": estimate, "std_se": se}

    def _named_estimates(self) -> dict[str, float]:
        return dict(zip(self.system.parameters.names, self.theta.tolist(), strict=True))

    def _solved(self, purpose: str) -> Fit:
        """This fit with its objective, which a loaded one must build again."""
        if self.solution is not None:
            return self
        again = estimate(self.model, self.data(purpose), self.options, start=self.start)
        return replace(self, solution=again.solution)


def as_fit(result: Any) -> Any:
    """The fit that a calibration holds; anything else as it is."""
    return result.fit if isinstance(getattr(result, "fit", None), Fit) else result


def estimate(
    model: Model,
    sample: Sample,
    options: Options,
    *,
    start: Mapping[str, float] | None = None,
    notes: Iterable[str] = (),
    title: str = "",
    output: Iterable[str] = (),
    recipe: Any = None,
    inputs: Iterable[str | os.PathLike[str]] = (),
    frame: Any = None,
) -> Fit:
    """Fit the model. Everything beyond the estimates and their covariance waits until asked for."""
    from ogive.estimation.solve import solve

    check_curves(model, sample, options.least_squares)
    solution = solve(model, sample, options, start)
    if options.least_squares:
        from ogive.inference import least_squares

        covariance, scaling = least_squares.covariance(solution, sample, options), None
    else:
        covariance, scaling = likelihood_covariance(solution, sample, options)
    theta, unbounded_se = solution.theta.copy(), None
    if any(bound.kind == "variance" for bound in solution.bounds):
        from ogive.inference.unbounded import unbounded_errors

        unbounded_se = unbounded_errors(solution, sample, options)
    theta.flags.writeable = covariance.flags.writeable = False
    return Fit(
        model=model,
        options=options,
        theta=theta,
        covariance=covariance,
        value=float(solution.value),
        n_parameters=solution.n_parameters,
        scaling=scaling,
        bounds=solution.bounds,
        unbounded_se=unbounded_se,
        iterations=solution.iterations,
        integration=solution.integration,
        sample=sample,
        solution=solution,
        title=title,
        notes=(*notes, *getattr(solution.objective, "notes", ())),
        output=tuple(output),
        recipe=recipe,
        inputs=tuple(map(os.path.abspath, inputs)),
        frame=frame,
    )
