import pytest


@pytest.fixture
def quick_restarts(creche):
    """A command does not wait for a service manager to replace a daemon that has died."""
    creche.hurried["daemon.cli.autostart.SERVICE_MANAGER_SECONDS"] = 0.05
