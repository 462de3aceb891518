import re
import signal
import sqlite3
from contextlib import closing

import msgspec
import numpy as np
import polars as pl
import pytest
import zstandard
from servers import Server, payment, receive

import ringfence
from ringfence.service.cards import Cards
from ringfence.service.vault import Vault

VISA, MASTERCARD, AMEX = "4111111111111111", "5555555555554444", "378282246310005"
cards = Cards(Vault("s" * 32))


@pytest.mark.parametrize(
    "value",
    [
        VISA,
        int(VISA),
        float(VISA),
        -int(VISA),
        "4111 1111 1111 1111",
        "4111-1111-1111-1111 12/29 737",
        f"order 20260302-{VISA}.",
        f"no.{VISA}x",
        f"{VISA}20260302110000",
        "４１１１１１１１１１１１１１１１",
        "3782 822463 10005",
        f"{AMEX} {VISA}",
    ],
)
def test_a_card_number_is_hidden_however_it_is_written_and_can_be_restored(value):
    masked, encrypted = cards.hide({"note": value, "amount": 5.0})
    digits = re.sub(r"\D", "", re.sub(r"card_\d{4}_[a-z2-7]{16}", "", masked["note"]))
    assert "card_" in masked["note"]
    assert len(digits) <= 8
    restored = cards.reveal(msgspec.json.encode(masked).decode(), encrypted)
    assert repr(restored) == repr({"note": value, "amount": 5.0})


@pytest.mark.parametrize(
    "value", ["4111111111111112", 1767225600002, "2026-03-02 11:00:00.123", 0.4111111111111111]
)
def test_other_numbers_are_left_alone(value):
    assert cards.hide({"note": value}) == ({"note": value}, None)


def test_a_token_depends_on_the_secret_and_not_on_the_spacing():
    assert cards.mask(VISA) == cards.mask("4111 1111 1111 1111")
    assert cards.mask(VISA) != Cards(Vault("t" * 32)).mask(VISA)


def stored_bytes(folder):
    with closing(sqlite3.connect(folder / "ringfence.db")) as store:
        answers = [
            zstandard.decompress(a) for (a,) in store.execute("SELECT answer FROM decisions")
        ]
    return b"".join(answers + [file.read_bytes() for file in folder.glob("ringfence.db*")])


def test_cards_never_reach_the_store_or_log_while_history_retries_and_replay_work(tmp_path):
    rng = np.random.default_rng(0)
    used = rng.choice([VISA, MASTERCARD], 400)
    table = pl.DataFrame(
        {"used": [f"card {n}" for n in used], "bad": (used == VISA) ^ (rng.random(400) < 0.1)}
    )
    table = table.with_columns(noise=rng.random(400))  # or all but two rows would be duplicates
    (model,) = ringfence.train({"bank": table}, label="bad", compare=False).models.values()
    model.save(tmp_path / "cards.model")
    record = payment(int(VISA), counterparty=AMEX, used=f"card {VISA}", amount=int(MASTERCARD))

    with Server(tmp_path, "cards.model") as first, first.stream("?topics=decision") as stream:
        answer, seen = first.decide(record, VISA), str(receive(stream))
        assert answer["id"] == VISA
        assert answer["probability"] == model.probability(record) > 0.7
        first.ask("POST", "labels", {"id": VISA, "label": "fraud", "note": f"Rang about {AMEX}"})
        assert first.send({VISA: 1}).status_code == 422
        first.stop(signal.SIGKILL)
    with Server(tmp_path, "cards.model") as second:
        assert second.decide(record, VISA) == answer
        assert second.send(record | {"account": MASTERCARD}, VISA).status_code == 409
        assert second.get(f"replays/{VISA}")["identical"]
        assert second.history_of(payment(VISA, 1))["earlier payments"] == 1
        assert len(second.get("decisions", account="4111 1111 1111 1111")["decisions"]) == 2
        seen += second.http.get("/v1/reviews/export").text
    everything = stored_bytes(tmp_path) + (seen + first.output + second.output).encode()
    assert b"card_1111_" in everything
    for number in (VISA, MASTERCARD, AMEX):
        assert number.encode() not in everything.replace(b",", b"")
