"""A pytest plugin that keeps the workers busy to the end, and shows where the time went."""

import gc
from collections import Counter

import pytest

# A test that asks for none of these, directly or not, does the same on either database.
DATABASE_FIXTURES = {"service", "start_service", "start_module_service", "database_url"}
FILES_SHOWN = 25
# A timeout is there to end a hang. It must not fail a long test that shares its processor.
EXTENDED_SECONDS = 900


def pytest_configure(config):
    config.addinivalue_line("markers", "database: set on every test that uses a service or a store")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Files with extended tests go first, so that short ones fill the gaps at the end.

    Among them, those that run services come first. A trainer has a low priority, and would
    starve beside the engine's own long tests.
    """
    for item in items:
        if DATABASE_FIXTURES.intersection(item.fixturenames):
            item.add_marker("database")
        if item.get_closest_marker("extended") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(EXTENDED_SECONDS))
    yield
    long = {item.path for item in items if item.get_closest_marker("extended")}
    served = {item.path for item in items if item.get_closest_marker("database")}
    items.sort(key=lambda item: (item.path not in long, item.path not in served))


def pytest_collection_finish():
    """What every test file has imported need never be searched for garbage again."""
    gc.collect()
    gc.freeze()


def pytest_terminal_summary(terminalreporter, config):
    """With `--durations`, list the slowest files too, since a worker takes a whole one."""
    if config.option.durations is None:
        return
    seconds = Counter()
    for reports in terminalreporter.stats.values():
        for report in reports:
            if isinstance(report, pytest.TestReport):
                seconds[report.nodeid.partition("::")[0]] += report.duration
    terminalreporter.write_sep("=", f"slowest files, of {seconds.total():.0f}s in all")
    for name, spent in seconds.most_common(FILES_SHOWN):
        terminalreporter.write_line(f"{spent:.0f}s {name}")
