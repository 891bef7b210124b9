"""Tables of estimates in Mplus's words, and the list of what the model holds fixed or equal."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ogive.inference.estimates import Estimates
from ogive.model.expression import to_text
from ogive.model.table import Model, Parameter
from ogive.numerics.arrays import FloatArray
from ogive.report.table import Block, Cell, PValue, Table

SECTIONS = (
    "Loadings",
    "Regressions",
    "Covariances",
    "Means",
    "Intercepts",
    "Thresholds",
    "Variances",
    "Residual variances",
    "Scale factors",
    "New parameters",
)
_WORDS = {"=~": "BY", "~": "ON", "~~": "WITH"}
_MOST_LINES = 24


def row_name(lhs: str, op: str, rhs: str) -> str:
    """As Mplus prints it under its section's heading."""
    if op == "|":
        return f"{lhs}${rhs[1:]}"
    return f"{lhs} {_WORDS[op]} {rhs}" if op in _WORDS and lhs != rhs else lhs


def span(names: Sequence[str], most: int = 5) -> str:
    """All of a few names, or the first and last of many."""
    return ", ".join(names) if len(names) <= most else f"{names[0]} ... {names[-1]}"


def in_groups(model: Model, groups: Iterable[int]) -> str:
    """' in group A', or nothing when it is all of them."""
    names = [model.groups[group] for group in sorted(set(groups))]
    if len(names) in (0, len(model.groups)):
        return ""
    return f" in group{'s' * (len(names) > 1)} {span(names)}"


def sections(model: Model, rows: Estimates) -> list[str]:
    """The heading that each row stands under."""
    dependent = model.dependent
    return [
        _section(lhs, op, rhs, lhs in dependent)
        for lhs, op, rhs in zip(rows.lhs, rows.op, rows.rhs, strict=True)
    ]


def row_tables(
    model: Model,
    rows: Estimates,
    columns: Sequence[str],
    cells: Callable[[list[int]], Sequence[Cell]],
    lines: Iterable[list[int]],
    note: str = "",
    digits: int = 3,
) -> list[Block]:
    """A table for each group. Each of `lines` lists the rows that one line stands for."""
    headings = sections(model, rows)
    tables: dict[int, dict[str, list]] = defaultdict(lambda: {name: [] for name in SECTIONS})
    for line in lines:
        names = [row_name(rows.lhs[k], rows.op[k], rows.rhs[k]) for k in line]
        name = span(names, 1) if len(span(names, 1)) <= 32 else names[0] + " ..." * (len(line) > 1)
        name += f" ({len(line)} equal)" * (len(line) > 1)
        group = rows.group[line[0]] if rows.op[line[0]] != ":=" else len(model.groups) - 1
        tables[group][headings[line[0]]].append((name, *cells(line)))
    return [
        Table.of(
            ("", *columns),
            (row for name, body in tables[group].items() if body for row in [(name,), *body]),
            f"Group {model.groups[group]}" * (len(tables) > 1),
            note * (group == max(tables)),
            digits,
        )
        for group in sorted(tables)
    ]


def estimate_tables(model: Model, rows: Estimates, stdyx: FloatArray) -> list[Block]:
    """Rows that are equal across occasions share a line, and fixed time scores have none."""
    (lower, upper), z, p = rows.interval(), rows.z, rows.p
    stdyx = np.where(_of_constant_factors(model, rows), np.nan, stdyx)

    def cells(line: list[int]) -> list[Cell]:
        k = line[0]
        standard = stdyx[k] if np.allclose(stdyx[line], stdyx[k], rtol=0, atol=5e-4) else None
        if np.isnan(rows.se[k]):
            state = "at bound" if rows.at_bound[k] else "fixed"
            shown = ["by person", None] if np.isnan(rows.estimate[k]) else [rows.estimate[k], state]
            limits = [None, None] if np.isnan(upper[k]) else [lower[k], upper[k]]
            return [*shown, None, None, *limits, standard]
        return [rows.estimate[k], rows.se[k], z[k], PValue(p[k]), lower[k], upper[k], standard]

    columns = ("Estimate", "S.E.", "Est./S.E.", "p", "Lower", "Upper", "STDYX")
    note = "Lower and Upper bound a 95% interval."
    if (rows.floored & ~np.isnan(upper)).any():
        note += " For a variance it is asymmetric and never below zero."
    lines, digits = _lines(model, rows), _decimals(rows)
    return row_tables(model, rows, columns, cells, lines, note=note, digits=digits)


def _of_constant_factors(model: Model, rows: Estimates) -> list[bool]:
    """Rows of growth factors that only covariates move: one such effect standardises to 1."""
    factors = {name for curve in model.curves for name in curve.factors}
    varying = {
        (row.group, row.lhs)
        for row in model.parameters
        if row.op in ("~~", "~") and row.rhs in model.variables and (row.free or row.value)
        if row.op == "~" or row.lhs == row.rhs
    }
    places = zip(rows.group, rows.lhs, strict=True)
    return [lhs in factors and (group, lhs) not in varying for group, lhs in places]


def _decimals(rows: Estimates) -> int:
    """Three, or up to six where small units, such as days, would round a slope to one digit."""
    sizes = np.maximum(np.abs(rows.estimate), rows.se)
    smallest = sizes[rows.se > 1e-10].min(initial=1.0)
    return int(np.clip(1 - np.floor(np.log10(smallest)), 3, 6))


def held_table(model: Model, rows: Estimates) -> Table:
    """Everything that identifies or restricts the model."""
    lines = [*_fixed_lines(model), *_equal_lines(model, rows)]
    lines += [
        ("Constraint", f"{to_text(each.left)} {each.relation} {to_text(each.right)}")
        for each in model.constraints
    ]
    left_out = max(len(lines) - _MOST_LINES, 0)
    note = f"And {left_out} more, which fit.syntax() writes out." * (left_out > 0)
    return Table.of(("", ""), lines[:_MOST_LINES], note=note)


def _section(lhs: str, op: str, rhs: str, dependent: bool) -> str:
    if op == "~1":
        return "Intercepts" if dependent else "Means"
    if op == "~~" and lhs == rhs:
        return "Residual variances" if dependent else "Variances"
    return SECTIONS[{"=~": 0, "~": 1, "~~": 2, "|": 5, "~*~": 8, ":=": 9}[op]]


def _lines(model: Model, rows: Estimates) -> list[list[int]]:
    estimated = {row.lhs for row in model.parameters if row.op == "=~" and row.free}
    by_time = {name for curve in model.curves for name in curve.factors} - estimated
    patterned = _patterned(model)
    alike: dict[object, list[int]] = defaultdict(list)
    for k, (row, heading) in enumerate(zip(model.parameters, sections(model, rows), strict=False)):
        if rows.free[k]:
            alike[(row.group, heading, row.label) if row.label else k].append(k)
        elif row.op == "=~" and (row.column or row.lhs in by_time):
            continue
        elif row.value or row.op in ("|", "=~"):
            kind = row.rhs if row.op == "|" else row.lhs in patterned and row.lhs
            alike[row.group, heading, row.value, kind].append(k)
    lines = [line for each in alike.values() for line in _split(each)]
    return sorted(lines) + [[k] for k in range(len(model.parameters), len(rows.op))]


def _patterned(model: Model) -> set[str]:
    """Factors with several fixed loadings, as growth factors have."""
    fixed = Counter((r.lhs, r.group) for r in model.parameters if r.op == "=~" and not r.free)
    return {name for (name, _), count in fixed.items() if count > 1}


def _split(line: list[int]) -> list[list[int]]:
    return [line] if len(line) > 3 else [[k] for k in line]


def _fixed_rows(model: Model) -> list[Parameter]:
    """The fixed rows, with the means and variances that are zero for having no row."""
    stated = {(row.group, row.lhs, row.op, row.rhs) for row in model.parameters}
    unstated = [
        Parameter(name, op, rhs, group, free=False)  # type: ignore[arg-type]
        for group in range(len(model.groups))
        for name in (*model.latent, *model.continuous)
        for op, rhs in (("~1", ""), ("~~", name))
        if (group, name, op, rhs) not in stated
    ]
    return [row for row in model.parameters if not row.free or row.column] + unstated


def _fixed_lines(model: Model) -> list[tuple[str, str]]:
    dependent, patterned = model.dependent, _patterned(model)
    held: dict[tuple[str, str, int], dict[str, str]] = defaultdict(dict)
    for row in _fixed_rows(model):
        value = "each person's own value" if row.column else f"{row.value or 0:.4g}"
        heading = _section(row.lhs, row.op, row.rhs, row.lhs in dependent)
        if row.op == "=~" and row.lhs in patterned:
            held[heading, f"{row.lhs} BY ", row.group][row.rhs] = value
        elif row.op != "~1" or row.lhs not in model.categorical or row.value:
            held[heading, value, row.group][row_name(row.lhs, row.op, row.rhs)] = value
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for (heading, key, group), values in held.items():
        shown = list(values.values())
        at = shown[0] if len(set(shown)) == 1 else span(shown, 24)
        groups[heading, f"{key * key.endswith(' BY ')}{span(list(values))} at {at}"].append(group)
    ordered = sorted(groups.items(), key=lambda item: SECTIONS.index(item[0][0]))
    return [(heading, text + in_groups(model, each)) for (heading, text), each in ordered]


def _equal_lines(model: Model, rows: Estimates) -> list[tuple[str, str]]:
    labelled: dict[str, list[int]] = defaultdict(list)
    for k, row in enumerate(model.parameters):
        if row.label and rows.free[k]:
            labelled[row.label].append(k)
    headings, sets = sections(model, rows), defaultdict(list)
    for members in labelled.values():
        names = list(dict.fromkeys(row_name(rows.lhs[k], rows.op[k], rows.rhs[k]) for k in members))
        across = len({rows.group[k] for k in members}) > 1
        if len(members) > 1:
            text = " = ".join(names if len(names) < 4 else [names[0], "...", names[-1]])
            sets[headings[members[0]], across].append(text)
    return [
        (
            f"Equal {heading.lower()}",
            "; ".join(texts[:3])
            + f"; and {len(texts) - 3} more" * (len(texts) > 3)
            + ", across groups" * across,
        )
        for (heading, across), texts in sets.items()
    ]
