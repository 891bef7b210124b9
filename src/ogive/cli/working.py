"""Around the analysis itself: progress on a terminal, and messages in the command's own words."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ogive.errors import EstimationError, InputError, OgiveWarning

Progress = Callable[[str, int, int], None]

_KEYWORD = re.compile(
    r"\b(id|times?|items|group|equal|link|shape|knots|center|random|covariates|estimator|anchors"
    r"|reverse|residual_\w+|time_varying)(?:=\[?'([\w-]+)'\]?|=(?=[\s,.)])|(?<=_varying)(?=\.))"
)
_ORDER = re.compile(r"Give the order with pandas.*")
_COLLAPSE = re.compile(r"(collapse=)?\{0: 0, 1: 1, 2: 1\}")


@contextmanager
def working(stage: str) -> Iterator[Progress]:
    """The analyses warn of whatever their summary, printed next, says at its top."""
    with warnings.catch_warnings(), _progress(stage) as progress:
        warnings.simplefilter("ignore", OgiveWarning)
        try:
            yield progress
        except InputError as error:
            raise InputError(in_options(str(error))) from None
        except EstimationError as error:
            raise EstimationError(in_options(str(error)), error.parameters) from None


def in_options(message: str) -> str:
    """Advice about Python keywords, as advice about options."""
    message = _ORDER.sub("Give the order as in --collapse never=0,often=1.", message)
    return _KEYWORD.sub(_as_option, _COLLAPSE.sub("--collapse 0=0,1=1,2=1", message))


def _as_option(match: re.Match[str]) -> str:
    return f"--{match[1].replace('_', '-')} {match[2] or ''}".rstrip()


@contextmanager
def _progress(stage: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(stage, total=None)

        def update(stage: str, done: int, total: int) -> None:
            nonlocal task
            if done >= total:  # More work may follow, so the bar goes back to pulsing.
                bar.remove_task(task)
                task = bar.add_task(stage, total=None)
            else:
                bar.update(task, description=stage, completed=done, total=total)

        yield update
