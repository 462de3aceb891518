"""History features as training, file scoring and live scoring receive them."""

import numpy as np
import polars as pl
from numpy.testing import assert_array_equal
from payment_streams import DAY, ROLES, stream

from ringfence.data.encoding import RecordEncoder, encode
from ringfence.data.history import NAMES, History, history_values
from ringfence.data.inference import infer_schema
from ringfence.data.preparation import prepare
from ringfence.data.roles import Roles

roles = Roles(**ROLES, label_delay=DAY, duplicates="drop")
frame = stream(0, n=300, gaps=0.03)
schema = infer_schema({"bank": frame}, roles)
labelled = frame["fraud"].is_not_null().to_numpy()


def test_training_files_and_records_get_the_same_features():
    features = encode(frame, schema)
    assert_array_equal(features[-len(NAMES) :], history_values(frame, roles))
    assert_array_equal(prepare(frame, schema)[0].features, features[:, labelled])
    assert_array_equal(encode(frame[200:], schema, frame[:200]), features[:, 200:])
    later, _ = prepare(frame[200:], schema, history=frame[:200])
    assert_array_equal(later.features, features[:, 200:][:, labelled[200:]])

    record, history = frame.row(-1, named=True), History(roles, frame[:-1])
    assert_array_equal(RecordEncoder(schema)(record, history.observe(record)), features[:, -1])
    assert np.isnan(RecordEncoder(schema)(record)[-len(NAMES) :]).all()


def test_a_duplicate_row_is_history_only_once():
    rows, summary = prepare(pl.concat([frame, frame[::3]]), schema)
    assert summary.duplicates == 100
    assert_array_equal(rows.features, prepare(frame, schema)[0].features)


def test_a_rows_key_does_not_depend_on_its_history():
    alone, among_others = prepare(frame[200:], schema)[0], prepare(frame, schema)[0]
    assert_array_equal(alone.keys, among_others.keys[-len(alone) :])


def test_a_column_may_have_the_name_of_a_history_feature():
    clashing = frame.with_columns(pl.lit(-7).alias("Earlier Payments"))
    wider = infer_schema({"bank": clashing}, roles)
    features = dict(zip((f.name for f in wider.features), encode(clashing, wider), strict=True))
    assert set(features["Earlier Payments"]) == {-7}
    expected = history_values(frame, roles)[NAMES.index("earlier payments")]
    assert_array_equal(features["earlier payments (history)"], expected)


def test_a_file_to_score_needs_no_label():
    known = [f.source != "network" for f in schema.features]
    assert_array_equal(encode(frame.drop("fraud"), schema)[known], encode(frame, schema)[known])
