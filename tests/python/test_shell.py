"""The program's names, completion and man page."""

import re
import shutil
import sys
import unittest
from pathlib import Path

from support import ROOT, InFolder


class Shell(InFolder):
    def completed(self, line):
        script = f"""
            source <(tabiya completion bash)
            COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
            _tabiya && echo "${{COMPREPLY[@]}}"
        """
        return self.run_program("bash", "-c", script).stdout.split()

    def test_bash_completes_commands_and_flags_and_leaves_files_alone(self):
        self.assertEqual(self.completed("tabiya tu"), ["tui", "tune-lr"])
        self.assertEqual(self.completed("./tabiya data p"), ["pack", "prune"])
        self.assertEqual(self.completed("tabiya data sample --config a --num"), ["--num-batches"])
        self.assertEqual(self.completed("tabiya train --config "), [])

    @unittest.skipUnless(shutil.which("fish"), "fish is not installed")
    def test_fish_does_too(self):
        script = "tabiya completion fish | source; complete -C 'tabiya data sample --config a --nu'"
        self.assertEqual(self.run_program("fish", "-Nc", script).stdout, "--num-batches\n")

    def test_the_man_page_has_every_flag_of_a_command(self):
        page = self.run_program("tabiya", "man-page").stdout.replace("\\-", "-")
        section = re.search(r"\.SS tabiya \\&train\n(.*?)\.SS", page, re.DOTALL)[1]
        flags = re.findall(r"^  (--[\w-]+)", self.tabiya("train", "--help")["help"], re.MULTILINE)
        self.assertEqual([flag for flag in flags if flag not in section], ["--json"])

    def test_the_package_has_each_name_that_the_build_links(self):
        listed = re.search(
            r"set\(upstream_names (.*?)\)", (ROOT / "app/CMakeLists.txt").read_text(), re.DOTALL
        )
        for name in listed[1].split():
            shown = self.run_program(Path(sys.executable).with_name(name), "--help").stdout
            self.assertRegex(shown, f"(?i)usage: {name}")
