"""Where a sandbox may connect. These are pure rules."""

from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from attrs import frozen

Address = IPv4Address | IPv6Address

LOCALHOST = "localhost"
UNLISTED = "is not among the hosts that the policy allows"
OWN = "is on this machine"
LINK_LOCAL = "is a link-local address"
PRIVATE = "is on a private network"

_RANGES = {
    OWN: ("0.0.0.0/8", "127.0.0.0/8", "::/127"),
    # With the addresses at which Azure, Alibaba, Oracle and AWS also serve a machine's secrets.
    LINK_LOCAL: (
        *("169.254.0.0/16", "fe80::/10", "224.0.0.0/3", "ff00::/8"),
        *("168.63.129.16/32", "100.100.100.200/32", "192.0.0.0/24", "fd00:ec2::/32"),
    ),
    # Not the ranges for examples and benchmarks, into which VPNs and caches map the internet.
    PRIVATE: ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/6"),
}
_NETWORKS = [(ip_network(each), why) for why, ranges in _RANGES.items() for each in ranges]
_NAT64 = ip_network("64:ff9b::/96")


def canonical(host: str) -> str:
    host = host.lower().strip("[]").rstrip(".")
    with suppress(ValueError):
        host = str(ip_address(host))
    return LOCALHOST if host in ("127.0.0.1", "::1") or host.endswith(".localhost") else host


def split(entry: str) -> tuple[str, int | None]:
    """`HOST[:PORT]`, where an IPv6 address is in brackets."""
    host, _, port = entry.rpartition(":")
    return (canonical(host), int(port)) if host and port.isdecimal() else (canonical(entry), None)


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _entries_for(entries: Collection[str], host: str, port: int) -> list[str]:
    return [
        name
        for name, only in map(split, entries)
        if only in (None, port) and (name == host or (name[0] == "*" and host.endswith(name[1:])))
    ]


def off_the_internet(address: Address) -> str | None:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return next((why for network, why in _NETWORKS if address in network), None)


@frozen
class Rules:
    listed: Collection[str] | None
    """None is the whole internet."""
    granted: Collection[str] = ()
    indexes: Collection[str] = ()
    """The hosts that the user's own settings get packages from."""

    @property
    def named(self) -> list[str]:
        return [*self.granted, *(self.listed or ())]

    def against_name(self, host: str, port: int) -> str | None:
        """Asked first, since even to look a name up tells it to somebody."""
        if _entries_for(self.named, host, port):
            return None
        return OWN if host == LOCALHOST else None if self.listed is None else UNLISTED

    def against_address(self, host: str, port: int, address: Address, is_own: bool) -> str | None:
        """A name that the user wrote out may lead anywhere, and a pattern to their own network."""
        entries = _entries_for(self.named, host, port)
        why = off_the_internet(address)
        why = OWN if is_own and why != LINK_LOCAL else why
        if host in entries or (why == PRIVATE and (entries or host in self.indexes)):
            return None
        return why
