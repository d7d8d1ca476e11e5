"""settings.json and creds.json on disk, and the record that replaces them as one.

Two renames cannot be atomic together. So a save first publishes a recovery record that holds both
complete documents. Until that record is durable the old files stand; from then on the new ones
do, and whoever finds the record finishes the job. Everything here blocks.
"""

import codecs
import json
import os
import stat
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from owners.common.shapes import Json, parse, structure
from owners.settings.groups import CREDENTIALS, SETTINGS, Documents, read_groups, read_secrets
from store.crash import Boundary
from store.database import StorageError
from store.files import sync_directory, write_private

RECORD = "settings.recovery"
RECORD_FORMAT = 1
FILE_BYTES_MAX = 512 * 1024
RECORD_BYTES_MAX = 2 * FILE_BYTES_MAX + 1024

_CHECKS = {SETTINGS: read_groups, CREDENTIALS: read_secrets}

STAGE = Boundary("settings.stage")
DECIDE = Boundary("settings.decide")
REPLACE = {SETTINGS: Boundary("settings.replace"), CREDENTIALS: Boundary("credentials.replace")}
FORGET = Boundary("settings.forget")


class InvalidSettings(StorageError):
    """Only a person can mend this, so a client need not retry."""

    code = "settings_invalid"


@frozen(repr=False)
class _Record:
    format: int
    destinations: list[str]
    documents: dict[str, Json]


def render(name: str, document: Json) -> bytes:
    """The bytes of a valid document. Raises ValueError for any other."""
    _CHECKS[name](document)
    data = json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"
    if len(data) > FILE_BYTES_MAX:
        raise ValueError(f"{name} would be over its limit of {FILE_BYTES_MAX} bytes")
    return data


def _staged(target: Path) -> Path:
    return target.with_name(f".{target.name}.new")


class SettingsFiles:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._record = home / RECORD
        self._parsed: dict[str, tuple[bytes, Json]] = {}

    def load(self) -> Documents:
        """Both documents, after finishing any save that was cut short."""
        try:
            if os.path.lexists(self._record):
                self._recover()
            return {name: self._load(name) for name in _CHECKS}
        except OSError as error:
            raise StorageError(
                f"Cannot read or recover the settings in {self._home}: {error}. "
                "Check the disk's space and the files' permissions."
            ) from None

    def peek(self) -> Documents:
        """What `load` would give, with nothing written: for those without the home lock."""
        try:
            decided = {name: parse(data) for name, data in self._read_record().items()}
        except FileNotFoundError:
            decided = {}
        return {name: decided[name] if name in decided else self._load(name) for name in _CHECKS}

    def save(self, documents: Documents) -> None:
        """Raises ValueError, with nothing written, if a document is invalid."""
        contents = {name: render(name, document) for name, document in documents.items()}
        record = {"format": RECORD_FORMAT, "destinations": list(documents), "documents": documents}
        try:
            self._stage(contents)
            write_private(_staged(self._record), json.dumps(record, ensure_ascii=False).encode())
            with DECIDE:
                _staged(self._record).replace(self._record)
                sync_directory(self._home)
            self._install(list(contents))
        except OSError as error:
            decided = os.path.lexists(self._record)
            self.discard_staged()
            fate = "The change will be completed" if decided else "Read them, and retry"
            raise StorageError(
                f"Cannot save the settings in {self._home}: {error}. {fate} once the disk has "
                "space and the folder is writable."
            ) from None

    def annotate(self, credentials: Json) -> None:
        """Replace creds.json if that can be done: it may be a link to a read-only file."""
        target = self._target(CREDENTIALS)
        with suppress(OSError, ValueError):
            write_private(_staged(target), render(CREDENTIALS, credentials))
            _staged(target).replace(target)
            sync_directory(target.parent)
        self.discard_staged()

    def discard_staged(self) -> None:
        """Remove what a save left lying about, which may hold secrets."""
        for target in (self._record, *map(self._target, _CHECKS)):
            with suppress(OSError):
                _staged(target).unlink()

    def _target(self, name: str) -> Path:
        # A file that is a link into someone's dotfiles stays a link.
        return Path(os.path.realpath(self._home / name))

    def _load(self, name: str) -> Json:
        path = self._home / name
        try:
            with path.open("rb") as file:
                data = file.read(FILE_BYTES_MAX + 1)
        except FileNotFoundError:
            data = b"{}"
            # The defaults restrict nothing, so they must not take a policy's place unasked.
            if "policy" in self._parsed.get(name, (b"", {}))[1]:
                raise InvalidSettings(
                    f"{path} has gone, and your policy with it. Put it back; or to start from the "
                    "defaults, run `creche stop`."
                ) from None
        if name in self._parsed and self._parsed[name][0] == data:
            return self._parsed[name][1]
        try:
            if len(data) > FILE_BYTES_MAX:
                raise ValueError(f"it is over the limit of {FILE_BYTES_MAX} bytes")
            if (encoding := json.detect_encoding(data)) not in ("utf-8", "utf-8-sig"):
                raise ValueError(f"it is saved as {encoding[:6].upper()}, and must be UTF-8")
            document = parse(data.removeprefix(codecs.BOM_UTF8))
            if not isinstance(document, dict):
                raise ValueError("it must hold a JSON object")
            _CHECKS[name](document)
        except ValueError as error:
            raise InvalidSettings(
                f"{path} is invalid: {error}. Correct it; creche has left it as it is."
            ) from None
        self._parsed[name] = data, document
        return document

    def _stage(self, contents: dict[str, bytes]) -> None:
        with STAGE:
            for name, data in contents.items():
                target = self._target(name)
                write_private(_staged(target), data)
                if name != CREDENTIALS and target.exists():
                    _staged(target).chmod(stat.S_IMODE(target.stat().st_mode))

    def _install(self, names: list[str]) -> None:
        for name in names:
            target = self._target(name)
            with REPLACE[name]:
                _staged(target).replace(target)
                sync_directory(target.parent)
        with FORGET:
            self._record.unlink()
            sync_directory(self._home)  # a record that came back would undo later edits

    def _recover(self) -> None:
        contents = self._read_record()
        sync_directory(self._home)  # the save may have stopped just short of this
        self._stage(contents)
        self._install(list(contents))

    def _read_record(self) -> dict[str, bytes]:
        try:
            return self._checked_record()
        except ValueError as why:
            raise InvalidSettings(
                f"The recovery record {self._record} cannot be trusted: {why}. Check that "
                f"{SETTINGS} and {CREDENTIALS} agree, then delete the record."
            ) from None

    def _checked_record(self) -> dict[str, bytes]:
        status = self._record.lstat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a plain file")
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise ValueError("its permissions let other users at it")
        if status.st_size > RECORD_BYTES_MAX:
            raise ValueError(f"it is over the limit of {RECORD_BYTES_MAX} bytes")
        record = structure(parse(self._record.read_bytes()), _Record)
        if record.format != RECORD_FORMAT:
            raise ValueError("its format is that of another release")
        if not {*record.destinations, *record.documents} <= _CHECKS.keys():
            raise ValueError("it names a foreign file")
        if not record.destinations or set(record.destinations) != record.documents.keys():
            raise ValueError("a replacement document is missing")
        return {name: render(name, record.documents[name]) for name in record.destinations}
