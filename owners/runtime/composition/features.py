"""What the catalog lists as extensions: the parts of creche that can be switched off."""

from collections.abc import Collection, Mapping, Sequence

from attrs import frozen

from owners.refusal import Refusal, invalid
from owners.shapes import Json


@frozen
class Feature:
    name: str
    title: str
    description: str
    is_service: bool = False
    """It has routes, under /extensions/NAME."""
    tool_names: Sequence[str] = ()
    commands: Sequence[Json] = ()


STRATEGIES = ("rolling", "truncate")
"""The first is the default. The second writes no summary, so it needs no model."""


def strategy(overrides: Mapping[str, bool], defaults: Mapping[str, bool]) -> str | None:
    """The one way of compacting that is on, if any is."""
    merged = {STRATEGIES[0]: True, **defaults, **overrides}
    chosen = (
        name for layer in (overrides, defaults, merged) for name in STRATEGIES if layer.get(name)
    )
    return next((name for name in chosen if merged[name]), None)


def exclusive(choices: Mapping[str, bool | None], earlier: Mapping[str, bool]) -> Json:
    """The choices, and the end of any earlier one of a strategy that they replace."""
    enabled = [name for name in STRATEGIES if choices.get(name)]
    if len(enabled) > 1:
        raise Refusal(400, "selection_conflict", "Enable only one compaction strategy.")
    return {name: None for name in STRATEGIES if enabled and earlier.get(name)} | dict(choices)


def require_known(choices: Mapping[str, bool | None], known: Collection[str], what: str) -> None:
    """Null is always taken, so that a choice of something that has gone can be dropped."""
    for name, choice in choices.items():
        if choice is not None and name not in known:
            raise invalid(f"{name!r} is none of the {what}. A session's catalog lists them.")


def require_real(defaults: Mapping[str, bool], known: Sequence[Feature]) -> None:
    """An edit by hand that turns off a name which nothing has would leave the real one on."""
    names = [each.name for each in known]
    if unknown := next((n for n, is_on in defaults.items() if not is_on and n not in names), None):
        detail = f"settings.json turns off {unknown[:100]!r}, which is no extension."
        raise Refusal(409, "settings_invalid", f"{detail} Name one of {', '.join(names)}.")
