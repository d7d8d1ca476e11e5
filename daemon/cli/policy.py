"""The policy options: the change that they make, and the way on from a budget that is spent."""

import math
import os
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click
from attrs import frozen

from daemon.cli.options import (
    COUNT,
    DOLLARS,
    DURATION,
    NO_LIMIT,
    as_typed,
    option,
    repeatable,
    together,
)
from daemon.client.api import Client, session_path
from daemon.client.decoding import Json, decode, given
from daemon.client.editing import Resource
from daemon.client.errors import ClientError

WAIT_SECONDS_MAX = 30 * 86400
SHELL = ["sh", "-c"]
BUDGET_EXHAUSTED = "budget_exhausted"
RESETTABLE = {
    "mode": ("approvals", "mode"),
    "allow": ("approvals", "allow"),
    "deny": ("approvals", "deny"),
    "approval-timeout": ("approvals", "timeout_seconds"),
    "budget": ("budget",),
    "unprompted-steps": ("unprompted_steps",),
    "sandbox": ("sandbox",),
    "network": ("sandbox_network",),
    "writable": ("sandbox_writable",),
    "notify": ("notify_command",),
}

_SUGGESTIONS_MIN = {"tokens": 100_000, "usd": 1, "steps": 10}


Amounts = dict[str, float | None]
"""By unit: `tokens`, `usd` and `steps`."""


@frozen
class Terms:
    mode: str
    allow: list[str]
    deny: list[str]
    timeout_seconds: int


@frozen
class Policy:
    approvals: Terms
    budget: Amounts
    unprompted_steps: int
    sandbox: str
    sandbox_network: bool
    sandbox_writable: list[str] | None
    notify_command: list[str]


@frozen
class Budget:
    session_id: str
    limits: Amounts
    spent: Amounts
    unpriced_steps: int

    @property
    def exhausted(self) -> dict[str, float]:
        """What is spent, in each unit that has reached its limit."""
        used = {unit: self.spent.get(unit) or 0 for unit in self.limits}
        return {u: used[u] for u, n in self.limits.items() if n is not None and used[u] >= n}


@frozen
class Effective:
    approvals: Terms
    budgets: list[Budget]
    """From the root's down to the session's own."""


@frozen
class SessionPolicy:
    approvals: Json
    """Like `budget`, only what was set for this session."""
    budget: Json
    effective: Effective


def _amended(
    name: str, patterns: list[str], added: Sequence[str], removed: Sequence[str]
) -> list[str] | None:
    if missing := [pattern for pattern in removed if pattern not in patterns]:
        has = ", ".join(map(repr, patterns)) or "nothing"
        raise ClientError(f"{missing[0]!r} is not on the {name} list, which has {has}.")
    kept = (pattern for pattern in patterns if pattern not in removed)
    return list(dict.fromkeys([*kept, *added])) if added or removed else None


def _folder(typed: str) -> str:
    return typed if typed.startswith("~/") else os.path.abspath(typed)


@frozen
class PolicyChange:
    ask: bool | None = None
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    approval_timeout: int | None = None
    budget_tokens: float | None = None
    budget_usd: float | None = None
    budget_steps: float | None = None
    remove_allow: tuple[str, ...] = ()
    remove_deny: tuple[str, ...] = ()
    unprompted_steps: int | None = None
    sandbox: str | None = None
    network: bool | None = None
    writable: tuple[str, ...] = ()
    notify: str | None = None
    reset: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        if self.approval_timeout is not None and not 0 < self.approval_timeout <= WAIT_SECONDS_MAX:
            raise click.UsageError(f"--approval-timeout is 1s to {as_typed(WAIT_SECONDS_MAX)}.")

    @property
    def is_only_in_dollars(self) -> bool:
        limits = (self.budget_usd, self.budget_tokens, self.budget_steps)
        return [limit not in (None, NO_LIMIT) for limit in limits] == [True, False, False]

    @property
    def is_for_daemon(self) -> bool:
        sections = {RESETTABLE[name][0] for name in self.reset}
        return bool(self._daemons() or sections - {"approvals", "budget"})

    def apply(self, client: Client, session_id: str | None) -> Json | None:
        """Returns the policy as it then is, or None if there is nothing to change."""

        def decide(document: Json) -> Json:
            if session_id is None:
                return self._patch(decode(document, Policy).approvals)
            return self._patch(decode(document, SessionPolicy).effective.approvals)

        return None if self == PolicyChange() else policy_of(client, session_id).edit(decide)

    def _patch(self, in_force: Terms) -> Json:
        """A session's list replaces the inherited one, so it starts as a copy of that."""
        approvals = given(
            mode={True: "ask", False: "free", None: None}[self.ask],
            allow=_amended("allow", in_force.allow, self.allow, self.remove_allow),
            deny=_amended("deny", in_force.deny, self.deny, self.remove_deny),
            timeout_seconds=self.approval_timeout,
        )
        limits = given(tokens=self.budget_tokens, usd=self.budget_usd, steps=self.budget_steps)
        budget = {unit: None if limit == NO_LIMIT else limit for unit, limit in limits.items()}
        patch = given(approvals=approvals or None, budget=budget or None) | self._daemons()
        for name in dict.fromkeys(self.reset):
            *section, field = RESETTABLE[name]
            fields = patch.setdefault(section[0], {}) if section else patch
            if field in fields:
                raise ClientError(f"Reset {name} first, and set it in a second command.")
            fields[field] = None
        return patch

    def _daemons(self) -> Json:
        folders = [_folder(typed) for typed in self.writable if typed not in ("", "none")]
        is_silenced = self.notify in ("", "none")
        return given(
            unprompted_steps=self.unprompted_steps,
            sandbox=self.sandbox,
            sandbox_network=self.network,
            sandbox_writable=folders if self.writable else None,
            notify_command=[] if is_silenced else self.notify and [*SHELL, self.notify],
        )


def policy_of(client: Client, session_id: str | None) -> Resource:
    return Resource(client.link, session_path(session_id, "policy") if session_id else "/policy")


_SHARED = {
    "ask": click.option(
        "--ask/--free", default=None, help="Ask before tools that change things, or run them."
    ),
    "allow": repeatable(
        "--allow", "PATTERN", "Run these without asking, as in 'shell(git diff*)'."
    ),
    "deny": repeatable("--deny", "PATTERN", "Always refuse these, as in 'shell(git push*)'."),
    "approval_timeout": option("--approval-timeout", "DURATION", "Deny after this long.", DURATION),
    "budget_tokens": option("--budget-tokens", "N", "Stop at this many tokens, as in 500k.", COUNT),
    "budget_usd": option("--budget-usd", "DOLLARS", "Stop at this cost.", DOLLARS),
    "budget_steps": option("--budget-steps", "N", "Stop at this many model calls.", COUNT),
}


def policy_options(command: Callable[..., object]) -> Callable[..., object]:
    """The command gets them as one argument, `policy`."""

    @wraps(command)
    def gathered(**options: Any) -> object:
        change = PolicyChange(**{name: options.pop(name) for name in _SHARED})
        return command(policy=change, **options)

    return together(*_SHARED.values())(gathered)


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
