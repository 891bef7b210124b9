"""Running Mplus input: from a file, or as text on a DataFrame."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, get_args

from ogive.analyses.arguments import choice, listed
from ogive.analyses.result import Fit, estimate
from ogive.analyses.run_files import RequestedFiles
from ogive.data.formats import FORMATS
from ogive.errors import InputError, listing
from ogive.model.options import Estimator
from ogive.model.table import Link
from ogive.mplus.commands import Input, choose, read_input
from ogive.mplus.datafile import data_path, find_file, read_text, read_variables
from ogive.mplus.output import read_output
from ogive.mplus.settings import rotation
from ogive.mplus.source import Source, SourceError, with_commands
from ogive.mplus.translate import Analysis, translate
from ogive.report.documents import report_format
from ogive.report.table import Heading
from ogive.report.writing import PathLike, check_distinct, check_target


@dataclass(frozen=True)
class Redefined:
    """In a fit saved by version 0.1.0, which did not keep DEFINE: the variables that it changed."""

    names: tuple[str, ...]

    def sample(self, fit: Fit, data: Any) -> NoReturn:
        raise InputError(
            f"DEFINE changed {listing(self.names)}, and this saved fit does not say how. Run the "
            "input again to score new data."
        )


def run(
    path: PathLike,
    data: Any = None,
    out: PathLike | None = None,
    *,
    allow_improper: bool = False,
    json: PathLike | None = None,
    report: PathLike | None = None,
) -> Any:
    """Run an Mplus input file. Returns a `Fit`, or for TYPE = EFA a `Dimensionality`.

    `data` replaces the input's FILE: an Mplus data file, or an SPSS, SAS, Excel or Parquet file
    or a DataFrame, whose columns are matched by name. Files that the input asks for go to `out`,
    by default the input's folder. `json` and `report` name files for the result. `allow_improper`
    lifts the bounds on variances and covariances, as Mplus does.
    """
    if not isinstance(path, str | os.PathLike) or "\n" in str(path):
        raise InputError(
            "run takes the path of an Mplus input. For text, use ogive.fit(text, data)."
        )
    file = Path(path).expanduser()
    folder = file.parent if out is None else Path(out).expanduser()
    source = Source(read_text(file), str(file))
    with source.locating():
        given = read_input(source)
        _check_data_type(given)
        if data is None or isinstance(data, str | os.PathLike):
            data = data_path(given, file.parent) if data is None else Path(data).expanduser()
        general = _difference_file(given, [folder, file.parent])
        inputs = [each for each in (file, data, general) if isinstance(each, Path)]
        saved = _check_outputs(json, report, inputs)
        analysis, table = _translate(given, data, allow_improper)
        files = RequestedFiles(given, analysis, folder, file.stem, [*inputs, *saved])
        result = _fit(given, analysis, table, inputs, general)
    files.write(result)
    if json is not None:
        result.save(json)
    if report is not None:
        result.report(report)
    return result


def fit(
    text: str,
    data: Any,
    *,
    categorical: Sequence[str] | str = (),
    estimator: str | None = None,
    link: str | None = None,
    parameterization: str | None = None,
    group: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    weights: str | None = None,
    times: Sequence[str] = (),
    allow_improper: bool = False,
) -> Any:
    """Fit Mplus text to a DataFrame, with Mplus's defaults. Returns a `Fit`.

    `text` holds MODEL statements, which other commands such as `MODEL CONSTRAINT:` may follow,
    or a whole input. Only the columns that it names are used. With `group`, `MODEL label:` gives
    one level's own statements. `times` lists the columns that AT names.
    """
    from ogive.analyses.run_frame import FrameData, translate_frame

    if not isinstance(text, str):
        raise InputError("fit takes the model as text, then the data: ogive.fit(text, data).")
    frame = FrameData(data, text)
    named = {
        "CATEGORICAL": categorical,
        "TSCORES": times,
        "CLUSTER": cluster,
        "STRATIFICATION": strata,
        "WEIGHT": weights,
    }
    variable = {
        option: " ".join(map(frame.spelling, listed(names))) for option, names in named.items()
    }
    variable["GROUPING"] = "" if group is None else frame.grouping(group)
    analysis = {
        "ESTIMATOR": _setting(estimator, get_args(Estimator), "estimator"),
        "LINK": _setting(link, get_args(Link), "link"),
        "PARAMETERIZATION": _setting(parameterization, ("delta", "theta"), "parameterization"),
        "TYPE": "" if cluster is None and strata is None else "COMPLEX",
    }
    source = Source(with_commands(text, VARIABLE=variable, ANALYSIS=analysis), "The model")
    with source.locating():
        given = read_input(source, implied="MODEL")
        if any(command in ("SAVEDATA", "PLOT") for command, _ in given.options):
            given.notes.append("SAVEDATA and PLOT were skipped: only ogive.run writes files.")
        general = _difference_file(given, [Path()])
        return _fit(given, *translate_frame(given, frame, allow_improper), [], general)


def _setting(value: str | None, allowed: Sequence[str], what: str) -> str:
    return "" if value is None else choice(value, allowed, what)


def _check_data_type(given: Input) -> None:
    refused = "COVARIANCE CORRELATION FULLCOV FULLCORR MEANS STDEVIATIONS MONTECARLO IMPUTATION"
    for term in given.terms("DATA", "TYPE"):
        choose(term.first, "TYPE", "INDIVIDUAL", refused)


def _check_outputs(
    json: PathLike | None, report: PathLike | None, inputs: list[Path]
) -> list[Path]:
    saved = [check_target(each, inputs) for each in (json, report) if each is not None]
    check_distinct(saved)
    if report is not None:
        report_format(report)
    return saved


def _translate(given: Input, data: Any, allow_improper: bool) -> tuple[Analysis, Any]:
    """The analysis, and the table that it was made from."""
    # Mplus data files are often named .dta, so that does not mean Stata here.
    if isinstance(data, Path) and FORMATS.get(data.suffix.lower()) in (None, "Stata"):
        columns = read_variables(given, data)
        analysis = translate(given, columns, allow_improper=allow_improper)
        return analysis, {name: columns[name] for name in columns.names}
    from ogive.analyses.run_frame import FrameData, translate_frame
    from ogive.data.files import read

    table = read(data) if isinstance(data, Path) else data
    return translate_frame(given, FrameData(table, given.source.text), allow_improper)


def _difference_file(given: Input, folders: list[Path]) -> Path | None:
    value = given.value("ANALYSIS", "DIFFTEST")
    advice = "Run the less restricted model first, with `SAVEDATA: DIFFTEST = ...;`."
    return None if value is None else find_file(given, value, folders, advice)


def _fit(
    given: Input, analysis: Analysis, table: Any, inputs: list[Path], general: Path | None
) -> Any:
    model, sample, settings = analysis.model, analysis.sample, analysis.settings
    requests = read_output(given)
    if settings.efa:
        explored = _explore(given, analysis, range(settings.efa[0], settings.efa[1] + 1))
        return replace(explored, inputs=tuple(map(os.path.abspath, inputs)))
    result = estimate(
        model,
        sample,
        settings.options,
        notes=given.notes,
        title=given.title,
        output=requests.parts,
        recipe=analysis.reading,
        inputs=inputs,
        frame=None if analysis.redefined else table,
    )
    if general is not None:
        result = _with_difference_test(given, result, general)
    if settings.replications:
        from ogive.analyses.bootstrap import bootstrap

        return bootstrap(result, settings.replications, interval=requests.interval, seed=0)
    return result


def _explore(given: Input, analysis: Analysis, counts: range) -> Any:
    from ogive.analyses.dimensionality import explore

    if given.output or given.value("ANALYSIS", "DIFFTEST"):
        given.notes.append("OUTPUT and DIFFTEST do not apply to TYPE = EFA, and were skipped.")
    model = analysis.model
    return explore(
        analysis.sample,
        model.continuous,
        model.categorical,
        counts,
        analysis.settings.options,
        rotation=rotation(given),
        link=model.link,
        title=given.title,
        notes=given.notes,
    )


def _with_difference_test(given: Input, restricted: Fit, path: Path) -> Fit:
    from ogive.analyses.compare import compare_named
    from ogive.analyses.storage import load

    at = given.value("ANALYSIS", "DIFFTEST")
    try:
        general = load(path)
    except InputError as error:
        advice = "DIFFTEST needs a file that ogive saved, so run the other input with ogive first."
        raise SourceError(f"{error} {advice}", at) from None
    try:
        comparison = compare_named([("This model", restricted), (path.name, general)])
    except InputError as error:
        raise SourceError(str(error), at) from None
    if comparison.p is None or restricted.n_parameters >= general.n_parameters:
        raise SourceError(
            f"This model is not nested in the one in {path.name}. Save DIFFTEST from the less "
            "restricted model, and test the more restricted one.",
            at,
        )
    blocks = [each for each in comparison.blocks() if not isinstance(each, Heading)]
    return replace(restricted, extra=(Heading("Difference test"), *blocks))
