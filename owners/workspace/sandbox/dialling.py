"""Connecting on a sandbox's behalf: to an address that the rules allow, or by the user's proxy."""

import socket
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import h11
import trio

from owners.workspace.sandbox import hosts

CONNECT_SECONDS_MAX = 30.0
NEXT_ADDRESS_SECONDS = 0.25
ADDRESSES_MAX = 8
HEAD_BYTES_MAX = 64 * 1024

_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Forbidden(Exception):
    """The message is why, as in "is on this machine"."""


def proxy_for(
    environment: Mapping[str, str], scheme: str, host: str, port: int
) -> SplitResult | None:
    def setting(name: str) -> str:
        return environment.get(f"{name}_proxy") or environment.get(f"{name.upper()}_PROXY", "")

    is_direct = host == hosts.LOCALHOST or proxy_bypass_environment(
        hosts.join(host, port), {"no": setting("no")}
    )
    if is_direct or not (url := setting(scheme) or setting("all")):
        return None
    if (proxy := urlsplit(url if "://" in url else f"http://{url}")).scheme not in _PROXY_PORTS:
        raise OSError(f"a proxy must be one of {', '.join(_PROXY_PORTS)}")
    return proxy


def _is_own(address: str) -> bool:
    """The route to an address of this machine's starts at that address. Nothing is sent."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((address, 9))
        return bool(probe.getsockname()[0] == address)
    return False


async def permitted_addresses(rules: hosts.Rules, host: str, port: int) -> list[str]:
    """They are what is dialled, so a name cannot change its answer after the check."""
    if why := rules.against_name(host, port):
        raise Forbidden(why)
    found = await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    verdicts = {
        address: rules.against_address(host, port, ip_address(address), _is_own(address))
        for address in (str(each[4][0]) for each in found)
    }
    if all(verdicts.values()):
        raise Forbidden(next(iter(verdicts.values())))
    return [address for address, why in verdicts.items() if why is None][:ADDRESSES_MAX]


async def first_to_answer(addresses: Sequence[str], port: int) -> trio.SocketStream:
    streams: list[trio.SocketStream] = []
    errors: list[OSError] = []

    async def attempt(address: str, failed: trio.Event) -> None:
        try:
            streams.append(await trio.open_tcp_stream(address, port))
            nursery.cancel_scope.cancel()
        except OSError as error:
            errors.append(error.__cause__ if isinstance(error.__cause__, OSError) else error)
            failed.set()

    try:
        async with trio.open_nursery() as nursery:
            for address in addresses:
                nursery.start_soon(attempt, address, failed := trio.Event())
                with trio.move_on_after(NEXT_ADDRESS_SECONDS):
                    await failed.wait()
        if not streams:
            raise errors[0]
        return streams.pop()
    finally:
        for loser in streams:
            loser.socket.close()


async def open_proxy(proxy: SplitResult) -> trio.abc.Stream:
    where = proxy.hostname or "", proxy.port or _PROXY_PORTS[proxy.scheme]
    if proxy.scheme == "https":
        return await trio.open_ssl_over_tcp_stream(*where, https_compatible=True)
    return await trio.open_tcp_stream(*where)


def _login(proxy: SplitResult) -> list[bytes]:
    return [unquote(each or "").encode() for each in (proxy.username, proxy.password)]


def authorization(proxy: SplitResult) -> list[tuple[bytes, bytes]]:
    basic = b"Basic " + b64encode(b":".join(_login(proxy)))
    return [(b"proxy-authorization", basic)] if proxy.username else []


async def receive(peer: h11.Connection, stream: trio.abc.ReceiveStream) -> object:
    while (event := peer.next_event()) is h11.NEED_DATA:
        peer.receive_data(bytes(await stream.receive_some()))
    return event


async def tunnel(stream: trio.abc.Stream, proxy: SplitResult, host: str, port: int) -> bytes:
    """Have the proxy connect. Returns whatever the host has said already."""
    if proxy.scheme.startswith("socks"):
        return await _socks(stream, proxy, host, port)
    peer, target = h11.Connection(h11.CLIENT, HEAD_BYTES_MAX), hosts.join(host, port).encode()
    head = h11.Request(
        method="CONNECT", target=target, headers=[(b"host", target), *authorization(proxy)]
    )
    await stream.send_all(peer.send(head) + peer.send(h11.EndOfMessage()))
    reply = await receive(peer, stream)
    if not isinstance(reply, h11.Response) or reply.status_code // 100 != 2:
        raise OSError(f"the user's proxy answered {getattr(reply, 'status_code', 'nothing')}")
    return peer.trailing_data[0]


async def _socks(stream: trio.abc.Stream, proxy: SplitResult, host: str, port: int) -> bytes:
    from socksio import SOCKSError, socks5

    peer, methods = socks5.SOCKS5Connection(), socks5.SOCKS5AuthMethod

    async def exchange(request: socks5.SOCKS5RequestType) -> object:
        peer.send(request)
        await stream.send_all(peer.data_to_send())
        return peer.receive_data(bytes(await stream.receive_some()))

    try:
        method = methods.USERNAME_PASSWORD if proxy.username else methods.NO_AUTH_REQUIRED
        await exchange(socks5.SOCKS5AuthMethodsRequest([method]))
        if proxy.username:
            await exchange(socks5.SOCKS5UsernamePasswordRequest(*_login(proxy)))  # type: ignore[arg-type]
        order = socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host, port))
        reply = await exchange(order)
    except SOCKSError:
        reply = None
    if getattr(reply, "reply_code", None) is not socks5.SOCKS5ReplyCode.SUCCEEDED:
        raise OSError("the user's SOCKS proxy did not connect")
    return b""
