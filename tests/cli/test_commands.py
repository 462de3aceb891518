import json
import subprocess
import sys

import polars as pl
import pytest
import typer
from servers import COMMAND
from tables import payments

import ringfence
from ringfence.cli import app


def run(line, folder):
    command = [*COMMAND, *line.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    frame = payments(3000).with_columns(
        ref=pl.format("={}", pl.int_range(3000)),
        fraud=pl.col("fraud").replace_strict({0: "paid", 1: "stolen"}),
    )
    frame.write_csv(folder / "all.csv")
    (folder / "ringfence.toml").write_text('label = "fraud"\npositive = "stolen"\nid = "ref"\n')
    for line in (
        "split all.csv --banks 2 --out trial --config ringfence.toml",
        "train trial/banks/bank-01.csv trial/banks/bank-02.csv --out run --config ringfence.toml",
    ):
        done = run(line, folder)
        assert done.returncode == 0, done.stderr
    return folder


def test_score_writes_one_row_for_each_in_order(folder):
    assert run("score run/bank-01.model all.csv --out s.csv --reasons", folder).returncode == 0
    scores, model = pl.read_csv(folder / "s.csv"), ringfence.load(folder / "run/bank-01.model")
    assert scores.columns == ["ref", "probability", "risk", "action", "reasons"]
    assert scores["ref"].to_list() == [f"'={n}" for n in range(3000)]  # text, not a formula
    assert scores["probability"].to_list() == model.predict_proba(folder / "all.csv")[:, 1].tolist()


def test_evaluate_prints_json_or_words(folder):
    found = json.loads(run("evaluate run/bank-02.model trial/test.csv --json", folder).stdout)
    assert found["rows"] == 600
    assert found["auc_roc"] > 0.75
    assert "confidential" in run("evaluate run/bank-02.model trial/test.csv", folder).stdout


def test_export_writes_xgboost_json(folder):
    assert "Model.encode" in run("export run/shared.model --out x.json", folder).stdout
    assert "learner" in json.loads((folder / "x.json").read_text())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv --label fraud --out run", "absent.csv"),
        ("train all.csv --label frod --out run", "fraud"),
        ("train all.csv --label fraud --out run", "--positive"),
        ("train all.csv --label fraud --out all.csv", "is a file"),
        ("score all.csv all.csv --out s2.csv", "not a Ringfence model"),
        ("score run/shared.model all.csv --out all.csv", "overwrite the input"),
        ("score run/shared.model all.csv --out all.csv/s.csv", "all.csv"),
    ],
)
def test_a_mistake_gets_one_message_and_earlier_output_stays_whole(folder, line, message):
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    done = run(line, folder)
    assert done.returncode == 1
    (error,) = done.stderr.splitlines()
    assert message in error
    assert "stolen" not in error
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_every_command_shows_an_example():
    def leaves(command):
        inner = getattr(command, "commands", {}).values()
        return [leaf for child in inner for leaf in leaves(child)] or [command]

    for command in leaves(typer.main.get_command(app)):
        assert "Example: ringfence" in command.epilog


def test_help_loads_no_heavy_library():
    code = "import sys, ringfence.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "polars", "numba", "fastapi"} & set(loaded.stdout.split())


def test_the_demo_prints_each_gain_and_the_report(tmp_path):
    printed = run("demo", tmp_path).stdout
    assert all(f"bank-{n:02d}" in printed for n in range(1, 11))
    assert "simulated" in printed
    assert (tmp_path / printed.split("Report: ")[1].strip()).is_file()
