"""A model at its estimates: what all inference starts from."""

from dataclasses import dataclass
from functools import cached_property

from ogive.data.sample import Sample
from ogive.errors import InputError
from ogive.estimation.objective import Bound, Integration, Solution
from ogive.inference.covariate_sampling import joint_covariance
from ogive.inference.facts import SampleFacts, complete_predictors, sample_facts, weighted_moments
from ogive.inference.fingerprint import Fingerprint, fingerprint
from ogive.model.options import Options
from ogive.model.system import LinearSystem, Moments, observed_mediators
from ogive.model.table import Model
from ogive.numerics.arrays import FloatArray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimated:
    model: Model
    options: Options
    theta: FloatArray
    """The free parameters, in the order of `system.parameters.names`."""
    covariance: FloatArray
    """Of `theta`. It has no variance across a bound that holds."""
    value: float
    """The objective at its maximum."""
    n_parameters: int
    """Free parameters less independent equalities, without the proportions of known classes."""
    scaling: float | None = None
    """The MLR correction factor, for those parameters."""
    bounds: tuple[Bound, ...] = ()
    unbounded_se: FloatArray | None = None
    """Of `theta` if no bound held. It is worked out only where a variance is zero."""
    iterations: int = 0
    integration: Integration | None = None
    sample: Sample | None = None
    solution: Solution | None = None

    @cached_property
    def system(self) -> LinearSystem:
        observed = observed_mediators(self.model, self.options.least_squares)
        own = None if self.solution is None else self.solution.objective.system
        # The likelihood may also condition on continuous outcomes; implied moments must not.
        if own is not None and own.predictors[1:] == (*self.model.covariates, *observed):
            return own
        return LinearSystem(self.model, observed)

    @cached_property
    def facts(self) -> SampleFacts:
        return sample_facts(self.model, self.data("Describing the sample"))

    @cached_property
    def predictor_covariances(self) -> tuple[FloatArray, ...]:
        """In each group's sample, among `system.predictors` after the constant."""
        sample, names = self.data("Standardising"), self.system.predictors[1:]
        groups = (complete_predictors(sample, g, names) for g in range(len(self.model.groups)))
        return tuple(weighted_moments(x, sample.row_weights[rows])[1] for rows, x in groups)

    @cached_property
    def joint_covariance(self) -> FloatArray | None:
        return joint_covariance(self)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return fingerprint(self.model, self.data("Comparing samples"))

    def typical(self, group: int, theta: FloatArray | None = None) -> Moments:
        """The moments, by default at the estimates, for a made-up person with ordinary times."""
        columns = {name: self.fingerprint.probes[name][:1] for name in self.model.person_columns}
        return self.system.at(self.theta if theta is None else theta, group, columns)

    def data(self, purpose: str) -> Sample:
        """The sample, or an error saying that `purpose` needs it."""
        if self.sample is None:
            raise InputError(
                f"{purpose} needs the raw data, and this fit was saved without them. Fit the "
                "model again, or save it with data=True."
            )
        return self.sample
