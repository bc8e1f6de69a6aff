"""Checks the manual's pages, and runs their examples on small files of the same names."""

import importlib.util
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from support import DEMO_GAMES, ENVIRONMENT, ROOT, SHARED, TINY, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GENERATED = {
    "commands.md": ("scripts/command_reference.py", "tabiya"),
    "config-reference.md": ("scripts/config_reference.py",),
}
OTHER_PAGES = [
    *(page for page in sorted(ROOT.glob("*.md")) if page not in PAGES),
    *sorted((ROOT / "bench").glob("*.md")),
]
MAX_WORDS = 18_000

# These would run for minutes or for ever. Each is stopped as a user would, once it has begun.
ENDLESS = re.compile(r"tabiya (train|demo|daemon|tui|play|selfplay)\b")
HAS_BEGUN = re.compile(
    rb"starting a new run|resuming the run|TRAINING|WAITING|playing with|: playing,|games? played"
)

# There is no such device or file here, so only their flags are checked.
UNRUNNABLE = re.compile(
    "--device cuda|--orbax|NET|man -l" + ("" if SHARED.is_dir() else "|--syzygy")
)

# A match cannot be stopped before it has a result, so it is made short.
LONG_MATCH, SHORT_MATCH = "--nodes 100 --games 200", "--nodes 2 --games 2"

# These commands read folders under names that other examples write to.
RENAMES = {
    "tabiya play demo-run": {"small": "demo-run"},
    "tabiya report run other-run": {"small": "run", "large": "other-run"},
    "tabiya data unpack packs": {"tars": "packs", "games": "unused"},
    "tabiya data sample --config configs/": {"games": "data"},
}

RUN_CHANGES = {
    '"data/"': '"games"',
    "batch_size: 64": "batch_size: 4",
    "num_blocks: 2": "num_blocks: 4",
    "embedding_size: 64": "embedding_size: 8",
    "d_model: 64": "d_model: 8",
    "dff: 128": "dff: 8",
    "metric {": 'metric { name: "validation" period: 10 npz_filename: "fixed.npz" } metric {',
}
YAML = """
name: example
gpu: 0
dataset: {num_chunks: 20, train_ratio: 0.75, input: games/}
training: {batch_size: 4, total_steps: 2, test_steps: 2, train_avg_report_steps: 2, path: networks,
  shuffle_size: 16, lr_values: [0.02], lr_boundaries: [],
  policy_loss_weight: 1, value_loss_weight: 1, moves_left_loss_weight: 1}
model: {filters: 4, residual_blocks: 1, se_ratio: 2}
"""
GAME = """[White "NAME"]
[WhiteElo "2100"]
[BlackElo "2100"]
[TimeControl "300+0"]

1. {} e6 2. Nf3 d5 1-0

"""


def blocks(language):
    for page in PAGES + OTHER_PAGES:
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S):
            yield page.name, block


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page).lower(), re.M)
    return [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def commands_of(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [re.sub(r"^\S*/bin/| +#.*| &$", "", line.strip()) for line in lines]


def make_files(folder):
    def tabiya(*words):
        run("tabiya", *words, cwd=folder)

    tabiya("data", "unpack", DEMO_GAMES, "--output", "all")
    (folder / "games").mkdir()
    for number, game in enumerate(sorted((folder / "all").rglob("*.gz"))[:30]):
        game.rename(folder / f"games/training.{number}.gz")
    shutil.rmtree(folder / "all")
    (folder / "other-games").symlink_to("games")
    (folder / "configs").symlink_to(ROOT / "configs")
    (folder / "syzygy").symlink_to(SHARED / "syzygy")
    shutil.copy(TINY, folder)
    config = TINY.read_text()
    for old, new in RUN_CHANGES.items():
        config = config.replace(old, new)
    (folder / "run.textproto").write_text(config)
    (folder / "example.yaml").write_text(YAML)
    pgn = "".join(GAME.format(file + rank) for file in "abcdegh" for rank in "34")
    for name in ("my-games.pgn", "lichess.pgn.zst"):
        (folder / name).write_text(pgn)

    for name in ("puzzles.csv", "lichess_db_puzzle.csv.zst"):
        (folder / name).write_text("one,7k/8/6K1/8/8/8/8/R7 b - - 0 1,h8g8 a1a8,900\n")
    tabiya("data", "pack", "games", "--output", "tars")

    config = ("--config", "run.textproto")
    tabiya("data", "sample", *config, "--num-batches", "1", "--output", "fixed.npz")
    tabiya("train", *config, "--steps", "1")
    tabiya("export", *config, "--output", "net.pb.gz")
    for name in ("a", "b", "old", "new", "maia-1100"):
        shutil.copy(folder / "net.pb.gz", folder / f"{name}.pb.gz")
    for name in ("small", "large"):
        preset = ("--preset", "tiny", "--batch-size", "4", "--steps", "1")
        tabiya("train", *preset, "--data", "games", "--out", name)
    tabiya("train", "--config", "example.yaml", "--output", "maia-1900.pb.gz")
    for name in ("networks/example", "leelalogs"):
        shutil.rmtree(folder / name)


def interrupt(command, folder):
    """Runs it on a terminal, and returns its status and what it has shown."""
    ours, theirs = pty.openpty()
    child = subprocess.Popen(
        ["bash", "-c", "exec timeout --foreground 120 " + command.partition(">")[0]],
        cwd=folder,
        env=ENVIRONMENT | {"TERM": "xterm", "BROWSER": "true"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # That is how a terminal ends.
        while not HAS_BEGUN.search(shown):
            shown += os.read(ours, 4096)
        child.send_signal(signal.SIGTERM)
        while True:
            shown += os.read(ours, 4096)
    os.close(ours)
    return child.wait(), shown.decode(errors="replace")


class Manual(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (cls.root / "files").mkdir()
        make_files(cls.root / "files")

    def copy_of_files(self):
        folder = Path(tempfile.mkdtemp(dir=self.root))
        return shutil.copytree(self.root / "files", folder, symlinks=True, dirs_exist_ok=True)

    def run_block(self, block):
        folder = self.copy_of_files()
        if "tabiya init" in block:
            for name in ("checkpoints", "networks", "tensorboard"):
                shutil.rmtree(folder / name)
        for start, names in RENAMES.items():
            if block.startswith(start):
                for old, new in names.items():
                    (folder / old).rename(folder / new)
        for command in commands_of(block.replace(LONG_MATCH, SHORT_MATCH)):
            if UNRUNNABLE.search(command):
                if command.startswith("tabiya ") and "|" not in command:
                    run("bash", "-c", command + " --help", cwd=folder)
            elif ENDLESS.match(command):
                status, shown = interrupt(command, folder)
                self.assertEqual(status, 0, f"{command}\n{shown}")
            elif re.match("tabiya |lc0-|mkdir ", command):
                run("bash", "-c", command, cwd=folder, input="")
            elif command.startswith("make "):
                run("bash", "-c", command + " --dry-run", cwd=ROOT)

    def test_the_commands_work(self):
        found = list(blocks("sh"))
        self.assertGreater(len(found), 50)
        with ThreadPoolExecutor(2) as pool:
            for page, result in [
                (page, pool.submit(self.run_block, block)) for page, block in found
            ]:
                with self.subTest(page):
                    result.result()

    def test_the_python_works(self):
        for page, block in blocks("python"):
            with self.subTest(page):
                if "import torch" in block and not importlib.util.find_spec("torch"):
                    self.skipTest("PyTorch is not installed")
                run(sys.executable, "-c", block, cwd=self.copy_of_files())


class Pages(unittest.TestCase):
    def test_links_lead_somewhere(self):
        for page in PAGES + OTHER_PAGES:
            for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
                with self.subTest(f"{page.name}: {target}#{anchor}"):
                    linked = page.parent / target if target else page
                    self.assertTrue(linked.exists())
                    if anchor:
                        self.assertIn(anchor, anchors_of(linked))

    def test_the_readme_lists_every_page(self):
        readme = PAGES[0].read_text()
        self.assertEqual([page for page in PAGES[1:] if f"(docs/{page.name})" not in readme], [])

    def test_pages_that_the_code_names_exist(self):
        folders = (
            "app",
            "bench",
            "chess",
            "cmake",
            "engine",
            "leela",
            "python",
            "scripts",
            "tests",
        )
        named = run("grep", "-rhoIE", r"\b(docs|bench)/[a-z-]+\.md", *folders, cwd=ROOT).stdout
        self.assertEqual([name for name in set(named.split()) if not (ROOT / name).exists()], [])

    def test_the_manual_is_short(self):
        written = [page for page in PAGES if page.name not in GENERATED]
        self.assertLess(sum(len(page.read_text().split()) for page in written), MAX_WORDS)

    def test_the_references_are_current(self):
        for name, script in GENERATED.items():
            made = run(sys.executable, "-B", *script, cwd=ROOT).stdout
            self.assertEqual((ROOT / "docs" / name).read_text(), made, "run make references")

    def test_the_reference_has_every_uci_option(self):
        shown = run("tabiya", "uci", cwd=ROOT, input="uci\nquit\n").stdout
        options = re.findall(r"^option name (.*?) type", shown, re.M)
        self.assertIn("WeightsFile", options)
        reference = (ROOT / "docs/commands.md").read_text()
        self.assertEqual([name for name in options if f"`{name}`" not in reference], [])
