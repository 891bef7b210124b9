"""Data files as researchers have them, read into a DataFrame."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from ogive.data.dat import read_free
from ogive.data.formats import FORMATS
from ogive.data.grid import read_delimited, tabulate
from ogive.data.labels import Label
from ogive.errors import InputError, OgiveWarning, listing, suggestion

ValueLabels = Mapping[str, Mapping[Any, str]]


def read(
    path: str | os.PathLike[str],
    *,
    names: Sequence[str] | None = None,
    missing: float | str | Iterable[float | str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, SPSS, Stata, SAS, Parquet or Mplus data file.

    `names` are the columns of an Mplus data file, which has no header. `missing` lists codes,
    such as -999, that mean missing in every column. `sheet` names an Excel worksheet. `decimal`
    is "." or ",", for a file whose numbers leave that open. Text is UTF-8 unless `encoding`
    says otherwise.

    A column whose values all have labels becomes an ordered categorical, and `astype(float)`
    gives its numbers back.
    """
    path = Path(path).expanduser()
    kind = "Mplus" if names is not None else FORMATS.get(path.suffix.lower(), "text")
    _check_request(path, kind, sheet, decimal)
    labels: ValueLabels = {}
    with _explained(path, kind):
        if names is not None:
            frame = _read_mplus(path, names, encoding)
        elif kind == "text":
            frame = read_delimited(_text(path, encoding), decimal)
        elif kind == "Excel":
            frame = _read_excel(path, sheet, decimal)
        elif kind == "Parquet":
            frame = pd.read_parquet(path)
        else:
            frame, labels = _read_labelled(path, encoding)
    codes = (
        [missing] if isinstance(missing, str) or not isinstance(missing, Iterable) else [*missing]
    )
    if codes:
        frame = frame.apply(_without, codes=codes)
    for name, named in labels.items():
        frame[name] = _labelled(frame[name], {k: v for k, v in named.items() if k not in codes})
    return frame


def _check_request(path: Path, kind: str, sheet: str | None, decimal: str | None) -> None:
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Name the data file in it.")
    if not os.path.exists(path):
        hint = suggestion(path.name, (each.name for each in path.parent.glob("*.*")))
        raise InputError(f"There is no file {path}.{hint or ' Check the name and the folder.'}")
    if sheet is not None and kind != "Excel":
        raise InputError(f"{path} is not an Excel file, so it has no sheets. Leave out the sheet.")
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    if decimal and kind not in ("text", "Excel"):
        raise InputError(f"A decimal mark does not apply to {kind} files. Leave it out.")


@contextmanager
def _explained(path: Path, kind: str) -> Iterator[None]:
    """Name the file in every failure. The libraries raise many types for a damaged file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"Cannot read {path}: it is not text in the expected encoding. Save it as CSV UTF-8, "
            "or name its encoding (encoding=, or --encoding), such as cp1252 or utf-16."
        ) from None
    except Exception as error:
        if isinstance(error, PermissionError):
            advice = "Close it in other programs, and check that you may read it."
        else:
            advice = "Check that it is whole and has the right extension, or export it again."
        if kind == "Stata":
            advice += " If it is an Mplus data file, give its column names (names=, or --names)."
        raise InputError(f"Cannot read {path} as {kind}: {error}. {advice}") from None


def _warn(path: Path, note: str) -> None:
    warnings.warn(f"{path}: {note}", OgiveWarning, stacklevel=4)


def _text(path: Path, encoding: str | None) -> str:
    text = path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    if "\0" in text:
        raise UnicodeError
    return text


def _read_mplus(path: Path, names: Sequence[str], encoding: str | None) -> pd.DataFrame:
    names = names.replace(",", " ").split() if isinstance(names, str) else list(names)
    if not names or len(set(names)) < len(names):
        raise InputError("names must give each column a name of its own.")
    records = read_free(_text(path, encoding), names)
    for note in records.notes:
        _warn(path, note)
    return pd.DataFrame(records.values, columns=names)


def _read_excel(path: Path, sheet: str | None, decimal: str | None) -> pd.DataFrame:
    with pd.ExcelFile(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"it has no sheet {sheet!r}. Choose from {listing(book.sheet_names)}.")
        openings = pd.read_excel(book, None, header=None, nrows=50)
        filled = [name for name, opening in openings.items() if opening.shape[1] > 1]
        chosen = sheet or (filled or book.sheet_names)[0]
        cells = pd.read_excel(book, chosen, header=None, dtype=object, na_filter=False)
    if sheet is None and len(filled) > 1:
        advice = "Name another with sheet=, or --sheet."
        _warn(path, f"Of the sheets {listing(filled)}, {chosen!r} was read. {advice}")
    # An empty cell arrives as empty text, so only an error value is NaN.
    if len(rows := cells.index[cells.isna().any(axis=1)] + 1):
        _warn(path, f"Error values such as #DIV/0! were read as missing, in row {listing(rows)}.")
    return tabulate(list(enumerate(cells.to_numpy().tolist(), 1)), decimal)


def _read_labelled(path: Path, encoding: str | None) -> tuple[pd.DataFrame, ValueLabels]:
    """SPSS, Stata and SAS. The library makes user-missing and extended missing values NaN."""
    import pyreadstat

    suffix = path.suffix.lower()[1:]
    reader = getattr(pyreadstat, "read_" + {"zsav": "sav", "xpt": "xport"}.get(suffix, suffix))
    frame, meta = reader(str(path), **({"encoding": encoding} if encoding else {}))
    labels = dict(meta.variable_value_labels)
    if suffix in ("sav", "zsav"):
        declared = reader(str(path), metadataonly=True, user_missing=True, encoding=encoding)[1]
        for name, spans in declared.missing_ranges.items():
            labels[name] = {
                value: text
                for value, text in labels.get(name, {}).items()
                if not any(span["lo"] <= value <= span["hi"] for span in spans)
            }
    catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    if suffix == "sas7bdat" and (catalog := next(filter(Path.exists, catalogs), None)):
        formats = pyreadstat.read_sas7bcat(str(catalog), encoding=encoding)[1].value_labels
        labels = {name: formats.get(used, {}) for name, used in meta.variable_to_label.items()}
    for name in frame.columns:
        # Stata's whole numbers come as objects when some are missing; empty text is missing.
        if frame[name].dtype.kind == "O":
            frame[name] = frame[name].mask(frame[name] == "").infer_objects()
        elif (
            frame[name].dtype == float and (frame[name] % 1 + (frame[name].abs() > 1e15) == 0).all()
        ):
            frame[name] = frame[name].astype(int)  # These formats store identifiers as floats.
    return frame, labels


def _without(column: pd.Series, codes: list[float | str]) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories([c for c in column.cat.categories if c in codes])
    return column.mask(column.isin(codes)).infer_objects()


def _labelled(column: pd.Series, named: Mapping[Any, str]) -> pd.Series | pd.Categorical:
    """An ordered categorical if every value has a label; a partly labelled column is a number."""
    values = sorted(value for value in named if isinstance(value, int | float) and value == value)
    if column.dtype.kind not in "iuf" or not values or not column.dropna().isin(values).all():
        return column
    texts = [named[value].strip() or f"{value:g}" for value in values]
    uses = Counter(texts)
    labels = [
        Label(text if uses[text] == 1 else f"{text} ({value:g})", value)
        for text, value in zip(texts, values, strict=True)
    ]
    codes = pd.Index(values, dtype=float).get_indexer(column.astype(float))
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object), ordered=True)
