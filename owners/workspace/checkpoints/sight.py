"""Whether a session has seen what a file now holds, so that `write` may replace it."""

from collections.abc import Iterable
from itertools import islice

from owners.workspace.checkpoints.trees import Change
from owners.workspace.creche_kernel import digests
from store.database import Db
from store.tables import conversation

RESULTS_SEARCHED_MAX = 2000


def last_seen(db: Db, session_id: str, path: str, digest: str) -> str | None:
    """By its transcript, which outlasts kernels. A command that printed just that counts too."""
    end = conversation.get_session(db, session_id).high_water
    results = conversation.walk(
        db, session_id, (end + 1, 0), backwards=True, high_water=end, kinds=["tool_result"]
    )
    for entry in islice(results, RESULTS_SEARCHED_MAX):
        if entry.detail.seen and entry.detail.seen[0] == path:
            return entry.detail.seen[1]
        if digests.of_content(entry.text.encode()) == digest:
            return digest
    return None


def is_own_work(digest: str, last: str | None, own_newest_first: Iterable[Change]) -> bool:
    """Whether it came from what was last seen by the session's own changes, and nobody else's."""
    has_changed_it = False
    for change in own_newest_first:
        if digest == last or change.doubt or not change.after or change.after.digest != digest:
            break
        if change.before is None:
            return True
        digest, has_changed_it = change.before.digest, True
    return digest == last or (last is None and has_changed_it)
