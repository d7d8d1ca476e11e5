"""Arguments inside lists and maps are held to the schema that the model is shown."""

import pytest
from attrs import frozen

from owners.tools.declaration import BadArguments, Tool, argument


@frozen
class Step:
    count: int = argument(default=1, minimum=1)


@frozen
class Plan:
    steps: list[Step]
    weights: dict[str, int] | None = None


PLAN = Tool("plan", "", "run", Plan, None)


def test_a_bound_inside_a_list_is_kept():
    assert PLAN.parse({"steps": [{"count": 2}, {}]}) == Plan([Step(2), Step(1)])
    with pytest.raises(BadArguments, match="`count` must be at least 1"):
        PLAN.parse({"steps": [{"count": 0}]})


def test_a_map_is_described_by_its_values():
    weights = PLAN.parameters["properties"]["weights"]
    assert weights == {"type": "object", "additionalProperties": {"type": "integer"}}
