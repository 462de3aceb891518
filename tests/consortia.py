"""Kits, files and jobs for three made-up banks."""

import re

from tables import dealt, payments

from ringfence.consortium.jobs import read_job
from ringfence.consortium.provisioning import make_kits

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
