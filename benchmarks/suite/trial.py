"""Runs one step of one case inside its private network, and prints the figures as JSON."""

import contextlib
import json
import subprocess
import tempfile

from .lab import read_request
from .model import Context
from .workloads import BENCHMARKS


def main() -> None:
    request = read_request()
    context = Context(**request["context"])
    case = list(BENCHMARKS[request["benchmark"]].given(context.options).cases())[request["case"]]
    # Aeron and the bare ring keep their buffers here. The mount ends with the trial.
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(json.dumps(case.steps[request["step"]](context)))


if __name__ == "__main__":
    main()
