"""The listening address, public hosts and allowed origins. Only loopback is ever bound."""

import socket
from urllib.parse import urlsplit

import pytest

from daemon.http.guards import Access, check_source
from daemon.listening import exposure, local_url, parse_address, parse_origin, parse_public_host
from owners.common.refusal import Refusal
from tests.support.model import obliging


@pytest.mark.parametrize(
    ("parse", "given", "kept"),
    [
        (parse_address, "LocalHost", "127.0.0.1"),
        (parse_address, "[0:0::1]", "::1"),
        (parse_address, "::ffff:127.0.0.1", "127.0.0.1"),
        (parse_public_host, "My.Example:08443", "my.example:8443"),
        (parse_public_host, "[0::1]:9000", "[::1]:9000"),
        (parse_origin, "HTTPS://App.Example:443/", "https://app.example"),
        (parse_origin, "http://localhost:443", "http://localhost:443"),
        (parse_origin, "chrome-extension://abcdef", "chrome-extension://abcdef"),
    ],
)
def test_a_value_is_kept_as_a_browser_would_send_it(parse, given, kept):
    assert parse(given) == kept


BAD_HOSTS = ["", "a b", "a..b", "a:", "a:0", "a:65536", "me@a", "a\n", "é.example", "::1", "[::g]"]
BAD_HOSTS += ["1.2.3", "a,b", "a" * 64, ".example"]


@pytest.mark.parametrize(
    ("parse", "values", "advice"),
    [
        (parse_address, ["", "*", "my.example", "127.0.0.1:80", "127.1", "[]"], "IP addresses"),
        (parse_address, ["fe80::1", "::1%lo"], "link-local"),
        (parse_address, ["224.0.0.1"], "multicast"),
        (parse_public_host, ["*", "*.example", "a:*"], "Wildcards"),
        (parse_public_host, [*BAD_HOSTS, "https://a", "a/b"], "HOST:PORT"),
        (parse_origin, ["*", "https://*.example"], "Wildcards"),
        (parse_origin, ["null", "a.example", "file://a"], "SCHEME://HOST"),
        (parse_origin, [f"https://{host}" for host in BAD_HOSTS], "SCHEME://HOST"),
        (parse_origin, ["https://a/b", "https://a?b", "https://a#b"], "give https://a."),
    ],
)
def test_a_malformed_value_is_refused_with_advice(parse, values, advice):
    for value in values:
        with pytest.raises(ValueError, match=advice):
            parse(value)


@pytest.mark.parametrize("command", [["serve"], ["service", "install", "--print"]])
async def test_both_commands_name_the_option_that_is_wrong(creche, home, command):
    refused = await creche(*command, "--allow-origin", "*")
    assert refused.status == 2 and "--allow-origin" in refused.err and "Wildcards" in refused.err
    assert not home.exists()


@pytest.mark.parametrize(
    ("address", "url", "is_open"),
    [
        ("127.0.0.2", "http://127.0.0.2:7", False),
        ("::1", "http://[::1]:7", False),
        ("0.0.0.0", "http://127.0.0.1:7", True),
        ("::", "http://[::1]:7", True),
        ("192.0.2.1", "http://192.0.2.1:7", True),
    ],
)
def test_each_address_has_a_url_for_local_clients_and_a_warning_if_open(address, url, is_open):
    assert (local_url(address, 7), bool(exposure(address))) == (url, is_open)


async def test_serve_warns_of_an_open_address(api, creche):
    refused = await creche("serve", "--host", "0.0.0.0")  # the home is taken, so it binds nothing
    assert refused.status == 1 and "already serves" in refused.err
    assert "opens the daemon to the network" in refused.err


@pytest.mark.parametrize(
    ("listener", "host", "origin", "is_heard"),
    [
        (("192.0.2.1", 7), "192.0.2.1:7", "http://192.0.2.1:7", True),
        (("192.0.2.1", 7), "192.0.2.2:7", None, False),
        (("::1", 7), "localhost:7", None, True),
        (("127.0.0.1", 7), "[::1]:7", None, True),
        (("127.0.0.1", 7), "localhost", None, False),
        (("127.0.0.1", 7), "0.0.0.0:7", None, False),
        (("127.0.0.1", 80), "localhost", "http://localhost", True),
        (("127.0.0.1", 7), "bare.example:443", "https://bare.example", True),
        (("127.0.0.1", 7), "bare.example:444", None, False),
        (("127.0.0.1", 7), "secure.example", "https://secure.example", True),
        (("127.0.0.1", 7), "secure.example:80", None, False),
        (("127.0.0.1", 7), "localhost:9000", "http://localhost:9000", True),
        (("127.0.0.1", 7), "localhost:7", "http://localhost:9000", False),
    ],
)
def test_a_host_is_the_listeners_or_a_public_one(listener, host, origin, is_heard):
    access = Access(frozenset({"bare.example", "secure.example:443", "localhost:9000"}))
    head = {"host": host} | ({"origin": origin} if origin else {})
    if is_heard:
        assert check_source(head, listener, access) is None
    else:
        with pytest.raises(Refusal):
            check_source(head, listener, access)


@pytest.mark.parametrize(
    ("address", "family"), [("::1", socket.AF_INET6), ("127.0.0.2", socket.AF_INET)]
)
async def test_commands_find_a_daemon_on_another_address(daemon, creche, model, address, family):
    try:
        socket.create_server((address, 0), family=family).close()
    except OSError:
        pytest.skip(f"This machine has no {address}.")
    model.script = obliging
    api = await daemon.start(host=address)
    assert urlsplit(api.record["url"]).hostname == address
    assert (await creche("run", "hi", OPENAI_BASE_URL=model.url)).out == "You said: hi\n"


async def test_serve_lets_in_a_tunnels_page_and_a_listed_origin(spawned):
    options = ("--public-host", "127.0.0.1:9000", "--allow-origin", "https://App.Example:443/")
    api = await spawned.start(*options)
    ticket = (await api.request("POST", "/web/tickets")).json["ticket"]
    page = {"Host": "127.0.0.1:9000", "Origin": "http://127.0.0.1:9000"}
    signing_in = page | {"Authorization": f"Bearer {ticket}"}
    assert (await api.request("POST", "/web/credentials", headers=signing_in)).status == 201
    unlisted = await api.request("GET", "/server", headers={"Host": "127.0.0.1:9001"})
    assert unlisted.code == (403, "host_not_allowed")
    listed = await api.request("GET", "/server", headers={"Origin": "https://app.example"})
    assert listed.headers["access-control-allow-origin"] == "https://app.example"
