"""`ringfence consortium init` and `ringfence bank keys`: kits, from FLARE's provisioning."""

import re
import shutil
from collections.abc import Sequence
from logging import getLogger
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from cryptography.hazmat.primitives import serialization
from nvflare.lighter import utils
from nvflare.lighter.constants import CtxKey
from nvflare.lighter.ctx import ProvisionContext
from nvflare.lighter.entity import Participant, Project
from nvflare.lighter.impl.cert import CertBuilder
from nvflare.lighter.impl.static_file import StaticFileBuilder
from nvflare.lighter.impl.workspace import WorkspaceBuilder
from nvflare.lighter.provisioner import Provisioner

from ringfence.consortium.house_rules import draft_rules
from ringfence.consortium.kits import COORDINATOR, OPERATOR, About, Kit, write_secret
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError
from ringfence.privacy.keys import Identity
from ringfence.workflows.sources import require_bank_names

ORGANISATION = "ringfence"


class Application(msgspec.Struct, frozen=True, kw_only=True):
    """The public halves of a bank's own keys."""

    bank: str
    identity: str  # in hexadecimal
    tls_key: str  # PEM


def make_keys(bank: str, folder: Path) -> tuple[Path, Application]:
    """Make a bank's private keys in `folder`, and the file for the operator beside them."""
    _require_names([bank])
    kit, identity, (private, public) = Kit(folder), Identity(), utils.generate_keys()
    if kit.identity_file.exists():
        raise RingfenceError(f"{folder} has keys already. Keep them, or choose another --out.")
    folder.mkdir(0o700, parents=True, exist_ok=True)  # it will hold the ledger and the models
    write_secret(kit.identity_file, identity.private)
    write_secret(kit.tls_key_file, utils.serialize_pri_key(private))
    pem = public.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    application = Application(bank=bank, identity=identity.public.hex(), tls_key=pem.decode())
    path = folder / "public-keys.json"
    path.write_bytes(msgspec.json.format(msgspec.json.encode(application)))
    return path, application


def make_kits(
    banks: Sequence[str], out: Path, *, host: str, port: int, roles: Roles | None = None
) -> list[Kit]:
    """Each of `banks` is a name, or the file from `make_keys` if the bank keeps its own keys."""
    if out.exists() and any(out.iterdir()):
        raise RingfenceError(
            f"{out} is not empty, and a kit may hold a ledger. Choose a new --out."
        )
    with TemporaryDirectory() as scratch:
        staged = Path(scratch, "kits")
        applications = [
            _read_application(Path(bank))
            if bank.endswith(".json")
            else make_keys(bank, staged / bank)[1]
            for bank in banks
        ]
        names = [application.bank for application in applications]
        _require_names(names)
        if len(names) < 2:
            raise RingfenceError("A consortium needs two banks or more. Name each one.")
        # The authority's private key goes with the scratch folder: no certificate can be added.
        made = _provision(Path(scratch), host, port, names)
        flare = Path(made[CtxKey.CURRENT_PROD_DIR])

        def finish(kit: Kit, about: About, source: str) -> None:
            shutil.copytree(flare / source, kit.workspace, dirs_exist_ok=True)
            kit.about_file.write_bytes(msgspec.json.encode(about))
            kit.folder.chmod(0o700)

        about = About(
            role="coordinator", name=COORDINATOR, address=f"{host}:{port}", members=tuple(names)
        )
        shutil.copytree(flare / OPERATOR, Kit(staged / COORDINATOR).operator)
        finish(Kit(staged / COORDINATOR), about, host)
        identities = {a.bank: bytes.fromhex(a.identity) for a in applications}
        for application in applications:
            bank, kit = application.bank, Kit(staged / application.bank)
            _certify(application, flare / bank / "startup", made)
            finish(kit, msgspec.structs.replace(about, role="bank", name=bank), bank)
            kit.policy_file.write_text(draft_rules(bank, identities, roles or Roles()), "utf-8")
        shutil.copytree(staged, out, dirs_exist_ok=True)
    return [Kit(out / name) for name in (COORDINATOR, *names)]


def _provision(scratch: Path, host: str, port: int, banks: list[str]) -> ProvisionContext:
    try:
        participants = [
            Participant("server", host, ORGANISATION, {"fed_learn_port": port}),
            Participant("admin", OPERATOR, ORGANISATION, {"role": "project_admin"}),
            *(Participant("client", bank, ORGANISATION) for bank in banks),
        ]
        project = Project(ORGANISATION, "A Ringfence consortium", participants)
    except ValueError as error:
        raise RingfenceError(f"FLARE cannot use this --host or a bank's name: {error}") from None
    builders = [WorkspaceBuilder(), StaticFileBuilder(config_folder="config"), CertBuilder()]
    made = Provisioner(str(scratch), builders).provision(project, logger=getLogger(__name__))
    if made.get(CtxKey.BUILD_ERROR):
        raise RingfenceError("FLARE could not make the kits. Its message is above.")
    return made


def _certify(application: Application, startup: Path, made: ProvisionContext) -> None:
    """Put a certificate for the bank's own key in place of the pair that FLARE made."""
    certificate = utils.generate_cert(
        subject=utils.Identity(application.bank, ORGANISATION),
        issuer=utils.Identity(ORGANISATION),
        signing_pri_key=made[CtxKey.ROOT_PRI_KEY],
        subject_pub_key=serialization.load_pem_public_key(application.tls_key.encode()),
    )
    (startup / "client.crt").write_bytes(utils.serialize_cert(certificate))
    (startup / "client.key").unlink()


def _read_application(path: Path) -> Application:
    try:
        application = msgspec.json.decode(path.read_bytes(), type=Application)
        serialization.load_pem_public_key(application.tls_key.encode())
        bytes.fromhex(application.identity)
    except (OSError, ValueError, msgspec.DecodeError):
        raise RingfenceError(
            f"Cannot read {path}. Use the file from `ringfence bank keys`."
        ) from None
    return application


def _require_names(names: list[str]) -> None:
    require_bank_names(names)
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,62}", name, re.ASCII) or name in (
            "server",
            COORDINATOR,
        ):
            raise RingfenceError(
                f"{name!r} cannot name a member. Use letters, digits and dashes, and neither "
                "'server' nor 'coordinator'."
            )
