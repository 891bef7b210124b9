"""What each person's answers say about their latent variables."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from ogive.data.sample import Sample
from ogive.estimation.adaptive_part import AdaptivePart, Chunk
from ogive.estimation.conditional import Conditional
from ogive.estimation.likelihood import Likelihood
from ogive.estimation.part import Setting
from ogive.estimation.rows import Rows
from ogive.estimation.structure import Structure
from ogive.model.options import Options
from ogive.model.table import Model
from ogive.numerics.adaptive import posterior_moments
from ogive.numerics.arrays import FloatArray, IntArray
from ogive.numerics.integral import Terms
from ogive.numerics.laplace import laplace, log_posterior
from ogive.numerics.threads import map_chunks, serial_blas, slices

ERROR_PER_PERSON = 2e-5
SWEEPS = 30
"""Metropolis steps between draws."""


class _Latent(NamedTuple):
    """The latent variables as `mean + loadings @ z + rest`, where only z reaches the answers."""

    mean: FloatArray
    loadings: FloatArray
    rest: FloatArray
    """The covariance of the rest."""


def posterior(
    model: Model, sample: Sample, theta: FloatArray, method: Literal["eap", "map"] = "eap"
) -> tuple[FloatArray, FloatArray]:
    """Means and covariances of `model.latent`; for "map", modes and inverse curvatures."""
    likelihood = Likelihood(model, sample, Options())
    count, size = sum(map(len, likelihood.groups)), len(model.latent)
    means, covariances = np.empty((count, size)), np.empty((count, size, size))

    def score(job: tuple[Setting, Rows, AdaptivePart | None, Chunk | None]) -> None:
        setting, rows, part, chunk = job
        conditional = setting.conditional(theta, rows.given())
        latent = _latent(conditional, chunk)
        centre, spread = latent.mean, latent.rest
        if part and chunk:
            terms = conditional.terms(chunk.picks)
            if method == "map":
                fitted = laplace(setting.link, terms, setting.structure.nested, 1e-10)
                frame = _joint_frame(fitted, setting.structure)
                moments = frame @ frame.mT
            else:
                choice, nodes = part.rule_at(theta)
                placement, own = part.placement(terms, choice), part.own_nodes(chunk, choice, nodes)
                moments = posterior_moments(setting.link, terms, placement, own)
            first = moments[:, 1:, :1]
            centre = centre + (latent.loadings @ first)[..., 0]
            within = moments[:, 1:, 1:] - first * first.mT
            spread = spread + latent.loadings @ within @ latent.loadings.mT
        means[rows.ids], covariances[rows.ids] = centre, spread

    with np.errstate(all="ignore"), serial_blas():
        list(map_chunks(score, list(_jobs(likelihood, theta if method == "eap" else None))))
    return means[likelihood.row_of_person], covariances[likelihood.row_of_person]


def posterior_draws(
    model: Model, sample: Sample, theta: FloatArray, draws: int, rng: np.random.Generator
) -> FloatArray:
    """Draws by people by `model.latent`. People with the same answers get draws of their own."""
    likelihood = Likelihood(model, sample, Options())
    people, order = likelihood.row_of_person, np.arange(len(sample))
    ends = np.cumsum([len(rows) for rows in likelihood.groups])
    likelihood.groups = [
        replace(rows.take(people[own] - rows.ids[0]), ids=order[own])
        for rows, end in zip(likelihood.groups, ends, strict=True)
        for own in [(people >= rows.ids[0]) & (people < end)]
    ]
    result = np.empty((draws, len(sample), len(model.latent)))
    with np.errstate(all="ignore"), serial_blas():
        for setting, rows, _, chunk in _jobs(likelihood, None):
            conditional = setting.conditional(theta, rows.given())
            latent = _latent(conditional, chunk)
            sizes, axes = np.linalg.eigh(latent.rest)
            noise = rng.standard_normal((draws, len(rows), len(model.latent), 1))
            values = axes * np.sqrt(np.maximum(sizes, 0))[:, None, :] @ noise
            if chunk:
                terms = conditional.terms(chunk.picks)
                values += latent.loadings @ _metropolis(setting, terms, draws, rng)
            result[:, rows.ids] = latent.mean + values[..., 0]
    return result


def _jobs(
    likelihood: Likelihood, refine_at: FloatArray | None
) -> Iterator[tuple[Setting, Rows, AdaptivePart | None, Chunk | None]]:
    for rows in likelihood.groups:
        setting = likelihood.setting(rows)
        if not (setting.structure.shared or setting.structure.nested):
            yield from ((setting, rows.take(part), None, None) for part in slices(len(rows), 5000))
            continue
        part = AdaptivePart(setting, replace(rows, weights=np.ones(len(rows))))
        if refine_at is not None:
            part.refine(refine_at, ERROR_PER_PERSON * len(rows), True)
        yield from ((setting, chunk.rows, part, chunk) for chunk in part.chunks)


def _latent(conditional: Conditional, chunk: Chunk | None) -> _Latent:
    moments, structure = conditional.moments, conditional.structure
    model, values = conditional.system.model, conditional.given.values[:, :, None]
    coefficients = conditional.widened(moments.coefficients(model.latent))
    covariance = moments.covariance(model.latent)
    with_shared = moments.residual_with(structure.shared, model.latent)
    if model.continuous:
        with_outcomes = moments.covariance(model.latent, model.continuous)
        gain = with_outcomes @ conditional.precision
        coefficients = coefficients + gain @ conditional.surprise
        covariance = covariance - gain @ with_outcomes.mT
        with_shared = (
            with_shared - moments.residual_with(structure.shared, model.continuous) @ gain.mT
        )
    loadings = conditional.by_person(conditional.reader @ with_shared)
    loadings = np.broadcast_to(loadings, (len(values), *loadings.shape[1:]))
    if chunk and structure.nested:
        own = np.zeros((1, len(structure.blocks), len(model.latent)))
        if structure.specific:
            each = moments.residual_with(structure.specific, model.latent)
            each = each / conditional.specific_deviations[..., None]
            own = np.repeat(own, len(each), 0)
            own[:, len(structure.pairs) :][:, : len(structure.specific)] = each
        own = np.broadcast_to(own, (len(values), *own.shape[1:]))
        loadings = np.concatenate(
            [loadings, np.take_along_axis(own, _blocks(structure, chunk), 1)], 1
        )
    mean = (conditional.by_person(coefficients) @ values)[..., 0]
    return _Latent(mean, loadings.mT, conditional.by_person(covariance) - loadings.mT @ loadings)


def _blocks(structure: Structure, chunk: Chunk) -> IntArray:
    """Which of the structure's blocks each of a person's packed blocks is."""
    block_of = np.zeros(structure.blocks.max() + 1, np.intp)
    block, _ = np.nonzero(structure.blocks >= 0)
    block_of[structure.blocks[structure.blocks >= 0]] = block
    return block_of[chunk.picks.items[:, :, :1]]


def _joint_frame(placement: FloatArray, structure: Structure) -> FloatArray:
    """One matrix from (1, x) to (1, shared variables, each block's own)."""
    if not structure.nested:
        return placement[:, 0]
    rows, blocks, size, _ = placement.shape
    frame = np.zeros((rows, size - 1 + blocks, size - 1 + blocks))
    frame[:, : size - 1, : size - 1] = placement[:, 0, :-1, :-1]
    frame[:, size - 1 :, : size - 1] = placement[:, :, -1, :-1]
    own = np.arange(size - 1, size - 1 + blocks)
    frame[:, own, own] = placement[:, :, -1, -1]
    return frame


def _metropolis(
    setting: Setting, terms: Terms[FloatArray], draws: int, rng: np.random.Generator
) -> FloatArray:
    """An independence sampler whose proposals are Student's t around each person's mode."""
    nested, shared, freedom = setting.structure.nested, 1 + setting.structure.dimensions, 10
    frame = _joint_frame(laplace(setting.link, terms, nested), setting.structure)
    rows, size, blocks = len(frame), frame.shape[1] - 1, terms.tops.shape[1]
    current, height = np.zeros((rows, size)), np.full(rows, -np.inf)
    kept = np.empty((draws, rows, size, 1))
    for step in range(draws * SWEEPS):
        stretch = np.sqrt(freedom / rng.chisquare(freedom, (rows, 1)))
        standard = rng.standard_normal((rows, size)) * stretch
        joint = frame[..., 0] + (frame[..., 1:] @ standard[..., None])[..., 0]
        point = np.repeat(joint[:, None, :shared], blocks, 1)
        if nested:
            point = np.concatenate([point, joint[:, shared:, None]], 2)
        proposal = -(freedom + size) / 2 * np.log1p((standard**2).sum(1) / freedom)
        ratio = log_posterior(setting.link, terms, point, nested) - proposal
        accept = np.log(rng.random(rows)) < ratio - height
        current[accept], height[accept] = joint[accept, 1:], ratio[accept]
        kept[step // SWEEPS, :, :, 0] = current
    return kept
