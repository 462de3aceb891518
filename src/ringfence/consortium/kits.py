"""The folders that the coordinator and each bank run from."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self

import msgspec
from cryptography import x509

from ringfence.errors import RingfenceError
from ringfence.privacy.keys import Identity
from ringfence.privacy.ledger import Ledger

COORDINATOR = "coordinator"
OPERATOR = "operator@ringfence.invalid"  # FLARE names its administrators by an address

Role = Literal["coordinator", "bank"]


class About(msgspec.Struct, frozen=True, kw_only=True):
    role: Role
    name: str
    address: str
    members: tuple[str, ...]


@dataclass(frozen=True)
class Kit:
    folder: Path

    @classmethod
    def open(cls, folder: Path, role: Role) -> Self:
        kit = cls(folder.resolve())
        try:
            found = kit.about.role
        except (OSError, msgspec.DecodeError):
            raise RingfenceError(
                f"{folder} is not a kit. Give a folder that `ringfence consortium init` made."
            ) from None
        if found != role:
            raise RingfenceError(f"{folder} is a {found}'s kit, and this command needs a {role}'s.")
        return kit

    @property
    def about(self) -> About:
        return msgspec.json.decode(self.about_file.read_bytes(), type=About)

    @property
    def about_file(self) -> Path:
        return self.folder / "kit.json"

    @property
    def workspace(self) -> Path:
        """FLARE's folder. Nothing that comes from the bank's rows is ever put in it."""
        return self.folder / "flare"

    @property
    def operator(self) -> Path:
        return self.folder / "operator"

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    @property
    def policy_file(self) -> Path:
        return self.folder / "policy.toml"

    @property
    def identity_file(self) -> Path:
        return self.folder / "identity.key"

    @property
    def tls_key_file(self) -> Path:
        return self.workspace / "startup" / "client.key"

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.folder / "ledger.db")

    def identity(self) -> Identity:
        if not (self.identity_file.is_file() and self.tls_key_file.is_file()):
            raise RingfenceError(
                f"{self.folder} has no private keys. Copy the kit's files into the folder that "
                "`ringfence bank keys` made, and start from there."
            )
        return Identity(self.identity_file.read_bytes())

    def require_valid_certificates(self) -> None:
        """FLARE would only fail to connect, again and again."""
        startup = self.workspace / "startup"
        root = x509.load_pem_x509_certificate((startup / "rootCA.pem").read_bytes())
        for path in startup.glob("*.crt"):
            certificate = x509.load_pem_x509_certificate(path.read_bytes())
            expiry = min(certificate.not_valid_after_utc, root.not_valid_after_utc)
            if expiry < datetime.now(UTC):
                raise RingfenceError(
                    f"The certificate {path} expired on {expiry:%Y-%m-%d}. The operator must make "
                    "new kits with `ringfence consortium init`. Keep the ledger and the policy."
                )


def write_secret(path: Path, secret: bytes) -> None:
    """Make a file that only its owner can read. An existing one is never replaced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(secret)
        file.flush()
        os.fsync(file.fileno())


def require_flare() -> None:
    if find_spec("nvflare") is None:
        raise RingfenceError(
            "This needs NVIDIA FLARE. In the Ringfence checkout, run: pip install '.[consortium]'"
        )
