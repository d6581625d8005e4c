"""Entry points that hand over to the native commands."""

import os
import signal
import sys
from typing import NoReturn

from tcgen05 import PREFIX


def _become(name: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PREFIX / "bin" / name, [name, *sys.argv[1:]])


def fmha() -> NoReturn:
    _become("tcgen05-fmha")


def layout() -> NoReturn:
    _become("tcgen05-layout")


def sim() -> NoReturn:
    _become("tcgen05-sim")
