import os
import socket
import subprocess
import sys
from pathlib import Path

from conftest import is_simulated

EXAMPLE = Path(__file__).parents[3] / "fmha/python/examples/split_context.py"


def test_two_processes_share_a_context(gpu):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    keys = 300 if is_simulated() else 16384
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    run = subprocess.run(
        [*torchrun, EXAMPLE, f"--keys-per-rank={keys}"],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count(f"relative error over {2 * keys} keys") == 2
