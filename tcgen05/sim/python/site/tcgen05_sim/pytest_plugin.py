"""Makes an error of the simulator's fail the test in which it was found.

It is loaded before pytest can rewrite it, hence: PYTEST_DONT_REWRITE
"""

import os
from collections.abc import Generator
from typing import Any

from tcgen05_sim import runtime


def after(_config: object) -> None:
    import pluggy

    plugins = [name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name]
    os.environ["PYTEST_PLUGINS"] = ",".join(dict.fromkeys([*plugins, __name__]))
    pluggy.HookimplMarker("pytest")(hookwrapper=True)(pytest_runtest_makereport)


def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    if errors := runtime.take_errors():
        report.longrepr = errors if not report.failed else f"{errors}\n{report.longreprtext}"
        report.outcome = "failed"
