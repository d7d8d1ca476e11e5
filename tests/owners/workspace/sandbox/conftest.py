from tests.support.sandbox import (  # noqa: F401
    beacon_fixture,
    box_fixture,
    confined_fixture,
    either_fixture,
    home_fixture,
    workspace_fixture,
)
