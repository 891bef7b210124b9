"""The bundled examples. All their data are simulated."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ogive.errors import InputError, listing, suggestion
from ogive.report.writing import PathLike, write_file

if TYPE_CHECKING:
    import pandas as pd

_FOLDER = Path(__file__).parent.parent / "examples"
_MISSING = "-999"
_COLUMNS = {
    "binary.dat": "y1,y2,y3,y4,y5,x,d",
    "ordinal.dat": "y1,y2,y3,y4,y5",
    "couples.dat": "y1,y2,y3,y4,y5,z1,z2,z3,z4,z5",
}
_EXAMPLES = {
    "binary_logit": ("binary.dat", "Linear growth of a binary outcome, logit link"),
    "binary_intercept": ("binary.dat", "The same outcome with a random intercept only"),
    "binary_probit": ("binary.dat", "Linear growth of a binary outcome, probit link"),
    "conditional": ("binary.dat", "Binary growth with a predictor and a distal outcome"),
    "ordinal_probit": ("ordinal.dat", "Linear growth of an ordinal outcome, probit link"),
    "ordinal_intercept": ("ordinal.dat", "The same outcome with a random intercept only"),
    "parallel": ("couples.dat", "Parallel ordinal growth of wives and husbands"),
    "cross_study": ("cross_study.csv", "13 binary items in two studies, ages 2 to 17, with DIF"),
}


def names() -> dict[str, str]:
    """Each example's name, with what it shows."""
    return {name: description for name, (_, description) in _EXAMPLES.items()}


def inputs() -> dict[str, Path]:
    """The Mplus input of each example that has one."""
    return {
        name: _FOLDER / f"{name}.inp" for name, (data, _) in _EXAMPLES.items() if data in _COLUMNS
    }


def example(name: str) -> pd.DataFrame:
    """The simulated data of a bundled example, such as "ordinal_probit"."""
    from io import StringIO

    import pandas as pd

    return pd.read_csv(StringIO(_csv(_data_file(name))))


def copy_example(name: str, folder: PathLike = ".") -> list[Path]:
    """Write an example's Mplus input, if it has one, its data, and the data as CSV."""
    data = _data_file(name)
    files = [f"{name}.inp", data] if name in inputs() else []
    texts = {file: (_FOLDER / file).read_text() for file in files}
    texts[f"{Path(data).stem}.csv"] = _csv(data)
    targets = {Path(folder).expanduser() / file: text.encode() for file, text in texts.items()}
    for path, content in targets.items():
        if path.is_file() and path.read_bytes() != content:
            raise InputError(f"{path} exists and differs from the example. Choose another folder.")
    return [write_file(path, content) for path, content in targets.items()]


def _data_file(name: str) -> str:
    if not isinstance(name, str) or name not in _EXAMPLES:
        raise InputError(
            f"There is no example {name!r}.{suggestion(name, _EXAMPLES)} The examples are "
            f"{listing(_EXAMPLES, len(_EXAMPLES))}."
        )
    return _EXAMPLES[name][0]


def _csv(file: str) -> str:
    text = (_FOLDER / file).read_text()
    if file not in _COLUMNS:
        return text
    return f"{_COLUMNS[file]}\n{text.replace(_MISSING, '').replace(' ', ',')}"
