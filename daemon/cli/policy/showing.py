"""A policy, worded for people, with the way on from a budget that is spent."""

import math
import shlex
from collections.abc import Collection, Iterator

from daemon.cli.figures import dollars
from daemon.cli.policy.wishes import SHELL, Wishes, policy_of
from daemon.cli.quantities import as_typed
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.decoding import decode
from daemon.client.policy import Budget, Policy, SessionPolicy, Terms

BUDGET_EXHAUSTED = "budget_exhausted"

_UNITS = ("tokens", "usd", "steps")
_SUGGESTIONS_MIN = {"tokens": 100_000, "usd": 1, "steps": 10}
_MODES = {"ask": "ask before tools that change things", "free": "free: tools run without asking"}
_INHERITED = " (inherited)"

Rows = Iterator[tuple[str, str]]


def _amount(unit: str, amount: float) -> str:
    return dollars(amount) if unit == "usd" else f"{amount:,.0f}"


def _terms(terms: Terms, own: Collection[str] | None = None) -> Rows:
    def source(field: str) -> str:
        return "" if own is None or field in own else _INHERITED

    yield "mode", _MODES.get(terms.mode, terms.mode) + source("mode")
    for name, patterns in (("allow", terms.allow), ("deny", terms.deny)):
        yield name, (shlex.join(patterns) or "none") + source(name)
    yield "approval timeout", as_typed(terms.timeout_seconds) + source("timeout_seconds")


def _daemons(policy: Policy) -> Rows:
    yield from _terms(policy.approvals)
    for unit in _UNITS:
        limit = policy.budget.get(unit)
        yield f"budget {unit}", "none" if limit is None else _amount(unit, limit)
    yield "unprompted steps", f"{policy.unprompted_steps:,}"
    yield "sandbox", policy.sandbox
    yield "network", "on" if policy.sandbox_network else "off"
    folders, command = policy.sandbox_writable, policy.notify_command
    yield "writable", "package caches" if folders is None else shlex.join(folders) or "none"
    is_ours = command and command[:-1] == SHELL
    yield "notify", command[-1] if is_ours else shlex.join(command) or "none"


def _sessions(policy: SessionPolicy) -> Rows:
    yield from _terms(policy.effective.approvals, policy.approvals)
    budgets = policy.effective.budgets
    for unit in _UNITS:
        for budget in reversed(budgets):
            used, limit = _amount(unit, budget.spent.get(unit) or 0), budget.limits.get(unit)
            if unit == "usd" and budget.unpriced_steps:
                used += f" (steps with no known price: {budget.unpriced_steps:,})"
            most = "none" if limit is None else _amount(unit, limit)
            if budget is budgets[-1]:
                source = "" if limit is None or unit in policy.budget else _INHERITED
                yield f"budget {unit}", f"{most}{source}, spent {used}"
            elif limit is not None:
                yield "", f"{most} for all under {budget.session_id}, spent {used}"


def _raising(budget: Budget) -> str:
    """Twice what is spent, since a budget counts from the session's beginning."""
    words = ["creche policy", budget.session_id]
    for unit, used in budget.exhausted.items():
        words.append(f"--budget-{unit} {max(math.ceil(2 * used), _SUGGESTIONS_MIN.get(unit, 1))}")
    return " ".join(words)


def way_on(session_id: str, policy: SessionPolicy) -> str | None:
    """None unless a budget is spent."""
    raises = [_raising(budget) for budget in policy.effective.budgets if budget.exhausted]
    lines = ["To raise the budget and go on:", *raises, f"creche continue {session_id}"]
    return "\n  ".join(lines) if raises else None


def read_way_on(client: Client, session_id: str) -> str | None:
    return way_on(session_id, decode(policy_of(client, session_id).read()[0], SessionPolicy))


def carry_out(
    client: Client, screen: Screen, prefix: str | None, wishes: Wishes, as_json: bool
) -> None:
    session_id = None if prefix is None else client.resolve_session(prefix)
    document = wishes.apply(client, session_id) or policy_of(client, session_id).read()[0]
    if as_json:
        screen.json(document)
    elif session_id is None:
        screen.table(*_daemons(decode(document, Policy)))
    else:
        policy = decode(document, SessionPolicy)
        screen.table(("session", session_id), *_sessions(policy))
        if advice := way_on(session_id, policy):
            screen.line(advice)
        elif _was_stopped(client, session_id):
            screen.line(f"Its budget stopped it. To go on:\n  creche continue {session_id}")


def _was_stopped(client: Client, session_id: str) -> bool:
    session = client.glance(session_id)
    turn = session.last_turn if session and not session.status.run_id else None
    return bool(turn and turn.outcome and turn.outcome.code == BUDGET_EXHAUSTED)
