"""The whole protocol between hosts, with function calls for a network."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest
from consortia import JOB, NAMES, PLANTED, Killed, World, job, set_policy, set_up
from nvflare.lighter import utils

import ringfence
from ringfence.bank.registry import Request, encode
from ringfence.consortium import calls, member, messages
from ringfence.consortium.checkpoints import Checkpoint
from ringfence.consortium.conductor import Conductor
from ringfence.consortium.house_rules import read_rules
from ringfence.consortium.kits import Kit
from ringfence.consortium.messages import Ask, Finish, Fitting, Join, Reply, wrap
from ringfence.consortium.provisioning import make_keys, make_kits
from ringfence.consortium.site import Site
from ringfence.learn.resampling import Repeat, Undersample
from ringfence.learn.sketch import GridCounts
from ringfence.models.model import Model
from ringfence.privacy.keys import Identity
from ringfence.workflows.report import disclosures

QUICK = 'model = "logistic"\n'


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    set_up(folder := tmp_path_factory.mktemp("pristine"))
    return folder


@pytest.fixture
def world(pristine, tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "_PAUSE", 0.01)
    return World(shutil.copytree(pristine, tmp_path / "world"))


@pytest.mark.parametrize("model", ["trees", "logistic", "scorecard"])
def test_an_exact_run_gives_each_bank_the_in_process_models(world, model):
    assert world.begin(f'exact = true\nmodel = "{model}"').run().state == "done"
    files = [world.folder / f"{name}.csv" for name in NAMES]
    expected = ringfence.train(files, label="fraud", exact=True, model=model, compare=False)
    for name, kit in world.kits.items():
        for file, wanted in (("shared", expected.shared), (name, expected.models[name])):
            found = ringfence.load(kit.runs / "latest" / f"{file}.model")
            assert found.score_table(files[0]).equals(wanted.score_table(files[0]))
        assert name in (kit.runs / "latest/report.html").read_text()


def test_a_private_run_names_categories_on_a_banks_own_card_only(world):
    settings = 'model = "scorecard"\n[training.settings]\nmonotone = ["x"]\nspecial = -999\n'
    assert world.begin(settings).run().state == "done"
    own, shared = (
        ringfence.load(world.kits["north"].runs / "latest" / f"{name}.model")
        for name in ("north", "shared")
    )
    assert b'"web"' in own.to_bytes()
    assert b'"web"' not in shared.to_bytes()
    assert shared.score_table(world.folder / "north.csv")["points"].n_unique() > 1


def test_fedavg_gives_the_in_process_model(world):
    training = (
        'exact = true\nmodel = "logistic"\n[training.settings]\nsolver = "fedavg"\nrounds = 3'
    )
    assert world.begin(training).run().state == "done"
    files = [world.folder / f"{name}.csv" for name in NAMES]
    options = {"settings": {"solver": "fedavg", "rounds": 3}, "exact": True, "compare": False}
    expected = ringfence.train(files, label="fraud", model="logistic", **options).shared
    found = ringfence.load(world.kits["north"].runs / "latest/shared.model")
    assert found.score_table(files[0]).equals(expected.score_table(files[0]))


BRIEF = 'exact = true\nmodel = "{}"\n{}\n[training.settings]\nrounds = 3\nstrategy = "{}"\n'


@pytest.mark.parametrize(
    ("model", "link", "strategy"), [("fedgat-dcnn", [], "fedprox"), ("er-gnn", ["visits"], "apfl")]
)
def test_a_neural_run_gives_each_bank_its_in_process_model(world, model, link, strategy):
    assert world.begin(BRIEF.format(model, f"link = {link}", strategy)).run().state == "done"
    files = [world.folder / f"{name}.csv" for name in NAMES]
    options = {"link": link, "settings": {"rounds": 3, "strategy": strategy}, "compare": False}
    expected = ringfence.train(files, label="fraud", exact=True, model=model, **options)
    for name, kit in world.kits.items():
        found = ringfence.load(kit.runs / "latest" / f"{name}.model")
        assert found.score_table(files[0]).equals(expected.models[name].score_table(files[0]))


def test_a_bank_offers_its_own_edges(world):
    edges = world.folder / "edges.csv"
    pl.DataFrame({"source": range(1999), "target": range(1, 2000)}).write_csv(edges)
    files = [world.folder / f"{name}.csv" for name in NAMES]
    for path, kit in zip(files, world.kits.values(), strict=True):
        pl.read_csv(path).with_row_index("ref").write_csv(path)
        set_policy(kit, columns='["ref", "fraud", "amount", "channel", "visits", "x", "z"]')
    training, text = QUICK + 'exact = true\nrelations = ["edges"]', 'id = "ref"\n' + JOB
    assert "Its own log says why" in world.begin(training, text).run().message
    for name in NAMES:
        world.start(name, edges=edges)
    assert world.begin(training, text).run().state == "done"
    options = {"label": "fraud", "id": "ref", "model": "logistic", "compare": False}
    expected = ringfence.train(files, exact=True, edges=edges, **options).models["north"]
    found = ringfence.load(world.kits["north"].runs / "latest/north.model")
    assert found.score_table(files[0]).equals(expected.score_table(files[0]))


def test_a_model_goes_to_peers_only_by_consent_and_survives_a_restart(world):
    for kit in world.kits.values():
        set_policy(kit, allow_exact_single_answers="true")
    apple = BRIEF.format("mlp", "", "apple")
    assert "allow_model_to_peers" in str(world.begin(apple).run())

    for kit in world.kits.values():
        set_policy(kit, allow_model_to_peers="true")
    own_file = world.kits["north"].runs / "latest/north.model"
    world.restart()
    assert world.begin(apple).run().state == "done"
    unbroken, n_calls = ringfence.load(own_file), len(world.sent)
    world.restart()
    world.begin(apple).kill_coordinator_at(n_calls - 6)
    world.restart()
    assert world.run().state == "done"
    assert ringfence.load(own_file).version == unbroken.version


def test_a_private_job_is_short_and_the_ledger_holds_the_very_bytes(world):
    status = world.begin().run()
    assert (status.state, world.spent()) == ("done", [1, 1, 1])
    assert len(world.sent) <= 100
    sent = [msgspec.msgpack.decode(replies["north"], type=Reply).answer for replies in world.heard]
    run, ledger = world.checkpoint.folder.name, world.kits["north"].ledger
    assert [ledger.recall(run, "north", n).message for n in range(status.round_trips)] == sent[2:-1]


def test_a_resumed_run_gets_the_stored_bytes_and_costs_nothing_more(world):
    world.begin(QUICK).kill_coordinator_at(20)
    before = world.heard
    world.restart()
    assert world.run().state == "done"
    assert world.heard[:20] == before
    assert world.spent() == [1, 1, 1]
    asked = world.kits["west"].ledger.answers(world.checkpoint.folder.name, "west")
    assert sum(answer.spend for answer in asked) == pytest.approx(0.99)


def test_a_used_number_with_other_content_is_refused(world):
    world.begin(QUICK).kill_coordinator_at(3)
    north, first = world.members["north"], world.sent[-1]["north"]
    envelope = msgspec.msgpack.decode(first, type=messages.Envelope)
    request = msgspec.msgpack.decode(msgspec.msgpack.decode(envelope.message, type=Ask).request)
    assert msgspec.msgpack.encode(north.handle(first)) == world.heard[-1]["north"]
    request["query"]["spend"] = 0.5
    assert north.handle(wrap(Ask(msgspec.msgpack.encode(request)))).refusal == "OUT_OF_ORDER"


def test_a_private_run_in_which_a_query_failed_cannot_be_tried_again(world):
    world.begin(QUICK).kill_coordinator_at(2)
    failing = GridCounts(features=(99,), grids=(np.zeros(1, "f4"),), spend=0.1)
    request = encode(Request(number=0, roster=NAMES, steps=(), query=failing))
    assert world.members["north"].handle(wrap(Ask(request))).refusal == "MALFORMED"
    world.restart()
    assert "north refused: the request's number" in world.run().message
    assert world.spent()[0] == 1


def test_a_run_cannot_be_resumed_on_other_rows(world):
    world.begin(QUICK).kill_coordinator_at(5)
    pl.read_csv(world.folder / "west.csv")[1:].write_csv(world.folder / "west.csv")
    world.restart()
    assert "west refused: its data" in world.run().message


def test_a_private_run_survives_a_lost_bank_and_then_a_lost_coordinator(world):
    world.begin(QUICK).silence("west", after=8)
    lose_west = world.meddle

    def meddle(replies):
        if len(world.sent) == 40:
            raise Killed
        return lose_west(replies)

    world.meddle = meddle
    with pytest.raises(Killed):
        world.run()
    world.restart()
    assert "did not get the model: west" in world.run().message
    assert all("west" not in sent for sent in world.sent)
    assert ringfence.load(world.checkpoint.model_file).record.protection.dropped == ("west",)


def test_an_exact_run_waits_for_a_lost_bank_and_then_goes_on(world):
    world.begin(QUICK + "exact = true").silence("south", after=6)
    status = world.run()
    assert (status.state, status.message) == ("waiting", "No answer came from south.")
    world.restart()
    assert world.run().state == "done"


def test_a_bank_that_only_ever_says_it_is_working_meets_a_deadline(world):
    busy = msgspec.msgpack.encode(Reply())
    world.begin(QUICK)
    Conductor(world.checkpoint, lambda envelopes: dict.fromkeys(envelopes, busy)).run()
    assert world.checkpoint.status.state == "waiting"


def test_a_robust_run_sets_aside_a_bank_with_flipped_labels(world):
    path = world.folder / "south.csv"
    pl.read_csv(path).with_columns(fraud=1 - pl.col("fraud")).write_csv(path)
    training = 'exact = true\naggregate = "median"'
    assert "second opt-in" in world.begin(training).run().message
    for kit in world.kits.values():
        set_policy(kit, allow_exact_single_answers="true")
    assert world.begin(training).run().state == "done"
    assert "unlike answers: south" in (world.kits["north"].runs / "latest/report.html").read_text()


@pytest.mark.parametrize(
    ("policy", "training", "message"),
    [
        ({"most_epsilon_a_run": 0.5}, "", "larger than its policy allows"),
        ({"most_epsilon_in_total": 0.5}, "", "pass its cap"),
        ({"most_epsilon_in_total": "nan"}, "", "could not read or run"),
        ({"allow_exact_sums": "false"}, "exact = true", "does not allow exact sums"),
        ({"fewest_members": 3}, 'banks = ["north", "south"]', "too few members"),
        ({"fewest_colluders": 2}, "", "fewer colluders"),
        ({"columns": '["fraud", "X", "amount", "visits"]'}, "", "these columns: channel, z"),
        ({"account": '"card"'}, "", "account or time is not the column"),
        ({"west": f'"{Identity().public.hex()}"'}, "", "mask key is not signed"),
    ],
)
def test_one_banks_refusal_names_it_and_costs_nobody_anything(world, policy, training, message):
    set_policy(world.kits["south"], **policy)
    status = world.begin(training).run()
    assert status.state == "failed"
    assert status.message.startswith("south refused")
    assert re.search(message, status.message)
    assert world.spent() == [0, 0, 0]


def test_two_runs_that_share_a_budget_never_overspend_it(world):
    for kit in world.kits.values():
        set_policy(kit, most_epsilon_in_total=1.5)
    first, second = world.begin(QUICK), World(world.folder).begin(QUICK)

    def overtake(replies):  # both have been let in when the first one spends
        if len(second.sent) == 2:
            assert first.run().state == "done"
        return replies

    second.meddle = overtake
    assert "pass its cap" in second.run().message
    assert world.spent() == [1, 1, 1]


@pytest.mark.parametrize(
    "role", ['time = "amount"', 'time = "visits"\ntime_unit = 1e12', 'account = "visits"']
)
def test_a_job_cannot_choose_the_columns_that_the_ledger_adds_up_by(world, role):
    set_policy(world.kits["north"], time='"visits"')
    message = world.begin("", role + "\n" + JOB).run().message
    assert "north refused: the job's account or time" in message


def test_a_period_without_times_cannot_get_round_the_cap(world):
    wanted = job(world.folder)
    msgspec.structs.force_setattr(terms := wanted.terms(NAMES), "period", (0.0, 1.0))
    join = Join(terms, Fitting.of(wanted.plan))
    assert world.members["north"].handle(wrap(join)).refusal == "MALFORMED"


def test_joining_again_does_not_tell_which_period_has_changed(world):
    set_policy(world.kits["north"], time='"visits"')
    wanted = job(world.folder, 'period = "900..999"', 'time = "visits"\n' + JOB)
    join = wrap(Join(wanted.terms(NAMES), Fitting.of(wanted.plan)))
    assert world.members["north"].handle(join).answer
    path = world.folder / "north.csv"
    pl.read_csv(path).with_columns(pl.col("x") + 1).write_csv(path)
    assert world.members["north"].handle(join).refusal == "DATA_CHANGED"


@pytest.mark.parametrize(
    ("training", "steps", "refusal"),
    [
        ("", [Undersample(label=0, kept=0.5, seed=seed) for seed in (0, 1)], "MALFORMED"),
        ("exact = true", [Repeat(label=0, times=1e4, seed=0)], "MEMORY"),
    ],
)
def test_resampling_can_neither_single_out_a_row_nor_fill_the_memory(
    world, training, steps, refusal
):
    world.begin(training).kill_coordinator_at(2)
    request = encode(Request(number=0, roster=NAMES, steps=tuple(steps), query=None))
    assert world.members["north"].handle(wrap(Ask(request))).refusal == refusal


def test_a_graph_too_large_to_keep_is_refused_only_where_that_leaks_nothing(
    world, monkeypatch, caplog
):
    monkeypatch.setattr("ringfence.workflows.graphs.LARGEST_FILE", 100)
    linked = QUICK + 'link = ["visits"]\n'
    world.begin(linked).kill_coordinator_at(3)
    assert "its graph takes" in caplog.text
    assert world.spent() == [1, 1, 1]
    world.restart()
    assert "Its own log says why" in world.begin(linked + "exact = true").run().message


def test_a_site_reaches_the_processes_of_a_job_whole(world, monkeypatch):
    monkeypatch.chdir(world.folder)
    kit, here = world.kits["north"], world.folder
    site = Site(kit, "north.csv", Path("out"), mapping=Path("north.toml"))
    found = Site.from_json(site.to_json())
    assert found == Site(kit, f"{here}/north.csv", here / "out", mapping=here / "north.toml")
    assert Site.from_json(Site(kit, "s3a://lake/rows", here).to_json()).data == "s3a://lake/rows"


def test_a_period_with_no_rows_is_not_given_away_by_a_refusal(world):
    for kit in world.kits.values():
        set_policy(kit, time='"visits"')
    assert (
        world.begin(QUICK + 'period = "900..999"', 'time = "visits"\n' + JOB).run().state == "done"
    )


def test_no_model_is_taken_from_a_run_that_asked_nothing(world):
    world.begin(QUICK).kill_coordinator_at(2)
    assert world.members["north"].handle(wrap(Finish(b""))).refusal == "OUT_OF_ORDER"


def test_another_version_or_schema_is_named(world, monkeypatch):
    path = world.folder / "west.csv"
    pl.read_csv(path).drop("z").write_csv(path)
    assert world.begin().run().message == "west refused: its file does not have these columns: z."
    monkeypatch.setattr(member, "VERSION", "9.9")
    assert (
        "north refused: it runs another version of Ringfence: 9.9." in world.begin().run().message
    )


def test_a_bad_file_leaves_as_a_code_and_is_explained_only_at_the_bank(world, caplog):
    path = world.folder / "west.csv"
    pl.read_csv(path).with_columns(fraud=pl.lit(PLANTED)).write_csv(path)
    assert "Its own log says why" in world.begin().run().message
    assert not any(PLANTED.encode() in replies["west"] for replies in world.heard)
    assert "--positive" in caplog.text


def test_a_schema_that_does_not_follow_from_the_job_is_refused(world):
    wanted = job(world.folder)
    terms = wanted.terms(NAMES)
    extra = msgspec.structs.replace(terms.schema.features[0], name="secret")
    schema = msgspec.structs.replace(terms.schema, features=(*terms.schema.features, extra))
    for change in ({"schema": schema}, {"run": "../../elsewhere"}):
        join = Join(msgspec.structs.replace(terms, **change), Fitting.of(wanted.plan))
        assert world.members["north"].handle(wrap(join)).refusal == "MALFORMED"


def test_a_model_swapped_after_training_gets_no_weight(world):
    world.begin(QUICK + "exact = true").run()
    good = ringfence.load(world.checkpoint.model_file)
    bad = Model(msgspec.structs.replace(good._contents, blend=good.blend.scaled(-1.0)))
    world.members["north"].handle(wrap(Finish(bad.to_bytes())))
    own = ringfence.load(world.kits["north"].runs / "latest/north.model")
    assert own.record.shared_weight < 0.05


def test_a_bank_that_makes_its_own_keys_gets_a_kit_with_none(tmp_path):
    public, _ = make_keys("north", tmp_path / "north")
    _, north, south = make_kits([str(public), "south"], tmp_path / "kits", host="localhost", port=1)
    assert not list(north.folder.rglob("*.key"))
    own = Kit(tmp_path / "north")
    assert read_rules(south.policy_file).identities()["north"] == own.identity().public
    certified = utils.load_crt(north.workspace / "startup/client.crt").public_key()
    assert certified == utils.load_private_key_file(own.tls_key_file).public_key()
    assert all(key.stat().st_mode & 0o077 == 0 for key in tmp_path.rglob("*.key"))


def test_an_expired_certificate_is_a_clear_refusal(world):
    private, public = utils.generate_keys()
    dates = {"not_valid_before": datetime(2020, 1, 1, tzinfo=UTC)}
    dates["not_valid_after"] = dates["not_valid_before"] + timedelta(days=1)
    old = utils.generate_cert(
        utils.Identity("north"), utils.Identity("x"), private, public, **dates
    )
    (world.kits["north"].workspace / "startup/client.crt").write_bytes(utils.serialize_cert(old))
    with pytest.raises(ringfence.RingfenceError, match="expired on 2020-01-02"):
        world.kits["north"].require_valid_certificates()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB + "epsilom = 2", "unknown field `epsilom`"),
        (JOB + "epsilon = -1", "epsilon must be"),
        ('label = "fraud"', r"under \[types\]"),
        (JOB + 'start = "old.model"', "no defence"),
        ("label = ", "Cannot use the job file"),
        (JOB + 'banks = ["north", "east"]', "two or more of: north, south, west"),
    ],
)
def test_a_bad_job_file_gets_a_message(tmp_path, text, message):
    with pytest.raises(ringfence.RingfenceError, match=message):
        job(tmp_path, text=text).terms(NAMES)


def shift_test(world, training=""):
    """South keeps its amounts in another unit."""
    path = world.folder / "south.csv"
    pl.read_csv(path).with_columns(pl.col("amount") * 100).write_csv(path)
    wanted = world.begin(training).checkpoint.order.job.shift_test()
    world.checkpoint = Checkpoint.create(world.coordinator, wanted)
    return world


def test_an_exact_shift_test_needs_the_second_opt_in_and_equals_the_in_process_one(world):
    assert "second opt-in" in shift_test(world, "exact = true").run().message
    assert not any(kit.ledger.debits() for kit in world.kits.values())
    for kit in world.kits.values():
        set_policy(kit, allow_exact_single_answers="true")
    assert world.run().state == "done"
    files = [world.folder / f"{name}.csv" for name in NAMES]
    found, expected = (
        world.checkpoint.shift_report,
        ringfence.shift(files, label="fraud", exact=True),
    )
    assert found.dropped == ("amount",)
    assert (found.banks, found.features) == (expected.banks, expected.features)
    assert found.left_each_bank == expected.left_each_bank


def test_a_private_shift_test_waits_for_a_bank_and_is_paid_for_once(world):
    shift_test(world).silence("west", after=8)
    assert world.run().state == "waiting"
    world.restart()
    assert world.run().state == "done"
    report = world.checkpoint.shift_report
    assert (report.dropped, report.silent, report.confidential) == (("amount",), (), False)
    assert world.spent() == [1, 1, 1]
    asked = world.kits["west"].ledger.answers(world.checkpoint.folder.name, "west")
    assert report.left_each_bank == disclosures(asked)
    page = (world.checkpoint.folder / "report.html").read_text()
    assert PLANTED not in page and "until 1 feature is dropped" in page


def test_a_job_file_can_drop_shifted_columns(world):
    shift_test(world).begin(QUICK + 'drop_shifted = true\nimbalance = "undersample"')
    assert world.run().state == "done"
    assert world.checkpoint.shift_report.dropped == ("amount",)
    shared, rows = (
        ringfence.load(world.checkpoint.model_file),
        pl.read_csv(world.folder / "west.csv"),
    )
    assert shared.score_table(rows).equals(shared.score_table(rows.with_columns(amount=1.0)))


def test_a_banks_mapping_and_its_misfits_stay_at_the_bank(world):
    south, kit = world.folder / "south.csv", world.kits["south"]
    agreed = pl.read_csv(south)
    own = agreed.with_columns(pl.col("visits") * 1000).rename({"visits": PLANTED})
    own.write_csv(south)
    (mapping := world.folder / "south.toml").write_text(
        f'[visits]\ncolumn = "{PLANTED}"\ntimes = 0.001'
    )
    world.start("south", mapping=mapping)
    # A refusal would tell the coordinator that the bank has other channels.
    training = QUICK + 'exact = true\n[values]\nchannel = ["web"]'
    assert world.begin(training).run().state == "done"
    assert not any(PLANTED.encode() in r for replies in world.heard for r in replies.values())
    model, shared = (ringfence.load(kit.runs / f"latest/{n}.model") for n in ("south", "shared"))
    assert not shared.mapping
    assert np.array_equal(model.encode(own[:9]), shared.encode(agreed[:9]), equal_nan=True)
    assert "none of the declared values" in (kit.runs / "latest/report.html").read_text()


def test_a_declaration_cannot_reach_a_column_that_is_not_offered(world):
    set_policy(world.kits["south"], columns='["fraud", "amount", "channel", "x", "z"]')
    text = JOB.replace('visits = "number"', "")
    assert "visits" in world.begin(QUICK + "[intervals]\nvisits = [2]", text).run().message
    assert world.spent() == [0, 0, 0]
