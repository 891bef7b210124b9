"""What users do with a loaded result. The numbers that each use gave at release are on record."""

import gzip
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ogive

Uses = dict[str, Callable[[], Any]]

TABLES = {
    "Fit": "parameters measures",
    "BootstrapFit": "parameters measures draws",
    "Calibration": "items groups effects item_fit reliability parameters measures",
    "DifResult": "table effects scale_effects",
    "Study": "comparison",
    "Dimensionality": "eigenvalues fit dependent_pairs",
    "Invariance": "statistic df p",
    "Studies": "",
    "Subscales": "",
}
"""Any other kind has `table`."""


def unpacked(folder: Path, name: str, scratch: Path) -> Path:
    """The file as its release wrote it."""
    path = scratch / f"{name}.json"
    path.write_bytes(gzip.decompress((folder / f"{name}.json.gz").read_bytes()))
    return path


def tables(result: Any) -> Uses:
    """What follows from the saved numbers alone."""
    names = TABLES.get(type(result).__name__, "table").split()
    found: Uses = {name: lambda name=name: getattr(result, name) for name in names}
    if isinstance(result, ogive.Fit):
        found["standardized"] = lambda: result.standardized("std")
    return found


def computations(name: str, result: Any, folder: Path) -> Uses:
    """What integrates or searches again, on the people in the folder's two CSV files."""
    wide, long = (pd.read_csv(folder / f"{each}.csv") for each in ("wide", "long"))
    rows = long.head(12) if name.startswith(("long", "calibration", "dif", "stud")) else wide.head()
    found: Uses = {}
    if isinstance(result, ogive.Fit):
        if result.model.curves:
            found["predict"] = result.predict
        if name != "mplus_define":  # It refuses new data.
            found["scores"] = lambda: result.scores(rows, group="arm")
    elif hasattr(result, "score"):
        found["scores"] = lambda: result.score(rows)
    elif hasattr(calibration := getattr(result, "calibration", result), "trace_lines"):
        found["scores"] = lambda: calibration.scores(rows, method="eap")
        found["information"] = lambda: calibration.test_information(np.array([-1.0, 0.0, 1.0]))
    if name.endswith("with_data"):
        own = result.score if hasattr(result, "score") else result.scores
        found["own_scores"] = lambda: own().tail()
    return found


def as_record(value: Any) -> dict[str, Any]:
    """Plain lists by column."""
    if not isinstance(value, pd.DataFrame):
        value = pd.DataFrame([value])
    table = value.reset_index(names=[f"index {k}" for k in range(value.index.nlevels)])
    return {
        str(name): json.loads(column.to_json(orient="values", double_precision=12))
        for name, column in table.items()
    }


def numbers_in(text: str) -> list[str]:
    """A summary's wording may change, but not its numbers."""
    return sorted(set(re.findall(r"\d*\.\d+", text)))
