"""The manual: its links lead somewhere, its examples work, and its reference is up to date."""

import os
import re
import subprocess
import sys
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.daemons import CRECHE, ROOT
from tests.support.examples import (
    make_project,
    mending,
    put_on_path,
    reading,
    steps_in,
    write_profile,
)
from tests.support.peers import acpx_command
from tests.support.sandbox import require

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOT_GUIDES = ("benchmark", "design", "development", "guarantees")


def name_of(page):
    return str(page.relative_to(ROOT))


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


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_relative_link_resolves(page):
    assert [link for link in links_in(page) if not leads_somewhere(page, link)] == []


def test_the_readme_links_every_page():
    linked = {ROOT / urlsplit(link).path for link in links_in(PAGES[0])}
    assert set(PAGES[1:]) - linked == set()


def test_each_guide_begins_with_an_example():
    guides = {*ROOT.glob("docs/*.md")} - {ROOT / f"docs/{name}.md" for name in NOT_GUIDES}
    assert [page.name for page in guides if not steps_in(page.read_text().split("\n## ")[0])] == []


def reference(*arguments):
    command = [sys.executable, "-E", "-s", ROOT / "scripts/support/reference.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_the_generated_reference_is_up_to_date():
    done = reference("--check")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_a_stale_table_is_named_and_then_rewritten(tmp_path):
    (page := tmp_path / "a.md").write_text("Mine.\n<!-- generated: tools -->\nold\n<!-- end -->\n")
    assert "a.md" in reference("--check", tmp_path).stderr and "\nold\n" in page.read_text()
    assert reference(tmp_path).returncode == 0
    assert page.read_text().startswith("Mine.") and "| `shell` |" in page.read_text()


@pytest.fixture
def home(user_home):
    """Where the pages say that it is."""
    return user_home / ".creche"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if steps_in(page.read_text())], ids=name_of
)
async def test_a_pages_examples_work(
    page, creche, sandbox, model, home, user_home, tmp_path, make_host
):
    """`creche` stops the daemon afterwards. pytest-trio would not run it from `usefixtures`."""
    steps, programs = steps_in(page.read_text()), tmp_path / "bin"
    words = {*re.findall(r"\w+", " ".join(command for command, _ in steps))}
    for program in words & {"curl", "jq", "openssl"}:
        require(program)
    put_on_path(programs, "creche", CRECHE)
    if "acpx" in words:
        put_on_path(programs, "acpx", acpx_command())
    if "buildbox" in words:
        make_project((await make_host("buildbox")).workspace)
    model.script, model.needs_system = mending, "proxy" not in words
    variables = {"PATH": f"{programs}:{os.environ['PATH']}", "NO_PROXY": "127.0.0.1"}
    if page.name != "start.md":  # whose reader alone has no profile yet
        write_profile(home, model.url)
    stand_ins = {"http://127.0.0.1:8080/v1": model.url}
    async with reading(home, make_project(user_home / "app"), stand_ins, **variables) as reader:
        for command, shown in steps:
            await reader.follow(command, shown)
