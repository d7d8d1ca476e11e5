"""Another address for a loopback server, which records what it is sent, and may speak TLS."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from ipaddress import ip_address
from urllib.parse import urlsplit

import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Front:
    def __init__(self, behind, tls=None):
        self._behind, self._tls = urlsplit(behind), tls
        self.url, self.connections, self.heard = None, 0, ""

    async def serve(self, task_status=trio.TASK_STATUS_IGNORED):
        async with trio.open_nursery() as nursery:
            serve = partial(trio.serve_tcp, self._handle, 0, host="127.0.0.1")
            (listener,) = await nursery.start(serve)
            self.origin = (
                f"http{'s' * bool(self._tls)}://127.0.0.1:{listener.socket.getsockname()[1]}"
            )
            self.url = self.origin + self._behind.path
            task_status.started(self)

    async def _handle(self, client):
        async def carry(source, sink):
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                async for data in source:
                    self.heard += data.decode("latin-1") if source is client else ""
                    await sink.send_all(data)
            nursery.cancel_scope.cancel()

        self.connections += 1
        if self._tls:
            client = trio.SSLStream(client, self._tls, server_side=True, https_compatible=True)
        server = await trio.open_tcp_stream("127.0.0.1", self._behind.port)
        async with server, trio.open_nursery() as nursery:
            nursery.start_soon(carry, client, server)
            nursery.start_soon(carry, server, client)


class Authority:
    """One that no system trusts. Its certificate is in `file`."""

    def __init__(self, folder):
        self.file, self._key = folder / "authority.pem", ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        is_one = x509.BasicConstraints(ca=True, path_length=None)
        self.file.write_bytes(self._sign("Authority", self._key, 1, is_one, usage))

    def server(self, address="127.0.0.1", days_left=1):
        key, file = ec.generate_private_key(ec.SECP256R1()), self.file.with_name("server.pem")
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        file.write_bytes(
            key.private_bytes(PEM, *plain) + self._sign("Server", key, days_left, names)
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        return context

    def _sign(self, name, key, days_left, *extensions):
        now, public = datetime.now(UTC), key.public_key()
        builder = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=Authority"),
            x509.Name.from_rfc4514_string(f"CN={name}"),
            public,
            x509.random_serial_number(),
            now - timedelta(days=9),
            now + timedelta(days=days_left),
        )
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (signer, x509.SubjectKeyIdentifier.from_public_key(public)):
            builder = builder.add_extension(extension, critical=False)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=True)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)
