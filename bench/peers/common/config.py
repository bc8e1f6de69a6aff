"""Reads a run's config."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

Config = dict[str, list[Any]]


def read_config(path: Path) -> Config:
    """Reads protobuf text without a schema: each field becomes a list of its values."""
    found = re.findall(r"""#[^\n]*|"[^"]*"|'[^']*'|[\w.+-]+|[{}<>\[\]]""", path.read_text())
    tokens = iter([t for t in found if t[0] != "#"])

    def value(token: str) -> Any:
        if token in "{<":
            return message()
        if token[0] in "\"'":
            return token[1:-1]
        if re.match(r"[-+.\d]", token):
            return (
                int(token) if token.lstrip("-").isdigit() else float(np.float32(token.rstrip("f")))
            )
        return {"true": True, "false": False}.get(token.lower(), token)

    def message() -> Config:
        fields: Config = {}
        while (name := next(tokens, "}")) not in "}>":
            values = fields.setdefault(name, [])
            if (token := next(tokens)) != "[":
                values.append(value(token))
                continue
            while (token := next(tokens)) != "]":
                values.append(value(token))
        return fields

    return message()


def get(config: Config, path: str, default: Any = 0) -> Any:
    node: Any = config
    for name in path.split("."):
        if name not in node:
            return default
        node = node[name][-1]
    return node


def glob_matches(pattern: list[str], path: list[str]) -> bool:
    if not pattern or not path:
        return not pattern and not path
    if pattern[0] == "**":
        return (
            len(pattern) == 1 or glob_matches(pattern[1:], path) or glob_matches(pattern, path[1:])
        )
    return fnmatchcase(path[0], pattern[0]) and glob_matches(pattern[1:], path[1:])


def selects(selector: Config, path: str) -> bool:
    for rule in selector.get("rule", []):
        if glob_matches(get(rule, "match", "").split("/"), path.split("/")):
            return bool(get(rule, "include"))
    return bool(get(selector, "otherwise_include"))


def config_batch_size(config: Config) -> int:
    stages = [s for s in get(config, "data_loader")["stage"] if "tensor_generator" in s]
    return int(get(stages[0], "tensor_generator.batch_size", 1024))
