import json
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from payment_streams import DAY, ROLES, replay, stream

from ringfence.data.history import NAMES, History, from_named, history_values, to_named
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError

RATE = NAMES.index("counterparty's known fraud rate over 30 days")
EARLIER = NAMES.index("earlier payments")
roles = Roles(**ROLES, label_delay=2 * DAY)


def payment(day, payer="ann", payee="shop"):
    return {"time": day * DAY, "from": payer, "to": payee, "amount": 10.0}


def test_a_peek_gives_the_same_values_and_leaves_no_trace():
    frame = stream(0, n=100)
    history, record = History(roles, frame[:-1]), frame.row(-1, named=True)
    before = history.to_bytes()
    peeked = history.peek(record)
    assert history.to_bytes() == before
    assert_array_equal(history.observe(record), peeked)
    assert history.to_bytes() != before


def test_a_label_counts_after_the_delay_and_can_be_corrected():
    history = History(roles)
    for _ in range(2):
        history.observe(payment(0))
    history.label(payment(0), True)
    history.label(payment(0), True, was_fraud=True)
    assert np.isnan(history.peek(payment(1.99))[RATE])
    assert history.peek(payment(2))[RATE] == 0.5
    history.label(payment(0), True)
    assert history.peek(payment(2))[RATE] == 1
    history.label(payment(0), False, was_fraud=True)
    assert history.peek(payment(2))[RATE] == 0.5


def test_a_late_payment_sees_only_its_past_and_then_takes_its_place():
    frame = stream(1, n=300).unique("time", maintain_order=True)
    expected = history_values(frame, roles)
    history = History(roles, pl.concat([frame[:100], frame[101:150]]))
    assert_array_equal(replay(history, frame[100:101]), expected[:, 100:101])
    assert_array_equal(replay(history, frame[150:]), expected[:, 150:])


@pytest.mark.parametrize("n_parties", [2, 12])
def test_a_payment_dated_2099_changes_nothing(n_parties):
    frame = stream(2, n=900, n_parties=n_parties)
    history = History(roles, frame[:600])
    stray = {"time": "2099-01-01T00:00:00Z", "from": "p0", "to": "p1", "amount": 1e38}
    history.observe(stray)
    history.label(stray, True)
    assert_array_equal(replay(history, frame[600:]), history_values(frame, roles)[:, 600:])


@settings(max_examples=15, deadline=None)
@given(seed=st.integers(0, 2**32), max_bytes=st.sampled_from([1, 9_000, 10**8]))
def test_undo_and_snapshots_leave_the_same_future(seed, max_bytes):
    frame = stream(seed, n=200, gaps=0.05)
    straight, undone = (History(roles, frame[:80], max_bytes=max_bytes) for _ in range(2))
    restored = History.from_bytes(straight.to_bytes())
    mark = undone.mark()
    replay(undone, stream(seed + 1, n=60, n_parties=30))
    undone.undo(mark)
    expected = replay(straight, frame[80:])
    for history in (restored, undone):
        assert_array_equal(replay(history, frame[80:]), expected)
        assert history.to_bytes() == straight.to_bytes()


def test_marks_nest_and_one_that_was_undone_is_refused():
    history, marks = History(roles), []
    for day in range(4):
        marks.append(history.mark())
        history.observe(payment(day))
    history.undo(marks[3])
    history.undo(marks[1])
    with pytest.raises(RingfenceError, match="already undone"):
        history.undo(marks[2])
    assert history.peek(payment(9))[EARLIER] == 1


def test_memory_stays_bounded_and_active_accounts_are_remembered():
    history = History(roles, max_bytes=200_000)
    history.observe(payment(0, "dormant"))
    tracemalloc.start()
    for i in range(5_000):
        history.observe(payment(1, "regular" if i % 50 == 0 else f"once {i}"))
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 200_000
    assert history.peek(payment(2, "regular"))[EARLIER] == 100
    assert history.peek(payment(2, "dormant"))[EARLIER] == 0


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + b"x"])
def test_a_damaged_snapshot_is_refused(damage):
    data = damage(History(roles, stream(0, n=20)).to_bytes())
    with pytest.raises(RingfenceError, match="damaged"):
        History.from_bytes(data)


def test_a_snapshot_holds_no_card_number():
    history = History(roles)
    history.observe(payment(0, "4111111111111111"))
    assert b"41111" not in history.to_bytes()


def test_a_record_may_spell_keys_and_values_unlike_the_file():
    moment = datetime(2024, 5, 1, 12, tzinfo=UTC)
    frame = pl.DataFrame({"time": [moment], "from": [596], "to": ["Shop"], "amount": [10]})
    record = {"TIME": "2024-05-01T18:00:00+05:30", "From": "596", "to": " shop", "amount": 20}
    named = to_named(History(roles, frame).peek(record))
    assert named["hours since the last payment"] == 0.5
    assert named["earlier payments to this counterparty"] == 1
    assert named["amount against the usual"] == 2


def test_values_survive_json():
    values = History(roles, stream(0, n=30)).peek(payment(9, "p0", "p1"))
    assert from_named(json.loads(json.dumps(to_named(values)))).tobytes() == values.tobytes()


@pytest.mark.parametrize("field", ["time", "from", "to", "amount"])
def test_a_wrong_type_names_the_field_and_records_nothing(field):
    history = History(roles)
    with pytest.raises(RingfenceError, match=f"'{field}'") as error:
        history.observe(payment(0) | {field: ["secret"]})
    assert "secret" not in str(error.value)
    assert history.to_bytes() == History(roles).to_bytes()


def test_history_needs_a_time_and_a_party():
    with pytest.raises(RingfenceError, match="--account or --counterparty"):
        History(Roles(time="time", amount="amount"))
