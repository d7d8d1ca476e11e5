"""Reading a file that is bound for a model's prompt. Everything here blocks."""

import os
import re
import stat
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

from attrs import frozen

from owners.common.text import mend
from owners.workspace import folders
from store.rows import Reason

TEXT_BYTES_MAX = 128 * 1024

# No clone brings these. They are the user's, though they lie in the repository.
_USERS_SECRETS = re.compile(r"(^|/)(\.git/|\.env(rc|\.[^/]*)?$)", re.IGNORECASE)


class Skipped(Exception):
    def __init__(self, code: str, why: str) -> None:
        super().__init__(why)
        self.code = code

    def reason(self, label: str) -> Reason:
        return Reason(self.code, f"{label} was left out: {self}.")


@frozen
class Bounds:
    """Where links may lead."""

    fence: Path | None
    """Whoever wrote the links in this folder is not trusted with any file outside it."""
    private: tuple[str, ...]
    """No link may lead into these."""

    def resolve(self, path: Path) -> Path:
        try:
            real_path = folders.resolve(path, self.fence)
        except folders.LeadsOut:
            where = mend(str(self.fence))[-1000:]
            why = f"it links out of {where}. Copy it in, or link to it from ~/.agents"
            raise Skipped("file_outside", why) from None
        if any(folders.is_within(real_path, each) for each in self.private):
            raise Skipped("file_private", "it leads to creche's own files")
        is_fenced = self.fence and folders.is_within(real_path, self.fence)
        if is_fenced and _USERS_SECRETS.search(str(real_path).removeprefix(str(self.fence))):
            raise Skipped("file_private", "it leads to .git or .env, which may hold secrets")
        return real_path


@frozen
class Text:
    content: str
    real_path: Path
    warning: Reason | None


def _start_of(real_path: Path) -> bytes:
    with folders.opened(real_path) as fd:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            raise Skipped("file_unreadable", "it is not a plain file")
        with open(fd, "rb", closefd=False) as file:
            return file.read(TEXT_BYTES_MAX + 1)


def read_text(path: Path, label: str, bounds: Bounds) -> Text:
    try:
        data = _start_of(real_path := bounds.resolve(path))
    except OSError as error:
        raise Skipped("file_unreadable", str(error.strerror)) from None
    if b"\0" in data or data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise Skipped("file_not_utf8", "it is UTF-16, or is not text. Save it as UTF-8")
    content = "\n".join(data[:TEXT_BYTES_MAX].decode("utf-8-sig", "replace").splitlines())
    warning = None
    if len(data) > TEXT_BYTES_MAX:
        detail = f"Only the first {TEXT_BYTES_MAX // 1024} KiB of {label} are in use."
        warning = Reason("file_cut", detail)
    elif "\ufffd" in content:
        detail = f"{label} has bytes that are not UTF-8, which were replaced. Save it as UTF-8."
        warning = Reason("file_not_utf8", detail)
    return Text(content, real_path, warning)
