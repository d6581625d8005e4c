import os
import socket
import subprocess
import sys
from pathlib import Path

from conftest import is_simulated

EXAMPLES = Path(__file__).parents[3] / "fmha/python/examples"


def on_two_ranks(example, option, *wrapper):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    run = subprocess.run(
        [*torchrun, *wrapper, EXAMPLES / example, option],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_two_processes_share_a_context(gpu):
    keys = 300 if is_simulated() else 16384
    printed = on_two_ranks("split_context.py", f"--keys-per-rank={keys}")
    assert printed.count(f"relative error over {2 * keys} keys") == 2


def test_two_processes_train_as_one_does(gpu):
    tokens = 96 if is_simulated() else 4096
    wrapper = [Path(__file__).with_name("through_flash.py")] if is_simulated() else []
    printed = on_two_ranks("context_parallel.py", f"--tokens-per-rank={tokens}", *wrapper)
    assert printed.count(f"over {2 * tokens} tokens, the updates differ") == 2
