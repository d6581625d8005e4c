"""tcgen05-sim puts this folder first on PYTHONPATH, so every Python process begins here."""

import importlib.machinery
import importlib.util
import os
import sys

import tcgen05_sim


def _run_hidden_module() -> None:
    """Runs the sitecustomize that this one has taken the place of."""
    here = os.path.realpath(os.path.dirname(__file__))
    others = [folder for folder in sys.path if os.path.realpath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


tcgen05_sim.start()
_run_hidden_module()
