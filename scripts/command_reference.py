"""Usage: command_reference.py PROGRAM. Prints docs/commands.md, from the program's own help."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from markdown_text import prose

INTRODUCTION = """\
# Command reference

This page has every command and flag. `tabiya COMMAND --help` shows the flags too, and \
`man tabiya` has the same text. `make references` generates it from the program and \
`app/cli/help.txt`.
"""
# A flag that has the same help in so many commands is described once.
MIN_COMMANDS_TO_SHARE = 5

Command = dict[str, Any]


def row_of(flag: dict[str, Any]) -> str:
    names = f"`{flag['name']} {flag['value']}".rstrip() + "`"
    if flag["alias"]:
        names += f", `{flag['alias']}`"
    required = " (required)" if flag["required"] and flag["name"].startswith("--") else ""
    return "| " + names.replace("|", "\\|") + f" | {prose(flag['help'])}{required} |"


def table(rows: list[str]) -> list[str]:
    return ["| Flag | Meaning |", "|---|---|", *rows, ""] if rows else []


def contents(commands: list[Command]) -> Iterator[str]:
    for task in dict.fromkeys(command["task"] for command in commands):
        names = [command["name"] for command in commands if command["task"] == task]
        links = [f"[`{name}`](#{name.replace(' ', '-')})" for name in names]
        yield f"- {task}: {', '.join(links)}"


def section(command: Command, shared: list[str]) -> Iterator[str]:
    yield from (f"### {command['name']}", "", prose(command["summary"]) + ".", "")
    yield from ("```sh", command["example"], "```", "")
    yield from table([row_of(flag) for flag in command["flags"] if row_of(flag) not in shared])
    if common := [f"`{flag['name']}`" for flag in command["flags"] if row_of(flag) in shared]:
        yield from (f"[Common flags](#common-flags): {', '.join(common)}.", "")
    if command["details"].strip():
        yield from (prose(command["details"]), "")


def common_rows(commands: list[Command]) -> list[str]:
    """Has at most one row for a flag's name: that of its most frequent help."""
    uses = Counter((flag["name"], row_of(flag)) for each in commands for flag in each["flags"])
    rows: dict[str, str] = {}
    for (name, row), count in uses.most_common():
        if name.startswith("--") and count >= MIN_COMMANDS_TO_SHARE:
            rows.setdefault(name, row)
    return sorted(rows.values())


def page(program: str) -> str:
    shown = subprocess.run([program, "man-page", "--json"], check=True, stdout=subprocess.PIPE)
    manual = json.loads(shown.stdout)
    commands = manual["commands"]
    shared = common_rows(commands)
    lines = [INTRODUCTION, *contents(commands), ""]
    lines += ["## Every command", "", prose(manual["details"]), ""]
    lines += ["## Common flags", "", *table(shared)]
    task = None
    for command in commands:
        if command["task"] != task:
            task = command["task"]
            lines += [f"## {task}", ""]
        lines += section(command, shared)
    return "\n".join(lines).rstrip() + "\n"


if __name__ == "__main__":
    print(page(sys.argv[1]), end="")
