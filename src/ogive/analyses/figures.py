"""Which figures a result has, and how to draw and save them."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ogive.analyses import figures_growth as growth
from ogive.analyses import figures_items as items
from ogive.analyses import figures_power as power
from ogive.analyses.base import Result
from ogive.analyses.dif_result import DifResult
from ogive.analyses.dimensionality_result import Dimensionality
from ogive.analyses.harmonize_growth import TITLES, GrowthComparison
from ogive.analyses.harmonize_study import Studies, Study
from ogive.analyses.irt_result import Calibration
from ogive.analyses.power_result import Power
from ogive.analyses.reports import Subscales
from ogive.analyses.result import Fit
from ogive.analyses.side_by_side import SideBySide
from ogive.errors import InputError, listing, suggestion
from ogive.report.parts import Picture, image_bytes
from ogive.report.writing import PathLike, for_part, write_file

Drawings = dict[str, Callable[..., Figure]]

CAPTIONS = {
    "proportions": "Share of people in each category over time. Lines are what the model expects "
    "in the population, with 95% intervals; markers are observed, and smaller where fewer "
    "answered.",
    "trajectories": "Mean trajectories. Lines are what the model expects in the population, with "
    "95% intervals, adjusted for any other covariates. Markers are observed and unadjusted, and "
    "smaller where fewer answered.",
    "latent-response": "The distribution of the latent response, cut by its thresholds. Each area "
    "is the expected share of a category.",
    "path": "The model with its unstandardised estimates. Grey arrows are fixed.",
    "scores": "Scores that ignore DIF and scores that allow for it.",
    "trace-lines": "Trace lines: the answers to expect at each level of the trait. An item with "
    "DIF has a line for each group.",
    "information": "Test information: where on the trait the scale measures most precisely.",
    "scree": "Eigenvalues of the items' correlations, beside those of shuffled answers.",
    "power": "Power against sample size. Bars are 95% Monte Carlo intervals.",
    "coverage": "Coverage of intervals against sample size. Bars are 95% Monte Carlo intervals.",
    "bias": "Bias against sample size. Bars are 95% Monte Carlo intervals.",
}
IMAGE_FORMATS = (".png", ".svg", ".pdf", ".eps", ".tif", ".tiff", ".jpg", ".jpeg")


def plot(result: Result, kind: str | None = None, **options: Any) -> Figure:
    draw = _drawing(result, kind)
    allowed = inspect.signature(draw).parameters
    for option in options.keys() - allowed.keys():
        raise InputError(
            f"This figure has no option {option!r}. It takes {listing(allowed) or 'none'}."
        )
    return draw(**options)


def _drawing(result: Result, kind: str | None) -> Callable[..., Figure]:
    available = drawings(result)
    if not available:
        raise InputError(f"This {type(result).__name__} has no figure. Use its summary().")
    name = next(iter(available)) if kind is None else _spelled(kind)
    if name not in available:
        raise InputError(
            f"This result has no figure {kind!r}.{suggestion(name, available)} It has "
            f"{listing(available)}."
        )
    return available[name]


def pictures(result: Result) -> list[Picture]:
    """Every figure that applies, with its caption."""
    return [
        Picture(draw(), " ".join([*kind.split(":")[1:], CAPTIONS.get(kind.split(":")[0], "")]))
        for kind, draw in drawings(result).items()
    ]


def write_figures(
    result: Result, folder: PathLike, stem: str, inputs: Sequence[PathLike]
) -> list[Path]:
    """Every figure that applies, as `stem-kind.png`."""
    return [
        write_file(Path(folder, f"{stem}-{kind}.png"), image_bytes(draw(), "png"), inputs)
        for kind, draw in drawings(result).items()
    ]


def check_request(kind: str | None, path: Path) -> None:
    """Refuse a figure that no result has, or a file that is no image."""
    if kind is not None and _spelled(kind).split(":")[0] not in CAPTIONS:
        hint = suggestion(kind, CAPTIONS)
        raise InputError(f"There is no figure {kind!r}.{hint} Choose from {listing(CAPTIONS)}.")
    if path.suffix.lower() not in IMAGE_FORMATS:
        raise InputError(f"End the name of the figure {path} in one of {listing(IMAGE_FORMATS)}.")


def save_figures(
    results: Sequence[Result], kind: str | None, path: Path, **options: Any
) -> Iterator[Path]:
    """The figure from the first of the results that has it, with the options that it takes.

    Unless `kind` names a subscale, each subscale's figure gets a file of its own.
    """
    available: Drawings = {}
    for each in results:
        available |= {name: draw for name, draw in drawings(each).items() if name not in available}
    wanted = next(iter(available), "").partition(":")[0] if kind is None else _spelled(kind)
    chosen = [name for name in available if wanted in (name, name.partition(":")[0])]
    if not chosen:
        has = listing(available) or "none"
        raise InputError(f"{path} was not written: there is no such figure here. There are {has}.")
    for name in chosen:
        taken = inspect.signature(draw := available[name]).parameters
        figure = draw(**{key: value for key, value in options.items() if key in taken})
        target = for_part(path, name.partition(":")[2]) if len(chosen) > 1 else path
        yield write_file(target, image_bytes(figure, path.suffix.lower()[1:]))


def drawings(result: Any) -> Drawings:
    """A function for each figure that applies, the most telling first."""
    if isinstance(result, Fit):
        return growth.of_fit(result)
    if isinstance(result, Dimensionality):
        return {} if result.roots is None else {"scree": partial(items.scree, result)}
    if isinstance(result, Calibration):
        return {
            "trace-lines": partial(items.trace_lines, result),
            "information": partial(items.information, result),
        }
    if isinstance(result, DifResult):
        return drawings(result.calibration)
    if isinstance(result, Study):
        scores: Drawings = {"scores": partial(items.scores, result)}
        return scores | drawings(result.calibration) | drawings(result.dimensionality)
    if isinstance(result, Studies | Subscales):
        parts = result.studies if isinstance(result, Studies) else result.results
        return {
            f"{kind}:{name}": draw
            for name, part in parts.items()
            for kind, draw in drawings(part).items()
        }
    if isinstance(result, GrowthComparison):
        return growth.of_several({TITLES[name]: fit for name, fit in result.fits.items()})
    if isinstance(result, SideBySide):
        return growth.of_several(result.fits)
    if isinstance(result, Power):
        return {kind: partial(power.by_sample_size, result, kind) for kind in power.KINDS}
    return {}


def _spelled(kind: str) -> str:
    name, colon, subscale = str(kind).partition(":")
    return name.lower().replace("_", "-").replace(" ", "-") + colon + subscale
