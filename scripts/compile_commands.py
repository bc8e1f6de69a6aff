"""Prints a build's compile_commands.json with an entry for each source file of its unity builds.

Usage: scripts/compile_commands.py BUILD_FOLDER. clang-tidy and editors look each file up by name.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def entries_by_source(entry: dict[str, str]) -> Iterator[dict[str, str]]:
    file = Path(entry["file"])
    if file.parent.name != "Unity":
        yield entry
        return
    # The file is the command's last argument, and may be quoted.
    options = entry["command"].rpartition(" -c ")[0]
    for source in re.findall(r'^#include "(.*)"$', file.read_text(), re.MULTILINE):
        yield entry | {"file": source, "command": f'{options} -c "{source}"'}


def main() -> None:
    entries = json.loads((Path(sys.argv[1]) / "compile_commands.json").read_text())
    print(json.dumps([one for entry in entries for one in entries_by_source(entry)], indent=2))


if __name__ == "__main__":
    main()
