"""/, /web/files and /web/markdown: the web page, and the one thing that it cannot do itself."""

from collections.abc import Sequence
from pathlib import Path, PurePath

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.guards import no_such_route

FOLDER = Path(__file__).parents[1] / "web"
MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types markdown"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
# Read now, so that the page is of the daemon's release, whatever is installed later.
FILES = {
    path.name: path.read_bytes() for path in FOLDER.glob("[!.]*") if path.suffix in MEDIA_TYPES
}


def _file(name: str) -> Reply:
    if (content := FILES.get(name)) is None:
        raise no_such_route()
    return Reply(content, headers={"Content-Type": MEDIA_TYPES[PurePath(name).suffix], **HEADERS})


async def get_page(daemon: Daemon, call: Call) -> Reply:
    return _file("index.html")


async def get_page_file(daemon: Daemon, call: Call) -> Reply:
    return _file(call["name"])


def _render(texts: Sequence[str]) -> list[str | None]:
    from daemon.http.markdown import render_all  # late, since most daemons never need it

    return render_all(texts)


async def render_markdown(daemon: Daemon, call: Call) -> Reply:
    return Reply({"html": await daemon.runtime.decode(lambda: _render(call.body["texts"]))})


HANDLERS: dict[str, Handler] = {
    "getPage": get_page,
    "getPageFile": get_page_file,
    "renderMarkdown": render_markdown,
}
