"""A certificate authority of a test's own."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, directory):
        self._directory = directory
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.file = directory / "authority.pem"
        self.file.write_bytes(
            self._sign("authority", self._key, x509.BasicConstraints(True, 0), usage)
        )

    def issue(self, host):
        """Returns the `[tls]` table, with the whole chain in `cert`."""
        key = ec.generate_private_key(ec.SECP256R1())
        files = {"cert": self._directory / f"{host}.pem", "key": self._directory / f"{host}.key"}
        leaf = self._sign(host, key, x509.SubjectAlternativeName([x509.DNSName(host)]))
        files["cert"].write_bytes(leaf + self.file.read_bytes())
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        files["key"].write_bytes(key.private_bytes(PEM, *plain))
        return files

    def _sign(self, name, key, *extensions):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=2),
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)
