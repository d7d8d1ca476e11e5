"""Browsing folders, for a client that is choosing a workspace. It has no state but its limits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import trio
from attrs import evolve, frozen

from owners.common.refusal import Refusal
from owners.workspace import git, listing, preview, repository, threads
from owners.workspace.folders import Entry
from owners.workspace.listing import Child, Listing
from owners.workspace.preview import Share, Tree
from owners.workspace.programs import Programs
from owners.workspace.repository import GitFacts, JJFacts, Repository
from store.rows import Reason

GITS_PER_DISK_MAX = 2
GIT_SECONDS_MAX = 5.0
OTHER_DISK_SECONDS_MAX = 2.0

_JJ_UNSUPPORTED = Reason("jj_unsupported", "Only a jj repository colocated with git is read.")
_GIT_TIMEOUT = Reason("git_timeout", "Git took too long to read this repository.")


@frozen
class Preview:
    repository: Repository
    languages: list[Share]
    tree: Tree


@contextmanager
def _as_resource() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if refusal.problem.code == "workspace_missing":
            raise Refusal.repeating(evolve(refusal.problem, kind="missing")) from None
        raise


class Browser:
    def __init__(self, programs: Programs, home: Path) -> None:
        self._programs, self._home = programs, home
        # Its own, so that browsing takes no thread that an admission needs.
        self._workers = threads.Workers()
        self._gits = threads.Shares(GITS_PER_DISK_MAX, GITS_PER_DISK_MAX)

    async def list_folder(self, location: str, after: str, limit: int) -> Listing:
        """The first `limit` subfolders whose names sort after `after`."""
        children: list[Child] = []
        with _as_resource():
            folder = await self._workers.locate(location)
            while len(children) < limit:
                read = partial(listing.read, after=after, limit=limit)
                children += await self._visit(found := await self._workers.look(folder, read))
                if len(found) < limit:
                    break
                after = found[-1].name
        home = None
        with trio.move_on_after(OTHER_DISK_SECONDS_MAX), suppress(Refusal):
            home = await self._workers.locate("~")
        parent = None if folder == "/" else str(Path(folder).parent)
        return Listing(folder, parent, home, children[:limit])

    async def _visit(self, found: list[Child | Entry]) -> list[Child]:
        """Describe the links and mounts. One that does not answer is listed by its name alone."""
        children = {each.name: each for each in found if isinstance(each, Child)}

        async def visit(name: str, path: str) -> None:
            children[name] = Child(name, path, None, None, hidden=name.startswith("."))
            try:
                real = await self._workers.locate(path)
                children[name] = await self._workers.look(
                    real, partial(listing.describe, name=name)
                )
            except Refusal:
                del children[name]

        with trio.move_on_after(OTHER_DISK_SECONDS_MAX):
            async with trio.open_nursery() as nursery:
                for each in found:
                    if isinstance(each, Entry):
                        nursery.start_soon(visit, each.name, each.path)
        return [children[each.name] for each in found if each.name in children]

    async def preview(self, directory: str) -> Preview:
        """`directory` is canonical, as a listing gives it."""

        def read(folder: Path) -> Preview:
            shares = preview.measure(folder, found.files)
            return Preview(found, shares, preview.read(folder, found.changed))

        with _as_resource():
            found = await self._read_repository(directory)
            return await self._workers.look(directory, read)

    async def _read_repository(self, directory: str) -> Repository:
        match await self._workers.look(directory, listing.enclosing_repository):
            case ("git", root):
                variables = await self._programs.environment(str(root))
                opening = git.opened(root, variables, self._home)
                try:
                    with trio.fail_after(GIT_SECONDS_MAX):
                        async with self._gits.of(str(root)), opening as reader:
                            return await repository.read(reader, root, Path(directory))
                except trio.TooSlowError:
                    return Repository(GitFacts(str(root)), _GIT_TIMEOUT)
                except git.Failed as failure:
                    return Repository(GitFacts(str(root)), failure.reason)
            case ("jj", root):
                return Repository(JJFacts(str(root)), _JJ_UNSUPPORTED)
        return Repository()
