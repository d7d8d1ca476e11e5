"""Ctrl-C: stopping the work that a run began, and nobody else's."""

import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager

from daemon.cli.errand import Errand
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.errors import ClientError, Refused, unless_gone
from daemon.client.family import Family
from daemon.client.shapes import Summary

INTERRUPT_SECONDS_MAX = 5.0


@contextmanager
def _ctrl_c_after(seconds: float) -> Iterator[None]:
    """One limit on a whole stretch of blocking calls."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


class Interruption:
    def __init__(self, client: Client, errand: Errand, screen: Screen) -> None:
        self._client, self._errand, self._screen = client, errand, screen
        self._asked: set[tuple[str, str | None, int]] = set()

    def carry_out(self) -> bool:
        """Returns whether the run's work was seen to end. If not, it has said why."""
        screen, errand, has_ended = self._screen, self._errand, False
        try:
            screen.after_ctrl_c()
            screen.note("Interrupting. Ctrl-C again leaves at once.")
            with _ctrl_c_after(INTERRUPT_SECONDS_MAX):
                has_ended = errand.cancel() and self._settle()
            if not has_ended:
                screen.warn("The turn goes on, since it is answering other inputs too.")
        except KeyboardInterrupt:
            screen.after_ctrl_c()
            screen.warn("Left without seeing the work end. It may still be running.")
        except ClientError as error:
            if errand.input is None and isinstance(error, Refused) and error.status == 404:
                screen.note("The daemon had not stored the input.")
            else:
                screen.warn(f"The work could not be stopped, and may go on. {error}")
        if errand.family:
            self._list_survivors(errand.family)
        return has_ended

    def _settle(self) -> bool:
        """A stopped child reports that, which wakes its parent: so this goes on until rest.

        False if the session is left in a turn that others have a share in.
        """
        errand = self._errand
        with closing(errand.steps()) as steps:
            for family in steps:
                spawned = family.spawned_since(errand.turns.began_at)
                working = [row for row in spawned if row.has_work]
                for row in working:
                    self._stop_descendant(row)
                is_shared = self._stop_head(family.head)
                is_idle = errand.is_between_turns and not family.head.has_work
                if not working and (is_shared or is_idle):
                    return not is_shared
        return True

    def _stop_head(self, head: Summary) -> bool:
        """Returns whether its turn was spared. Whose a turn is shows once it has been prepared."""
        run_id, last = head.status.run_id, self._errand.turns.last
        if run_id is None or head.status.phase in ("preparing", "interrupting"):
            return False
        if last is None or last.id != run_id or last.is_shared:
            return True
        self._ask(head.id, run_id, 0)
        return False

    def _stop_descendant(self, row: Summary) -> None:
        if row.status.phase == "interrupting":
            return
        with unless_gone():
            seen = self._client.session(row.id)
            if seen.status.run_id or seen.pending_inputs:
                self._ask(seen.id, seen.status.run_id, seen.input_order)

    def _ask(self, session_id: str, run_id: str | None, input_order: int) -> None:
        if (work := (session_id, run_id, input_order)) not in self._asked:
            self._asked.add(work)
            self._client.interrupt(*work)

    def _list_survivors(self, family: Family) -> None:
        for row in (family.head, *family.descendants):
            if row.has_work:
                self._screen.warn(f"Still running: {family.label(row) or 'the session'}, {row.id}")
