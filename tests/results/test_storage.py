"""Saving and loading."""

import json
import pkgutil
from importlib import import_module

import engine_models
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from pytest import approx
from results.builders import DATA, HERE, WAVES, curve, fitted, simulated

import ogive
import ogive.analyses
from ogive.analyses.base import Result
from ogive.analyses.codec import SAVED_TYPES, decode, encode
from ogive.data.labels import Label
from ogive.errors import InputError

BINARY = DATA.assign(**{y: (DATA[y] > 1.5).astype(float).where(DATA[y].notna()) for y in WAVES})


def _growth(**options):
    return ogive.growth(BINARY, list(WAVES), times=range(4), **options)


def _strict(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


@pytest.fixture(scope="module")
def fit():
    return _growth(covariates=["x"])


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    return fit.save(tmp_path_factory.mktemp("saved") / "fit.json")


def test_the_document_is_strict_json_with_the_columns_of_the_parameters(fit, saved):
    document = _strict(saved.read_text())
    assert (document["format"], document["converged"], document["groups"]) == (1, True, ["all"])
    assert (document["n_observations"], document["fit"]) == (240, fit.measures)
    assert_frame_equal(pd.DataFrame(document["parameters"]), fit.parameters)


def test_a_loaded_fit_summarises_predicts_scores_compares_and_saves_again(fit, saved, tmp_path):
    loaded, small = ogive.load(saved), _growth()
    assert loaded.summary() == fit.summary()
    assert_frame_equal(loaded.predict(at={"x": [0, 1]}), fit.predict(at={"x": [0, 1]}))
    assert_frame_equal(loaded.scores(BINARY), fit.scores())
    assert ogive.compare(small, loaded).p == ogive.compare(small, fit).p
    assert "Odds ratios" in loaded.report(tmp_path / "fit.md").read_text()
    assert _strict(loaded.save(tmp_path / "again.json").read_text()) == _strict(saved.read_text())


def test_raw_data_are_saved_only_on_request(tmp_path):
    data = DATA.assign(y1=DATA.y1.mask(DATA.index == 0, 1.23456789))
    fit = fitted(curve(), data.set_axis([f"person-{k}" for k in data.index]))
    bare, whole = fit.save(tmp_path / "bare.json"), fit.save(tmp_path / "whole.json", data=True)
    for private in ("1.23456789", "person-7"):
        assert private not in bare.read_text()
        assert private in whole.read_text()
    assert_frame_equal(ogive.load(whole).scores(), fit.scores())
    assert_frame_equal(ogive.load(whole).modification_indices(), fit.modification_indices())
    with pytest.raises(InputError, match="data=True"):
        ogive.load(bare).scores()


def test_loaded_least_squares_fits_get_the_same_difference_test(tmp_path):
    fits = [_growth(estimator="WLSMV", random=random) for random in (["i"], ["i", "s"])]
    loaded = [ogive.load(each.save(tmp_path / f"{k}.json")) for k, each in enumerate(fits)]
    assert ogive.compare(*loaded).test.startswith("corrected difference test")
    assert ogive.compare(*loaded).p == approx(ogive.compare(*fits).p)


def test_a_fit_saved_in_format_1_still_loads():
    """fit.json is `_growth(covariates=["x"]).save(...)`."""
    loaded, fresh = ogive.load(HERE / "fit.json"), _growth(covariates=["x"])
    assert loaded.loglik == approx(fresh.loglik, abs=0.01)
    assert_frame_equal(loaded.predict(), fresh.predict(), atol=2e-3)
    assert_frame_equal(loaded.scores(BINARY), fresh.scores(), atol=1e-2)
    assert "Odds ratios" in loaded.summary()


def test_other_kinds_of_result_load_whole(fit, tmp_path):
    model = engine_models.items()
    data = simulated(model, 200).assign(arm=np.arange(200) % 2)
    items = list(model.categorical)
    for result in (
        ogive.compare(_growth(), fit),
        ogive.side_by_side(fit, _growth()),
        ogive.irt(data, items),
        ogive.dif(data, items, by="arm"),
        ogive.dimensionality(data, items, max_factors=1),
    ):
        path = result.save(tmp_path / "result.json")
        assert _strict(path.read_text())["kind"] == type(result).__name__
        assert ogive.load(path).summary() == result.summary()


def test_every_kind_of_result_is_registered_and_every_registered_type_exists():
    for module in pkgutil.iter_modules(ogive.analyses.__path__):
        for kind in vars(import_module(f"ogive.analyses.{module.name}")).values():
            if isinstance(kind, type) and Result in kind.__mro__[1:]:
                assert kind.__name__ in SAVED_TYPES[kind.__module__.removeprefix("ogive.")].split()
    for module, names in SAVED_TYPES.items():
        for name in names.split():
            assert getattr(import_module(f"ogive.{module}"), name).__module__ == f"ogive.{module}"


def test_other_indentation_line_endings_and_a_byte_order_mark_do_not_matter(fit, saved, tmp_path):
    text = json.dumps(json.loads(saved.read_text()), indent=4).replace("\n", "\r\n")
    (path := tmp_path / "tidied.json").write_bytes(text.encode("utf-8-sig"))
    assert ogive.load(path).loglik == fit.loglik


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: "[1, 2]", "not a result saved by ogive"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade ogive"),
        (lambda text: text.replace('"logit"', '"probit"'), "changed after it was saved"),
    ],
)
def test_a_damaged_file_is_refused(saved, tmp_path, change, message):
    (path := tmp_path / "damaged.json").write_text(change(saved.read_text()))
    with pytest.raises(InputError, match=message):
        ogive.load(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.json"):
        ogive.load(tmp_path / "absent.json")


def test_estimates_must_belong_to_the_model(fit):
    state = encode(fit)
    state["theta"]["values"].reverse()
    with pytest.raises(ValueError, match="do not belong"):
        decode(state)


def test_only_registered_types_are_built_or_written():
    with pytest.raises(ValueError, match="unknown kind"):
        decode({"$type": "model.parameters.ParameterMap"})
    with pytest.raises(TypeError, match="cannot be saved"):
        encode(object())


_KEYS = st.text(max_size=3) | st.sampled_from(["$type", "$list"]) | st.integers()
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(_KEYS, inner),
    max_leaves=8,
)


@given(_VALUES)
@settings(derandomize=True, max_examples=40, deadline=None)
def test_plain_values_survive(value):
    assert repr(decode(_strict(json.dumps(encode(value))))) == repr(value)


def test_tables_survive():
    frame = pd.DataFrame(
        {"a": [1.0, np.nan, -np.inf], "b": ["x", None, "z"], "c": pd.array([1, None, 3]), 4: True},
        pd.MultiIndex.from_arrays([["p", "p", "q"], [1, 2, 1]], names=["id", "wave"]),
    )
    assert_frame_equal(decode(_strict(json.dumps(encode(frame)))), frame)


def test_categorical_columns_keep_their_order_and_the_numbers_behind_their_labels():
    labels = pd.Index([Label("never", 1), Label("always", 5)], dtype=object)
    frame = pd.DataFrame(
        {
            "arm": pd.Categorical(["drug", None, "placebo"], ["placebo", "drug", "unused"]),
            "dose": pd.Categorical([2, 1, None], [2, 1], ordered=True),
            "answer": pd.Categorical.from_codes([1, 0, -1], labels, ordered=True),
        }
    )
    loaded = decode(_strict(json.dumps(encode(frame))))
    assert_frame_equal(loaded, frame)
    assert [float(each) for each in loaded["answer"].cat.categories] == [1, 5]


def test_a_study_of_labelled_answers_scores_its_saved_data(tmp_path):
    data = ogive.example("cross_study").head(900)
    items = ["item3", "item4", "item5", "item6"]
    named = {item: {0: "no", 1: "yes"} for item in items}
    pyreadstat.write_sav(data, tmp_path / "long.sav", variable_value_labels=named)
    study = ogive.harmonize(ogive.read(tmp_path / "long.sav"), items, id="id", by=[])
    loaded = ogive.load(study.save(tmp_path / "study.json", data=True))
    assert_frame_equal(loaded.scores, study.scores)
