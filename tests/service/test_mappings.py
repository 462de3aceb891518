import signal

import msgspec
import polars as pl
from servers import Server

import ringfence
from ringfence.data.simulator import ROLES, simulate

NAMES = {
    "payment_id": "Nr",
    "time": "Zeit",
    "account": "Konto",
    "amount": "Cent",
    "is_fraud": "Betrug",
}
MAPPING = NAMES | {"amount": {"column": "Cent", "unit": "cents"}}


def test_a_banks_own_rows_score_alike_in_a_file_a_batch_alone_and_after_a_restart(tmp_path):
    agreed = simulate(n_banks=1, n_payments=2000, days=20, seed=2)
    own = agreed.with_columns((pl.col("amount") * 100).round()).rename(NAMES)
    earlier, later = own.head(-60), own.tail(60).drop("Betrug", "scenario")
    earlier.write_parquet(history := tmp_path / "earlier.parquet")
    roles = msgspec.structs.asdict(ROLES)
    run = ringfence.train(
        {"b": earlier}, mapping={"b": MAPPING}, out=tmp_path, compare=False, **roles
    )
    expected = run.models["b"].score_table(later, history=history)
    records, launch = msgspec.to_builtins(later.to_dicts()), ("b.model", "--history", history)
    with Server(tmp_path, *launch) as server:
        answers = server.ask("POST", "decisions/batch", records[:30])
        answers += [server.decide(record) for record in records[30:40]]
        assert server.get(f"replays/{answers[0]['id']}")["identical"]
        assert server.get("decisions", account=records[0]["Konto"])["decisions"]
        mapped_already = msgspec.to_builtins(agreed.row(-1, named=True))
        assert server.send(mapped_already).status_code == 422
        server.stop(signal.SIGKILL)  # so that history is rebuilt from the log
    with Server(tmp_path, *launch) as server:
        answers += server.ask("POST", "decisions/batch", records[40:])
        assert "Cent" in server.decide({"Konto": "new"})["missing"]
    assert [answer["id"] for answer in answers] == expected["Nr"].to_list()
    assert [answer["probability"] for answer in answers] == expected["probability"].to_list()
