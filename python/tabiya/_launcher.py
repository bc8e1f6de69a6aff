"""Runs the program that the package carries, under the name by which it was called."""

import os
import signal
import ssl
import sys


def main(name: str | None = None) -> None:
    # pathlib would take longer to import than the program does to start.
    program = os.path.join(os.path.dirname(__file__), "bin", "tabiya")  # noqa: PTH118, PTH120
    # Python ignores it, and the program's children would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ["TABIYA_PYTHON"] = sys.executable
    # The wheel's libcurl knows only where its builder's distribution keeps the certificates.
    os.environ.setdefault("SSL_CERT_FILE", ssl.get_default_verify_paths().cafile or "")
    os.execv(program, [name or sys.argv[0], *sys.argv[1:]])
