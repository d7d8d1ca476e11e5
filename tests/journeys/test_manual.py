"""The manual: its links lead somewhere, and its walk-through prints what it says."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
import trio
from markdown_it import MarkdownIt

from tests.support.daemons import ROOT, environment
from tests.support.sandbox import require

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links_in(page):
    inline = (child for token in tokens_of(page) for child in token.children or ())
    return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]


def anchors_in(page):
    """As GitHub names them."""
    tokens, anchors = tokens_of(page), []
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            text = "".join(child.content for child in tokens[index + 1].children)
            anchors.append(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-"))
    repeats = (anchors[:index].count(anchor) for index, anchor in enumerate(anchors))
    return {
        f"{name}-{count}" if count else name for name, count in zip(anchors, repeats, strict=True)
    }


def leads_somewhere(page, link):
    url = urlsplit(link)
    target = page.parent / unquote(url.path) if url.path else page
    return url.scheme or (
        target.exists() and (not url.fragment or url.fragment in anchors_in(target))
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert [link for link in links_in(page) if not leads_somewhere(page, link)] == []


def test_the_readme_links_every_page():
    linked = {ROOT / urlsplit(link).path for link in links_in(PAGES[0])}
    assert set(PAGES[1:]) - linked == set()


async def test_the_curl_walk_through_prints_what_its_comments_say(api, model, home, workspace):
    require("curl")
    require("jq")
    section = (ROOT / "docs/api.md").read_text().split("## A walk-through with curl")[1]
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", section.split("\n## ")[0]))
    model.script = lambda request: request.answer("Hello!")
    done = await trio.run_process(
        ["sh", "-eu", "-c", script],
        env=environment(home),
        cwd=workspace,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")
    assert done.stdout.decode().splitlines() == re.findall(r"(?m)^# (.*)$", script)
    assert len(model.requests) == 1
