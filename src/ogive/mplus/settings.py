"""The ANALYSIS command, with Mplus's defaults."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, cast, get_args

from ogive.model.options import Estimator, Options
from ogive.model.table import Link
from ogive.mplus import limits
from ogive.mplus.commands import Input, analysis_types, choose, plain_terms
from ogive.mplus.parser import Term, whole_number
from ogive.mplus.source import SourceError, past_limit, unsupported


@dataclass(frozen=True)
class Settings:
    options: Options
    link: Link
    parameterization: Literal["theta", "delta"]
    default_covariances: bool
    replications: int
    """Of the bootstrap; 0 for none."""
    efa: tuple[int, int] | None
    """The least and the most factors of an exploratory analysis."""


def read_settings(given: Input, categorical: bool, allow_improper: bool) -> Settings:
    types = {str(word): word for word in analysis_types(given)}
    _check_types(given, types)
    estimator = _estimator(given, types, categorical)
    nodes, draws = _integration(given)
    seed = given.word("ANALYSIS", "MCSEED")
    options = Options(estimator, allow_improper, nodes, draws, whole_number(seed) if seed else 0)
    link = given.choice("ANALYSIS", "LINK", "LOGIT PROBIT")
    if link == "LOGIT" and options.least_squares and categorical:
        message = f"{estimator} has a probit link only. Add ESTIMATOR = ML, or remove LINK."
        raise SourceError(message, link)
    scale = given.choice(
        "ANALYSIS", "PARAMETERIZATION", "DELTA THETA LOGIT", "LOGLINEAR PROBABILITY RESCOVARIANCES"
    )
    given.choice("ANALYSIS", "MATRIX", "COVARIANCE", "CORRELATION")
    given.choice("ANALYSIS", "DISTRIBUTION", "NORMAL", "SKEWNORMAL TDISTRIBUTION SKEWT")
    if not options.least_squares:
        given.choice("ANALYSIS", "INFORMATION", "OBSERVED", "EXPECTED COMBINATION")
    refused = "CONFIGURAL METRIC SCALAR ALLFREE"
    switches = [
        choose(x.first, "MODEL", "NOCOVARIANCES NOMEANSTRUCTURE", refused)
        for x in given.entries("ANALYSIS", "MODEL")
        if isinstance(x, Term)
    ]
    if "NOMEANSTRUCTURE" in switches:
        given.notes.append("NOMEANSTRUCTURE was skipped, as in Mplus with observed information.")
    return Settings(
        options,
        link="probit" if link == "PROBIT" or options.least_squares else "logit",
        parameterization="delta"
        if options.least_squares and categorical and scale != "THETA"
        else "theta",
        default_covariances="NOCOVARIANCES" not in switches,
        replications=_replications(given, "EFA" in types),
        efa=_factor_counts(given, types["EFA"]) if "EFA" in types else None,
    )


def _has(given: Input, *names: str) -> bool:
    return any(given.value("VARIABLE", name) for name in names)


def _check_types(given: Input, types: Mapping[str, object]) -> None:
    if ("MIXTURE" in types or _has(given, "CLASSES")) and not _has(given, "KNOWNCLASS"):
        at = types.get("MIXTURE") or given.value("VARIABLE", "CLASSES")
        what = "latent CLASSES (TYPE = MIXTURE without KNOWNCLASS)"
        raise unsupported(what, at, "Observed groups can be given by GROUPING or KNOWNCLASS.")
    if "COMPLEX" in types and not _has(given, "CLUSTER", "STRATIFICATION", "WEIGHT"):
        message = "TYPE = COMPLEX needs CLUSTER, STRATIFICATION or WEIGHT under VARIABLE. Add one."
        raise SourceError(message, types["COMPLEX"])
    if "COMPLEX" not in types and _has(given, "CLUSTER", "STRATIFICATION"):
        given.notes.append("The survey design was used as if TYPE = COMPLEX had been given.")


def _estimator(given: Input, types: Mapping[str, object], categorical: bool) -> Estimator:
    allowed, refused = " ".join(get_args(Estimator)), "MLM MLMV MUML GLS ULS BAYES"
    stated = given.choice("ANALYSIS", "ESTIMATOR", allowed, refused)
    algorithms = [term.first for term in given.terms("ANALYSIS", "ALGORITHM")]
    integrated = any(word.upper().startswith("INT") for word in algorithms)
    likelihood_only = "RANDOM" in types or _has(given, "KNOWNCLASS", "TSCORES", "CONSTRAINT")
    survey = _has(given, "CLUSTER", "STRATIFICATION", "WEIGHT")
    if stated is None:
        if categorical and not (likelihood_only or integrated):
            return "WLSMV"
        robust = survey or integrated or categorical or "RANDOM" in types or "MIXTURE" in types
        return "MLR" if robust else "ML"
    if likelihood_only and not stated.startswith("ML"):
        raise SourceError(
            f"{stated} cannot fit TYPE = RANDOM, TSCORES, KNOWNCLASS or CONSTRAINT. Use ML or MLR.",
            stated,
        )
    if survey and stated == "MLF":
        raise SourceError("MLF cannot allow for clusters, strata or weights. Use MLR.", stated)
    if survey and stated == "ML":
        given.notes.append("MLR replaced ML, whose standard errors ignore the survey design.")
        return "MLR"
    return cast(Estimator, str(stated))


def _integration(given: Input) -> tuple[int, int]:
    """The least number of nodes for each dimension, and in all."""
    method, count = "STANDARD", None
    for item in given.entries("ANALYSIS", "INTEGRATION"):
        if not isinstance(item, Term):
            count = whole_number(item.update(value=item[1:-1].strip()), 1)
        elif item.first[0].isalpha():
            method = choose(item.first, "INTEGRATION", "STANDARD GAUSSHERMITE MONTECARLO")
        else:
            count = whole_number(item.first, 1)
    return (0, count or 500) if method == "MONTECARLO" else (count or 0, 0)


def _replications(given: Input, efa: bool) -> int:
    entries = given.entries("ANALYSIS", "BOOTSTRAP")
    for item in entries[1:]:
        word = item.first if isinstance(item, Term) else item.update(value=item[1:-1].strip())
        choose(word, "BOOTSTRAP", "STANDARD", "RESIDUAL")
    counts = [term.first for term in plain_terms(entries[:1], "BOOTSTRAP")]
    if counts and efa:
        raise unsupported("BOOTSTRAP with TYPE = EFA", counts[0])
    if counts and whole_number(counts[0], 2) > limits.REPLICATIONS:
        raise past_limit("replications", limits.REPLICATIONS, counts[0])
    return int(counts[0]) if counts else 0


def _factor_counts(given: Input, at: object) -> tuple[int, int]:
    words = [word for term in given.terms("ANALYSIS", "TYPE") for word in term[:2] if word]
    counts = [whole_number(word, 1) for word in words if word.isdigit()]
    if len(counts) != 2 or counts[0] > counts[1]:
        raise SourceError("EFA needs the least and most factors, as in TYPE = EFA 1 4.", at)
    return counts[0], counts[1]


def rotation(given: Input) -> str:
    stated = given.value("ANALYSIS", "ROTATION")
    words = re.findall(r"[\w.-]+", (stated or "GEOMIN").lower())
    if words[1:] == ["oblique"] and words[0] != "varimax":
        words = words[:1]
    name = "-".join(words)
    if name not in ("geomin", "geomin-orthogonal", "quartimin", "varimax"):
        advice = "Use GEOMIN, GEOMIN (ORTHOGONAL), QUARTIMIN or VARIMAX."
        raise unsupported(f"ROTATION = {(stated or '').upper().strip()}", stated, advice)
    return name
