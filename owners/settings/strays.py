"""Telling another program's section of a settings file from one of ours that has gone astray.

The first is kept and ignored. To ignore the second would run what its author meant to stop.
"""

from collections.abc import Collection, Iterator

from attrs import fields_dict

from owners.common.shapes import Json
from owners.common.text import meant, squashed
from owners.settings.policy import Approvals, Budget, Policy

FOREIGN_PREFIX = "x-"

_IN_THE_POLICY = {
    **{name: f"policy.approvals.{name}" for name in fields_dict(Approvals)},
    **{name: f"policy.budget.{name}" for name in fields_dict(Budget)},
    **{name: f"policy.{name}" for name in fields_dict(Policy)},
}
_OF_OTHER_AGENTS = {
    "permissions": "policy.approvals",
    "approval_policy": "policy.approvals.mode",
    "auto_approve": "policy.approvals.mode",
    "require_approval": "policy.approvals.mode",
    "default_mode": "policy.approvals.mode",
    "ask": "policy.approvals.mode",
    "disallowed_tools": "policy.approvals.deny",
    "sandbox_mode": "policy.sandbox",
    "network": "policy.sandbox_network",
    "max_budget_usd": "policy.budget.usd",
    "budget_usd": "policy.budget.usd",
    "limits": "policy.budget",
    "max_turns": "policy.budget.steps",
}
_PLACES = {
    "policy": "policy",
    "policies": "policy",
    "disabled_tools": "mcp.definitions.NAME.disabled_tools",
    **_IN_THE_POLICY,
    **_OF_OTHER_AGENTS,
}
# Any program might have a field of one of these names.
_COMMON_WORDS = {
    *("mode", "default_mode", "tokens", "steps", "limits", "timeout_seconds", "network"),
    "notify_command",
}
_TELLING = {squashed(name): _PLACES[name] for name in _PLACES.keys() - _COMMON_WORDS}


def _keys(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (*key.split("."), *_keys(inner))


def _place_of(name: str, value: object, groups: Collection[str]) -> str | None:
    places = {group: group for group in groups} | _PLACES
    if ours := meant(name, places):
        return places[ours]
    inside = (_TELLING.get(squashed(key)) for key in _keys({name: value}))
    return max(filter(None, inside), key=len, default=None)


def refuse_strays(document: Json, known: Collection[str], groups: Collection[str]) -> None:
    """Raises ValueError for a section that is not `known`, but looks meant for settings.json."""
    for name, value in document.items():
        if name in known or name.startswith(FOREIGN_PREFIX):
            continue
        if place := _place_of(name, value, groups):
            first, *inner = place.split(".")
            nested = "".join(f'{{"{part}": ' for part in inner) + "..." + "}" * len(inner)
            raise ValueError(
                f'{name[:100]!r} would have no effect where it is. Its place is "{first}": '
                f"{nested}, at the top of settings.json. If it is another program's, begin its "
                f"name with {FOREIGN_PREFIX}"
            )
