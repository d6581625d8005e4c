"""Faults in Python scripts, each in a run of its own, and the lines at which they are found."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import triton

EXAMPLES = Path(__file__).parents[3] / "tcgen05/sim/examples"
DSL, GLUON = ((EXAMPLES / name).read_text() for name in ("double_tile.py", "gluon_mma.py"))


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    # Triton's cache would give the same kernel of another test, with that one's file name.
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))

    def run(source, *options, module=()):
        script, report = tmp_path / "script_test.py", tmp_path / "report.json"
        script.write_text(source)
        command = [os.environ["TCGEN05_SIM"], "--json", report, *options, "--", sys.executable]
        result = subprocess.run(
            [*command, *module, script], capture_output=True, text=True, cwd=tmp_path
        )
        lines = source.splitlines()
        result.lines = {}
        for finding in json.loads(report.read_text())["findings"]:
            own = [place for place in finding["locations"] if place["file"] == str(script)]
            result.lines.setdefault(finding["rule"], []).extend(
                lines[place["line"] - 1].strip() for place in own
            )
        return result

    return run


def skip_old_gluon(source):
    if source is GLUON and triton.__version__.startswith("3.6"):
        pytest.skip("the example is written for a later Gluon")


def changed(source, old, new):
    assert source.count(old) == 1
    return source.replace(old, new)


@pytest.mark.parametrize("source", [DSL, GLUON], ids=["dsl", "gluon"])
def test_an_example_is_clean_and_can_be_looked_into(simulate, source, tmp_path):
    skip_old_gluon(source)
    line = 1 + next(i for i, text in enumerate(source.splitlines()) if "_async_shared()" in text)
    result = simulate(source, "--strict", "--at", f"script_test.py:{line}", "--dump", "shared")
    assert (result.returncode, result.stdout) == (0, "Every element is right\n")
    assert (tmp_path / "shared.npy").exists()


DSL_READ = "tile[row, column] = 2 * tile[row, column]"
FAULTS = {
    "dsl, no wait": (DSL, "cute.arch.mbarrier_wait(loaded, 0)", "", "shared-race", DSL_READ),
    "dsl, wrong phase": (DSL, "wait(loaded, 0)", "wait(loaded, 1)", "shared-race", DSL_READ),
    "dsl, no fence": (
        DSL,
        "cute.arch.fence_view_async_shared()",
        "",
        "missing-proxy-fence",
        DSL_READ,
    ),
    "gluon, no wait": (
        GLUON,
        "mbarrier.wait(done, phase=0)",
        "",
        "tmem-race",
        "result = sums.load()",
    ),
    "gluon, wrong phase": (
        GLUON,
        "(loaded, phase=0)",
        "(loaded, phase=1)",
        "shared-race",
        "tma.async_load(b, [0, 0], loaded, b_tile)",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_at_its_python_line(simulate, name):
    source, old, new, rule, line = FAULTS[name]
    skip_old_gluon(source)
    result = simulate(changed(source, old, new))
    assert result.returncode == 86
    assert line in result.lines[rule]
    assert f"| {line}" in result.stderr


def test_pytorchs_operators_are_checked_and_refused_like_kernels(simulate):
    result = simulate("""import torch
x = torch.zeros(8, device="cuda")
with torch.cuda.stream(torch.cuda.Stream()):
    x.exp()
pinned = torch.zeros(8).pin_memory()
pinned.copy_(x, non_blocking=True).sum()
try:
    torch.ops.aten._cslt_compress(x)
except NotImplementedError:
    pass
""")
    assert result.returncode == 86
    assert set(result.lines) == {"stream-race", "host-race", "unsupported"}
    assert "PyTorch's exp at" in result.stderr
    assert "script_test.py:4" in result.stderr


def test_a_finding_fails_each_test_that_causes_it_and_no_other(simulate):
    source = """import pytest, torch, triton, triton.language as tl
@triton.jit
def fill(x):
    tl.store(x + tl.arange(0, 32), 1)
@pytest.mark.parametrize("size", [30, 32, 31])
def test_fill(size):
    fill[(1,)](torch.empty(size, device="cuda"))
"""
    result = simulate(source, module=("-m", "pytest", "-q"))
    assert result.stdout.startswith("F.F")
    assert "| tl.store(x + tl.arange(0, 32), 1)" in result.stdout


def test_pytest_may_rewrite_every_module(simulate):
    source = """import torch
def test_sum():
    assert torch.arange(5, device="cuda").sum() == 10
"""
    result = simulate(source, module=("-m", "pytest", "-o", "python_files=__init__.py"))
    assert result.returncode == 0, result.stdout


def test_a_release_that_is_not_understood_is_named(simulate, tmp_path):
    (tmp_path / "triton.py").write_text("")
    result = simulate("import triton")
    assert result.returncode == 87
    assert "is not a release that the simulator understands" in result.stderr


def test_the_users_own_sitecustomize_still_runs(simulate, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert simulate("").stdout == "mine\n"
