"""Runs a program that prints one JSON object."""

import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

OUT_OF_MEMORY = re.compile(
    r"MemoryError|bad_alloc|(can't|cannot) allocate memory|out of memory", re.IGNORECASE
)


class RunFailed(Exception):
    """The message is a short cause, and `log` is the program's stderr."""

    def __init__(self, cause: str, log: str) -> None:
        super().__init__(cause)
        self.log = log


def cause_of(status: int, log: str) -> str:
    if OUT_OF_MEMORY.search(log):
        return "out of memory"
    if status == -signal.SIGKILL:
        return "killed, probably out of memory"
    return f"signal {-status}" if status < 0 else f"exit status {status}"


def run_json(
    command: Sequence[str | Path], environment: Mapping[str, str], work: Path
) -> dict[str, Any]:
    """Runs in a temporary folder under `work`. Adds `peak_rss_mb` to a report that lacks it."""
    with (
        tempfile.TemporaryDirectory(dir=work) as folder,
        tempfile.TemporaryFile("w+", errors="replace") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        with subprocess.Popen(
            command, cwd=folder, env={**os.environ, **environment}, stdout=stdout, stderr=stderr
        ) as process:
            try:
                _, status, usage = os.wait4(process.pid, 0)
            except KeyboardInterrupt:
                process.kill()
                raise
            process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        output, log = stdout.read(), stderr.read()
    if process.returncode != 0:
        raise RunFailed(cause_of(process.returncode, log), log)
    try:
        return {"peak_rss_mb": usage.ru_maxrss / 1024, **json.loads(output)}
    except ValueError as error:
        raise RunFailed("its output is not JSON", output + log) from error
