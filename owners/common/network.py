"""Rules about servers: which are on this machine, and what to do about a refused certificate."""

import ipaddress
import os
import ssl
from urllib.parse import SplitResult


def is_loopback(url: SplitResult) -> bool:
    host = url.hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


# What to do about a server whose certificate is refused. To try again would not help.


# OpenSSL's codes, and below zero, those of macOS.
_OUT_OF_DATE = (9, 10, -67818)
_OF_ANOTHER_HOST = (62, 64, -67602)
_RESTART = "`creche stop`, or for the service, your `creche service install` again"


def advice(error: BaseException | None) -> str | None:
    """None unless a certificate is behind the error. It has no full stop at its end."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    if not isinstance(error, ssl.SSLCertVerificationError):
        return None
    why = f"its certificate is refused ({error.verify_message.removesuffix('.')})"
    if error.verify_code in _OUT_OF_DATE:
        return f"{why}. Check this machine's clock, or have the certificate renewed"
    if error.verify_code in _OF_ANOTHER_HOST:
        return f"{why}. It was issued for another name, so check the URL"
    way = "export SSL_CERT_FILE as a PEM file of that authority and the usual ones"
    if file := os.environ.get("SSL_CERT_FILE"):
        way = f"add it to {file}, which as SSL_CERT_FILE holds all that creche trusts"
    return f"{why}. To trust its authority, {way}. Then run {_RESTART}"
