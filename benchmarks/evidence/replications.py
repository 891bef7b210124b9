"""The command line of a simulation study. It runs on all cores, and resumes if it is killed."""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import InitVar, dataclass
from pathlib import Path

from ogive.analyses.replication import replicate

sys.path.insert(0, str(Path(__file__).parents[1]))  # for simulate.py


@dataclass
class Condition:
    name: str
    function: InitVar[Callable]
    """No field, because the fields name the job in its checkpoint."""

    def __post_init__(self, function):
        self.sample = function

    def __call__(self, rng):
        with warnings.catch_warnings(action="ignore"):
            return self.sample(self.name, rng)


def study(name, description, sample, conditions):
    """For each condition chosen, the values of `sample(condition, rng)` as arrays by name."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("conditions", nargs="*", help=", ".join(conditions))
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--workers", type=int)
    cache = Path(tempfile.gettempdir()) / f"ogive-{name}"
    parser.add_argument("--cache", type=Path, default=cache, help="delete it after a code change")
    given = parser.parse_args()
    if unknown := set(given.conditions) - set(conditions):
        parser.error(f"unknown condition {unknown.pop()}")
    given.cache.mkdir(parents=True, exist_ok=True)
    for condition in given.conditions or conditions:
        seed = list(conditions).index(condition)
        running = {
            "seed": seed,
            "workers": given.workers,
            "checkpoint": given.cache / f"{seed}.jsonl",
        }
        (runs,) = replicate([Condition(condition, sample)], given.samples, running)
        for reason, count in runs.failures:
            print(f"{condition}: {count} of {given.samples} samples failed: {reason}")
        yield condition, runs.values
