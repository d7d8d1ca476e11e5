"""The `policy` section: what agents may do while nobody watches, and who is told."""

import re
from typing import Any, Literal

from attrs import Attribute, Factory, field, frozen
from attrs.validators import deep_iterable, ge, le, matches_re, max_len, optional

PATTERNS_MAX = 200
PATTERN_CHARS_MAX = 1000
APPROVAL_SECONDS_MAX = 30 * 24 * 3600
COUNT_MAX = 2**53 - 1

PATTERN = re.compile(r"([\w*-]+)(?:\((.*)\))?", re.DOTALL)


def _pattern(_: object, __: "Attribute[Any]", text: str) -> None:
    if len(text) > PATTERN_CHARS_MAX or not PATTERN.fullmatch(text):
        raise ValueError("a pattern is a tool's name, or is such as shell(git status*)")
    if text.partition("(")[0].lower() == "bash":  # it would never match, and so deny nothing
        raise ValueError("the tool that runs commands is called shell, as in shell(git status*)")


_patterns: Any = deep_iterable(_pattern, max_len(PATTERNS_MAX))
_count: Any = optional([ge(0), le(COUNT_MAX)])
_folders: Any = optional(deep_iterable(matches_re(r"~?/[^\0]{0,4095}"), max_len(100)))


@frozen
class Approvals:
    mode: Literal["free", "ask"] = "free"
    allow: list[str] = field(factory=list, validator=_patterns)
    deny: list[str] = field(factory=list, validator=_patterns)
    timeout_seconds: int = field(default=24 * 3600, validator=[ge(1), le(APPROVAL_SECONDS_MAX)])


@frozen
class Budget:
    """For a session and its descendants together, over their whole lives. None is no limit."""

    tokens: int | None = field(default=None, validator=_count)
    usd: float | None = field(default=None, validator=_count)
    steps: int | None = field(default=None, validator=_count)


@frozen
class Policy:
    sandbox: Literal["auto", "required", "off"] = "auto"
    sandbox_network: bool = True
    sandbox_writable: list[str] | None = field(default=None, validator=_folders)
    """None stands for the usual package caches."""
    approvals: Approvals = Factory(Approvals)
    budget: Budget = Factory(Budget)
    unprompted_steps: int = field(default=500, validator=[ge(1), le(COUNT_MAX)])
    """How many model calls a session may make with no word from outside its family."""
    notify_command: list[str] = field(
        factory=list, validator=deep_iterable(matches_re(r"[^\0]{0,4096}"), max_len(100))
    )

    @property
    def needs_sandbox(self) -> bool:
        """Without one, a limit on the network or on writing would be no limit."""
        is_limited = not self.sandbox_network or self.sandbox_writable is not None
        return self.sandbox == "required" or is_limited
