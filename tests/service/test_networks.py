import polars as pl
import pytest
from servers import Server
from tables import payments

import ringfence


@pytest.mark.parametrize("model", ["fedgat-dcnn", "er-gnn"])
def test_a_graph_model_decides_on_a_new_payment_as_it_scores_a_file(model, tmp_path):
    frame = payments(1005).with_columns(device=pl.int_range(1005) % 90)
    options = {"link": "device", "settings": {"rounds": 2}, "compare": False}
    run = ringfence.train(frame[:1000], label="fraud", model=model, out=tmp_path, **options)
    new = frame[1000:].drop("fraud")
    with Server(tmp_path, tmp_path / "bank.model") as server:
        found = [server.decide(record)["probability"] for record in new.to_dicts()]
    assert found == run.models["bank"].predict_proba(new)[:, 1].tolist()
