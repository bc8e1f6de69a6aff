"""What the tests of the installed package share."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEMO_GAMES = ROOT / "data/demo.tar"
TINY = ROOT / "configs/tiny.textproto"
SHARED = Path(os.environ.get("TABIYA_SHARED", ROOT.parent / "shared")) / "data"
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

needs_shared = unittest.skipUnless(
    SHARED.is_dir() or os.environ.get("CI") == "true", "there is no reference data"
)


def run(*command, cwd, status=0, **options):
    result = subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=300, **options
    )
    assert result.returncode == status, f"{command}: {result.stdout}{result.stderr}"
    return result


class InFolder(unittest.TestCase):
    """Each test has a folder, with the demo's 200 games in data/."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.games = self.folder / "data"
        self.games.mkdir()
        (self.games / "demo.tar").symlink_to(DEMO_GAMES)

    def run_program(self, *command, **options):
        return run(*command, cwd=self.folder, **options)

    @contextmanager
    def started(self, *command):
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        with subprocess.Popen(
            command, cwd=self.folder, env=ENVIRONMENT, text=True, **pipes
        ) as child:
            try:
                yield child
            finally:
                child.terminate()

    def tabiya(self, *words):
        return json.loads(self.run_program("tabiya", *words, "--json").stdout)

    def make_net(self, name, seed=1):
        config = ("--config", TINY, "--set", f"training.checkpoint.path=for-{name}")
        self.tabiya("init", *config, "--seed", str(seed))
        self.tabiya("export", *config, "--output", name)
        return self.folder / name
