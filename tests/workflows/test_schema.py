import polars as pl
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner
from unlike_banks import CLASSES, as_the_bank_keeps, loans, write_files

import ringfence
from ringfence.cli import app
from ringfence.consortium.jobs import read_job
from ringfence.data.inference import declared_schema, infer_schema
from ringfence.data.roles import resolve_roles
from ringfence.errors import RingfenceError

NORTH, SOUTH = loans(500), loans(300, seed=1)
OWN = as_the_bank_keeps(SOUTH)
EXACT = {"exact": True, "compare": False, "model": "logistic"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("agreed"))


@pytest.fixture(scope="module")
def run(files):
    config, mapping = files
    banks = {"north": NORTH, "south": OWN}
    return ringfence.train(
        banks, config=config, mapping={"south": mapping}, out=config.parent, **EXACT
    )


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_mapped_bank_trains_as_if_it_kept_the_agreed_form(run, files):
    plain = ringfence.train({"north": NORTH, "south": SOUTH}, config=files[0], **EXACT)
    assert run.shared.to_bytes() == plain.shared.to_bytes()
    assert_array_equal(
        run.models["south"].predict_proba(OWN), plain.models["south"].predict_proba(SOUTH)
    )


def test_an_own_model_takes_the_banks_rows_on_every_path(run, files):
    model = ringfence.load(files[0].with_name("south.model"))
    expected = model.predict_proba(OWN)[:, 1]
    assert [model.probability(row) for row in OWN[:30].to_dicts()] == list(expected[:30])
    assert model.predict_proba(OWN[7].to_pandas())[0, 1] == expected[7]
    assert_array_equal(
        model.score_table(OWN)["Nr", "probability"], pl.DataFrame([OWN["Nr"], pl.Series(expected)])
    )
    assert ringfence.evaluate(model, OWN).positives == (SOUTH["class"] != "normal").sum()
    assert model.with_mapping(files[1]).to_bytes() == model.to_bytes()
    with pytest.raises(RingfenceError, match="mapped already"):
        model.predict_proba(SOUTH)


def test_the_shared_model_is_lent_a_mapping_and_never_keeps_it(run, files, tmp_path):
    lent = run.shared.with_mapping(files[1])
    assert lent.to_bytes() == run.shared.to_bytes()
    assert b"Klasse" not in lent.to_bytes()
    assert ringfence.evaluate(run.shared, OWN, mapping=files[1]) == ringfence.evaluate(
        run.shared, SOUTH
    )
    OWN.write_csv(own := tmp_path / "south.csv")
    out = tmp_path / "scores.parquet"
    command("score", files[0].with_name("shared.model"), own, "--mapping", files[1], "--out", out)
    assert_array_equal(pl.read_parquet(out)["probability"], run.shared.predict_proba(SOUTH)[:, 1])


def test_training_refuses_what_a_mapping_should_have_converted(files):
    for name, cause in (("house", "declared values"), ("rate", "agreed range")):
        with pytest.raises(RingfenceError, match=f"south: .*{cause}"):
            ringfence.train(
                {"north": NORTH, "south": SOUTH.with_columns(OWN[name])}, config=files[0]
            )
    with pytest.raises(RingfenceError, match="no column 'incom'"):
        ringfence.train(NORTH, config=files[0], mapping={"bank": {"incom": {"times": 2}}})
    with pytest.raises(RingfenceError, match="none of the banks"):
        ringfence.train(NORTH, config=files[0], mapping={"west": files[1]})


def test_a_draft_is_a_config_and_a_job_and_holds_no_cell(tmp_path):
    odd = 'a "b".c\n[x]\x7f é'
    frame = NORTH.with_columns(pl.lit("Zanzibar").alias(odd), pl.lit(None).alias("empty"))
    roles = {"label": "class", "positive": "loss", "id": "loan", "ignore": "age"}
    text = ringfence.draft_schema(frame, out=(path := tmp_path / "job.toml"), **roles).text
    schema = declared_schema(resolve_roles(path))
    assert schema.features == infer_schema({"bank": frame}, resolve_roles(**roles)).features
    assert read_job(path).schema == schema == infer_schema({"bank": frame}, resolve_roles(path))
    assert not [word for word in ("Zanzibar", "Yes", "-999", *CLASSES[:-1]) if word in text]
    assert (
        ringfence.draft_schema(
            frame.with_columns(SOUTH[0]["income"].append(NORTH["rate"][1:])), **roles
        ).text
        == text
    )


def test_a_draft_keeps_what_people_declared(files, tmp_path):
    ringfence.draft_schema(NORTH, config=files[0], out=tmp_path / "again.toml")
    assert resolve_roles(tmp_path / "again.toml") == resolve_roles(files[0])


@pytest.mark.parametrize(
    "rows",
    [
        "Ada Byron,rent,yes\nBob,own,no\nCy,rent,yes\n",
        "Ada Byron,ca. 5,7,yes\nBob,6,8,no\nCy,7,9,yes\n",
    ],
)
def test_a_first_row_of_cells_never_passes_for_names(rows, tmp_path):
    (tmp_path / "bare.csv").write_text(rows)
    with pytest.raises(RingfenceError, match="first row looks like"):
        ringfence.draft_schema(tmp_path / "bare.csv", label="yes", out=tmp_path / "x.toml")
    assert not (tmp_path / "x.toml").exists()
    assert "Ada" in ringfence.draft_schema(tmp_path / "bare.csv", label="yes", header=True).text


def test_no_file_is_overwritten_unasked(tmp_path):
    pl.DataFrame({"x": [1, 2], "y": [0, 1]}).write_csv(source := tmp_path / "bank.csv")
    (out := tmp_path / "ringfence.toml").write_text("mine")
    with pytest.raises(RingfenceError, match="exists already"):
        command("schema", "draft", source, "--label", "y", "--out", out)
    assert out.read_text() == "mine"
    with pytest.raises(RingfenceError, match="an input"):
        command("schema", "draft", source, "--label", "y", "--out", source, "--overwrite")
    command("schema", "draft", source, "--label", "y", "--out", out, "--overwrite")
    assert command("schema", "check", source, "--config", out).exit_code == 0


def test_the_check_lists_every_fault_at_once(files, tmp_path):
    faulty = SOUTH.rename({"term": "loan term"}).with_columns(
        OWN["rate"],
        OWN["house"],
        OWN["arrears"],
        pl.col("income").fill_null(-999),
        pl.col("class").replace("loss", "Lost"),
    )
    faults = ringfence.check_schema(faulty, config=files[0]).faults
    signs = {
        "class": "'Lost'",
        "income": "-999 stands apart",
        "rate": "multiplied by 0.01",
        "term": "Near names: 'loan term'",
        "arrears": "'never'",
        "house": "'Have'",
    }
    assert [fault.column for fault in faults] == list(signs)
    assert all(signs[fault.column] in fault.problem and fault.remedy for fault in faults)
    faulty.write_csv(tmp_path / "south.csv")
    assert command("schema", "check", tmp_path / "south.csv", "--config", files[0]).exit_code == 1


def test_the_check_passes_a_mapped_bank(files):
    found = ringfence.check_schema(OWN, config=files[0], mapping=files[1])
    assert (found.findings, found.unused) == ([], ["branch"])


def test_a_drafted_mapping_acts_on_no_guess(files, tmp_path):
    own, path = OWN.rename({"house": "_House_"}), tmp_path / "south.toml"
    text = ringfence.draft_mapping(own, config=files[0], out=path).text
    assert all(
        line in text for line in ('# column = "Income (k)"', "# gaps = [-999]", "# values.Have")
    )
    faults = {
        f.column: f.problem
        for f in ringfence.check_schema(own, config=files[0], mapping=path).faults
    }
    assert "no column" in faults["income"]
    assert "Undeclared" in faults["house"]
