"""Kits, files and jobs for three made-up banks."""

import re

import msgspec
import pytest
from tables import dealt, payments

from ringfence.consortium.checkpoints import Checkpoint
from ringfence.consortium.conductor import Conductor
from ringfence.consortium.jobs import Patience, read_job
from ringfence.consortium.kits import Kit
from ringfence.consortium.member import Member
from ringfence.consortium.provisioning import make_kits
from ringfence.consortium.site import Site

NAMES = ("north", "south", "west")
PLANTED = "zq-planted-7731"
JOB = """
label = "fraud"
[types]
amount = "number"
channel = "category"
visits = "number"
x = "number"
z = "number"
[patience]
silence = 5
comeback = 90
[training]
"""


def set_up(folder, port=1):
    """The coordinator's kit, and the banks' by name. Each bank's rows are in `<name>.csv`."""
    frame = payments(6000)
    frame[0, "channel"] = PLANTED
    for name, rows in zip(NAMES, dealt(frame, 3).values(), strict=True):
        rows.write_csv(folder / f"{name}.csv")
    coordinator, *kits = make_kits(
        NAMES, folder / "kits", host="localhost", port=port, roles=job(folder).plan.roles
    )
    for kit in kits:
        set_policy(kit, allow_exact_sums="true", fewest_members=2)
    return coordinator, dict(zip(NAMES, kits, strict=True))


def set_policy(kit, **settings):
    text = kit.policy_file.read_text()
    for key, value in settings.items():
        text, found = re.subn(rf"(?m)^(# )?{key} = .*$", f"{key} = {value}", text)
        assert found == 1
    kit.policy_file.write_text(text)


def job(folder, training="", text=JOB):
    (folder / "job.toml").write_text(text + training)
    return read_job(folder / "job.toml")


class Killed(BaseException):
    pass


class World:
    """The kits that `set_up` made in a folder, with function calls for a network."""

    def __init__(self, folder):
        self.folder, self.coordinator = folder, Kit(folder / "kits/coordinator")
        self.kits = {name: Kit(folder / "kits" / name) for name in NAMES}
        self.restart()

    def restart(self):
        self.members = {}
        for name in NAMES:
            self.start(name)
        self.sent, self.heard = [], []
        self.meddle = lambda replies: replies

    def start(self, bank, **options):
        kit = self.kits[bank]
        self.members[bank] = Member(
            Site(kit, str(self.folder / f"{bank}.csv"), kit.runs, **options)
        )

    def line(self, envelopes):
        self.sent.append(dict(envelopes))
        replies = {
            b: msgspec.msgpack.encode(self.members[b].handle(e)) for b, e in envelopes.items()
        }
        self.heard.append(replies)
        return self.meddle(replies)

    def begin(self, training="", text=JOB):
        brief = Patience(silence=0.01, answer=2)
        wanted = msgspec.structs.replace(job(self.folder, training, text), patience=brief)
        self.checkpoint = Checkpoint.create(self.coordinator, wanted)
        return self

    def run(self):
        Conductor(self.checkpoint, self.line).run()
        return self.checkpoint.status

    def kill_coordinator_at(self, call):
        def meddle(replies):
            if len(self.sent) == call:
                raise Killed
            return replies

        self.meddle = meddle
        with pytest.raises(Killed):
            self.run()

    def silence(self, bank, after):
        self.meddle = lambda replies: {
            b: reply for b, reply in replies.items() if b != bank or len(self.sent) <= after
        }

    def spent(self):
        return [kit.ledger.spent(name).epsilon for name, kit in self.kits.items()]
