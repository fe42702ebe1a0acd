"""Keys, self-signed certificates, and the card on which a node shows its certificate."""

import base64
import hashlib
import json
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from veilboost_common.errors import InputError
from veilboost_common.node.names import Name
from veilboost_common.node.settings import Address, Role
from veilboost_common.node.validation import validated

# Certificates are pinned, so the host name in them proves nothing. One fixed name lets a node
# move, or sit behind a proxy, and keep its identity.
SERVER_NAME = "veilboost"
_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(days=1)
_MAX_CARD_BYTES = 1 << 16


def fingerprint(certificate: str) -> str:
    """The SHA-256 of a PEM certificate, as `openssl x509 -fingerprint -sha256` computes it."""
    body = "".join(line for line in certificate.splitlines() if not line.startswith("-----"))
    return hashlib.sha256(base64.b64decode(body)).hexdigest()


class Card(BaseModel):
    """Public. Whoever can replace it on its way to a partner can pose as this node."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    name: Name
    role: Role
    address: Address
    certificate: str

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.certificate)


def read_card(path: Path) -> Card:
    try:
        with path.open("rb") as file:
            values = json.loads(file.read(_MAX_CARD_BYTES))
    except OSError as error:
        raise InputError(f"cannot read the card {path}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{path} is not a card.json that `veilboost init` wrote") from None
    return validated(Card, values, file=path)


# cryptography is imported where it is used: most commands never make or inspect a certificate.


def checked_certificate(card: Card) -> str:
    """The card's certificate in canonical form. One that could vouch for others is refused."""
    from cryptography import x509
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        (certificate,) = x509.load_pem_x509_certificates(card.certificate.encode())
        certificate.verify_directly_issued_by(certificate)
        constraints = certificate.extensions.get_extension_for_class(x509.BasicConstraints)
    except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
        raise InputError(f"the certificate on the card of {card.name} is damaged") from None
    if constraints.value.ca:
        raise InputError(f"the card of {card.name} holds an authority's certificate, not a node's")
    if certificate.not_valid_after_utc < datetime.now(UTC):
        raise InputError(f"the certificate on the card of {card.name} has expired")
    return certificate.public_bytes(Encoding.PEM).decode()


def new_credential() -> tuple[str, str]:
    """A private key and its certificate, both PEM."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    # TLS libraries look trusted certificates up by subject, so no two may have the same.
    subject = x509.Name.from_rfc4514_string(f"CN={SERVER_NAME} {secrets.token_hex(16)}")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret.decode(), certificate.public_bytes(pem).decode()
