"""The wire contract: one OpenAPI document, kept as a YAML fragment per resource."""

from importlib.resources import files
from typing import Any

from yaml12 import parse_yaml


def load() -> dict[str, Any]:
    """Merge the fragments into a new document, which the caller is free to change."""
    folder = files(__name__)
    fragments: dict[str, Any] = {
        file.name: parse_yaml(file.read_text("utf-8"))
        for file in folder.iterdir()
        if file.name.endswith(".yaml")
    }
    document: dict[str, Any] = fragments.pop("root.yaml")
    for name in sorted(fragments):
        merge(document, fragments[name])
    return document


def merge(document: dict[str, Any], fragment: dict[str, Any]) -> None:
    """Add a fragment's paths and components to the document. No name may be defined twice."""
    _add(document.setdefault("paths", {}), fragment.get("paths", {}))
    for kind, components in fragment.get("components", {}).items():
        _add(document.setdefault("components", {}).setdefault(kind, {}), components)


def _add(defined: dict[str, Any], more: dict[str, Any]) -> None:
    if repeated := defined.keys() & more.keys():
        raise ValueError(f"the contract defines {', '.join(sorted(repeated))} twice")
    defined.update(more)
