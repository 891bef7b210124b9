"""ogive's own objects to strict JSON values and back.

Only the types named in `SAVED_TYPES` are ever built from a file, and no code is read from one.
An object with a key that starts with `$` is tagged; a JSON array is a tuple.
"""

import dataclasses
import math
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from ogive.analyses.base import Result
from ogive.data.labels import Label

SAVED_TYPES = {
    "analyses.bootstrap": "BootstrapFit",
    "analyses.bootstrap_tests": "BootstrapTest Statistic",
    "analyses.compare": "Comparison Step",
    "analyses.dif_result": "DifResult",
    "analyses.dimensionality_result": "DependentPair Dimensionality FactorSolution",
    "analyses.growth_panel": "Layout",
    "analyses.growth_recipe": "Recipe",
    "analyses.growth_request": "Series",
    "analyses.harmonize_drift": "Drift",
    "analyses.harmonize_growth": "GrowthComparison",
    "analyses.harmonize_items": "StudyRecipe",
    "analyses.harmonize_study": "Studies Study",
    "analyses.invariance": "Invariance",
    "analyses.irt_data": "Coding Grouping Responses Term",
    "analyses.irt_result": "Calibration",
    "analyses.power_result": "Cell Power",
    "analyses.reports": "Subscales",
    "analyses.result": "Fit",
    "analyses.run": "Redefined",
    "analyses.side_by_side": "SideBySide",
    "data.sample": "Sample",
    "estimation.objective": "Bound Integration",
    "inference.facts": "SampleFacts",
    "inference.fingerprint": "Fingerprint",
    "inference.least_squares": "DifferenceBasis",
    "inference.measures": "Assessment",
    "inference.predict_profile": "Observed Profile",
    "model.curve": "Curve Shape Source Term",
    "model.expression": "Call",
    "model.items": "Effect Group Item Scale",
    "model.options": "Options",
    "model.table": "Constraint Model NewParameter Parameter",
    "mplus.reading": "Reading Step",
    "report.table": "Alert Heading Paragraph PValue Table",
}
"""Dataclasses and named tuples by module. Saved files hold these names."""
_DTYPES = {"f": float, "i": np.intp, "u": np.uint64, "b": bool, "U": str, "O": object}
_NULLABLE = ("Int64", "Float64", "boolean")


def encode(value: Any, data: bool = False) -> Any:
    """`data` includes the fields that a result lists as raw data."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$number": repr(value)}
    if value is None or isinstance(value, int | str):
        return value
    if dataclasses.is_dataclass(value) or hasattr(value, "_asdict"):
        return _encode_object(value, data)
    if isinstance(value, tuple | range):
        return [encode(each, data) for each in value]
    if isinstance(value, list):
        return {"$list": encode(tuple(value), data)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encode(each, data) for key, each in value.items()}
        return {"$pairs": encode(tuple(value.items()), data)}
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    return _encode_pandas(value)


def decode(value: Any) -> Any:
    """Raises KeyError, TypeError or ValueError for what `encode` cannot have written."""
    if isinstance(value, list):
        return tuple(map(decode, value))
    if not isinstance(value, dict):
        return value
    tag = next((key for key in value if key.startswith("$")), None)
    if tag == "$array":
        values = value["values"] if value[tag] != "O" else _objects(decode(value["values"]))
        return np.array(values, _DTYPES[value[tag]]).reshape(value["shape"])
    parts = {key: decode(each) for key, each in value.items()}
    if tag is None:
        return parts
    content = parts.pop(tag)
    if tag == "$type":
        return _build(content, parts)
    if tag == "$pandas":
        return _decode_pandas(content, parts)
    return {"$number": float, "$list": list, "$pairs": dict}[tag](content)


def plain(value: Any) -> Any:
    """For other programs to read: untagged, with null for whatever is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _encode_object(value: Any, data: bool) -> dict[str, Any]:
    tag = f"{type(value).__module__.removeprefix('ogive.')}.{type(value).__name__}"
    if not _registered(tag):
        raise TypeError(f"{tag} is not in SAVED_TYPES.")
    if isinstance(value, tuple):
        parts = value._asdict()  # type: ignore[attr-defined]
    else:
        fields = (each.name for each in dataclasses.fields(value) if each.init)
        parts = {name: getattr(value, name) for name in fields}
    if isinstance(value, Result):
        left_out = {*value.UNSAVED, *(() if data else value.RAW)}
        parts = {name: part for name, part in parts.items() if name not in left_out}
        parts |= {name: getattr(value, name) for name in value.KEPT}
    return {"$type": tag} | {name: encode(part, data) for name, part in parts.items()}


def _registered(tag: str) -> bool:
    module, _, name = tag.rpartition(".")
    return name in SAVED_TYPES.get(module, "").split()


def _build(tag: str, parts: dict[str, Any]) -> Any:
    if not _registered(tag):
        raise ValueError(f"it holds an unknown kind of object, {tag!r}")
    module, _, name = tag.rpartition(".")
    kind = getattr(import_module(f"ogive.{module}"), name)
    if not issubclass(kind, Result):
        return kind(**parts)
    kept = {name: parts.pop(name) for name in kind.KEPT}
    result = kind(**(dict.fromkeys(kind.RAW) | parts))
    vars(result).update(kept)
    result.verify()
    return result


def _encode_array(array: np.ndarray) -> dict[str, Any]:
    kind = array.dtype.kind
    if kind not in _DTYPES:
        return _encode_array(array.astype(str))
    values = array.ravel().tolist()
    if kind == "O":
        values = [_encode_label(each) for each in values]
    elif kind == "f" and not np.isfinite(array).all():
        values = [each if math.isfinite(each) else repr(each) for each in values]
    return {"$array": kind, "shape": list(array.shape), "values": values}


def _encode_label(value: Any) -> Any:
    """A cell of the caller's. One of a type that JSON lacks, such as a date, becomes its text."""
    try:
        return encode(value)
    except TypeError:
        return None if repr(value) in ("<NA>", "NaT") else str(value)


def _objects(values: tuple[Any, ...]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _encode_pandas(value: Any) -> dict[str, Any]:
    pd = sys.modules.get("pandas")
    if pd and isinstance(value, pd.DataFrame):
        columns = tuple(column.to_numpy() for _, column in value.items())
        kind, parts = "frame", {"index": value.index, "labels": value.columns, "columns": columns}
        parts["nullable"] = {k: str(t) for k, t in enumerate(value.dtypes) if str(t) in _NULLABLE}
        parts["categorical"] = {
            k: _categorical_parts(column.array)
            for k, (_, column) in enumerate(value.items())
            if isinstance(column.dtype, pd.CategoricalDtype)
        }
    elif pd and isinstance(value, pd.Series):
        kind, parts = (
            "series",
            {"index": value.index, "name": value.name, "values": value.to_numpy()},
        )
    elif pd and isinstance(value, pd.Index):
        levels = tuple(value.get_level_values(k).to_numpy() for k in range(value.nlevels))
        kind, parts = "index", {"names": tuple(value.names), "levels": levels}
    else:
        raise TypeError(f"A {type(value).__name__} cannot be saved.")
    return {"$pandas": kind} | encode(parts)


def _categorical_parts(column: Any) -> dict[str, Any]:
    """What a column's cells do not say: the categories' order, and value labels' numbers."""
    return {
        "codes": column.codes,
        "categories": column.categories.to_numpy(),
        "numbers": tuple(getattr(each, "number", None) for each in column.categories),
        "ordered": bool(column.ordered),
    }


def _categorical(parts: dict[str, Any]) -> Any:
    import pandas as pd

    categories = parts["categories"]
    if any(number is not None for number in parts["numbers"]):
        pairs = zip(categories, parts["numbers"], strict=True)
        categories = pd.Index([c if n is None else Label(c, n) for c, n in pairs], dtype=object)
    return pd.Categorical.from_codes(parts["codes"], categories, parts["ordered"])


def _decode_pandas(kind: str, parts: dict[str, Any]) -> Any:
    import pandas as pd

    if kind == "frame":
        columns = dict(enumerate(parts["columns"]))
        # Version 0.1.0 saved only the cells.
        columns |= {k: _categorical(each) for k, each in parts.get("categorical", {}).items()}
        frame = pd.DataFrame(columns, index=parts["index"])
        return frame.astype(parts["nullable"]).set_axis(parts["labels"], axis=1)
    if kind == "series":
        return pd.Series(parts["values"], parts["index"], name=parts["name"])
    if len(parts["levels"]) > 1:
        return pd.MultiIndex.from_arrays(parts["levels"], names=parts["names"])
    return pd.Index(parts["levels"][0], name=parts["names"][0])
