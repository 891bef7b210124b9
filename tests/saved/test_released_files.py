"""Files that a release saved open whole. `format_1` is from commit 139d273, version 0.1.0.

`format_1_additions` has the types that were added since.
"""

import gzip
import json
import re
from pathlib import Path

import pytest
from saved.uses import as_record, computations, numbers_in, tables, unpacked

import ogive
from ogive.analyses.codec import SAVED_TYPES

FOLDER = Path(__file__).parent / "format_1"
RECORD = json.loads(gzip.decompress((FOLDER / "record.json.gz").read_bytes()))
LATER = FOLDER.with_name("format_1_additions")
LATER_RECORD = json.loads(gzip.decompress((LATER / "record.json.gz").read_bytes()))
FOLDERS = dict.fromkeys(RECORD, FOLDER) | dict.fromkeys(LATER_RECORD, LATER)
RECORDS = RECORD | LATER_RECORD


def assert_as_recorded(name, uses, tolerance):
    """A table may have gained columns."""
    for use, run in uses.items():
        found = as_record(run())
        for column, values in RECORDS[name][use].items():
            assert found[column] == pytest.approx(values, abs=tolerance), (use, column)


@pytest.mark.parametrize("name", RECORDS)
def test_it_gives_the_numbers_that_it_gave_when_saved(name, tmp_path):
    result = ogive.load(unpacked(FOLDERS[name], name, tmp_path))
    stored, computed = tables(result), computations(name, result, FOLDERS[name])
    assert {*stored, *computed, "summary"} == set(RECORDS[name])
    assert set(RECORDS[name]["summary"]) <= set(numbers_in(result.summary()))
    assert_as_recorded(name, stored, 1e-8)
    assert_as_recorded(name, computed, 1e-3)  # These may use other nodes.
    again = ogive.load(result.save(tmp_path / "again.json", data=name.endswith("with_data")))
    assert again.summary() == result.summary()


def test_saved_fits_still_compare_and_report(tmp_path):
    small, large = (ogive.load(unpacked(FOLDER, n, tmp_path)) for n in ("wlsmv_smaller", "wlsmv"))
    test = ogive.compare(small, large)
    assert (test.df, test.statistic) == (2, pytest.approx(9.880917, abs=1e-6))
    assert "image/svg" in large.report(tmp_path / "fit.html").read_text(encoding="utf-8")


def test_a_saved_fit_compares_with_a_new_fit_to_the_same_data(tmp_path):
    """So the fingerprint of data is part of the format."""
    saved = ogive.load(unpacked(FOLDER, "ml_with_data", tmp_path))
    before = ogive.load(unpacked(FOLDER, "comparison", tmp_path))
    data = {name: saved.sample.columns[name] for name in saved.model.outcomes}
    new = ogive.growth(data, list(data))
    assert ogive.compare(saved, new).statistic == pytest.approx(before.statistic, abs=0.02)


def test_a_saved_fit_that_did_not_keep_define_refuses_new_data(tmp_path):
    fit = ogive.load(unpacked(FOLDER, "mplus_define", tmp_path))
    with pytest.raises(ogive.InputError, match="DEFINE changed x"):
        fit.scores(ogive.read(FOLDER / "wide.csv"))


def test_every_saved_type_is_in_some_file(tmp_path):
    text = "".join(unpacked(FOLDER, name, tmp_path).read_text() for name in RECORD)
    text += "".join(unpacked(LATER, name, tmp_path).read_text() for name in LATER_RECORD)
    types = {f"{module}.{name}" for module, names in SAVED_TYPES.items() for name in names.split()}
    assert set(re.findall(r'"\$type": "([\w.]+)"', text)) == types
