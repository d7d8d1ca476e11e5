"""The two tiers. A slow test runs with `--all`, when `-m` selects it, or when its file is named."""

import os

import pytest

SLOW_FIXTURES = {"chromium", "chat", "installation", "local_model"}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tier too")


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since some tests wait out a timer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores + 1


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    if config.option.all or config.option.markexpr:
        return
    here = config.invocation_params.dir
    named = {(here / argument.partition("::")[0]).resolve() for argument in config.args}
    left_out = {
        item for item in items if item.get_closest_marker("slow") and item.path not in named
    }
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
