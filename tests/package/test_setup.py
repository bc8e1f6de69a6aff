"""scripts/setup on systems that stand-ins for apt describe."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SETUP = Path(__file__).resolve().parents[2] / "scripts/setup"
APT = r"""
case " $* " in
  *" indextargets "*) echo lists ;;
  *" --simulate "*) grep -E "^Inst $(echo "${@: -1}" | sed 's/+/[+]/g')(t64)? " "$SYSTEM/offered" ;;
  *" install "*) echo "$*" >"$SYSTEM/asked" ;;
esac
"""


@unittest.skipUnless(shutil.which("dpkg"), "it needs dpkg")
class Setup(unittest.TestCase):
    def set_up(self, group, installed, offered):
        """Packages that neither names are installed and new. Returns the result and the order."""
        system = Path(self.enterContext(tempfile.TemporaryDirectory()))
        listed = subprocess.check_output([SETUP, "--list", group], text=True).split()
        versions = {name: "99" for name in listed if name not in offered} | installed
        (system / "installed").write_text(
            "".join(f"installed {name} {version}\n" for name, version in versions.items())
        )
        (system / "offered").write_text(
            "".join(f"Inst {name} ({new} Any [all])\n" for name, new in offered.items() if new)
        )
        programs = {"apt-get": APT, "dpkg-query": 'cat "$SYSTEM/installed"', "id": "echo 0"}
        for name, text in programs.items():
            (system / name).write_text(f"#!/bin/bash\n{text}\n")
            (system / name).chmod(0o755)
        environment = {"PATH": f"{system}:{os.defpath}", "SYSTEM": str(system)}
        result = subprocess.run([SETUP, group], env=environment, capture_output=True, text=True)
        asked = system / "asked"
        return result, asked.read_text().split("recommends")[1].split() if asked.exists() else []

    def test_it_installs_only_what_is_missing_or_outdated(self):
        result, asked = self.set_up("engine", {"cmake": "3.22"}, {"g++": "4:13.2", "cmake": "3.28"})
        self.assertEqual((result.returncode, asked), (0, ["g++", "cmake"]))

    def test_it_names_all_that_is_too_old_and_installs_nothing(self):
        offered = {"g++": "4:11.2.0-1", "cmake": None, "ninja-build": "1.10"}
        result, asked = self.set_up("engine", {"cmake": "3.22.1"}, offered)
        self.assertEqual((result.returncode, asked), (1, []))
        self.assertIn("g++: 12 or later is needed, and this system has 4:11.2.0-1", result.stderr)
        self.assertIn("cmake: 3.25 or later is needed, and this system has 3.22.1", result.stderr)

    def test_it_goes_on_without_an_optional_package_that_the_system_lacks(self):
        result, asked = self.set_up("browser", {}, {"chromium": None, "chromium-driver": "1"})
        self.assertEqual((result.returncode, asked), (0, ["chromium-driver"]))
        self.assertIn("Going on without chromium,", result.stderr)

    def test_a_package_that_was_renamed_for_64_bit_time_counts(self):
        name = "libtcmalloc-minimal4"
        self.assertEqual(self.set_up("peers", {}, {name: None, name + "t64": "2"})[1], [name])
        result, asked = self.set_up("peers", {name + "t64": "2"}, {name: None})
        self.assertEqual((result.stderr, asked), ("", []))
