"""Prints docs/config-reference.md, from the comments in the configs' schemas."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)

from markdown_text import prose

LEELA = Path(__file__).resolve().parents[1] / "leela"
SECTIONS = {
    "proto/config.proto": "The file, the model, metrics and exports",
    "proto/training_config.proto": "Training",
    "proto/loader_config.proto": "The data loader",
    "proto/yaml_config.proto": "YAML configs",
}
INTRODUCTION = """\
# Config reference

Every field of a config, starting from [RootConfig](#rootconfig). An absent field is 0, false or \
empty unless it shows a default. For a guide, see [Configure a run](config.md).

`make references` generates this page from the comments in `leela/proto/`.
"""

Place = tuple[int, ...]


def read_schemas() -> dict[str, FileDescriptorProto]:
    command = ["protoc", "--include_source_info", "--descriptor_set_out=/dev/stdout", *SECTIONS]
    described = subprocess.run(command, cwd=LEELA, check=True, stdout=subprocess.PIPE).stdout
    return {file.name: file for file in FileDescriptorSet.FromString(described).file}


def type_of(field: FieldDescriptorProto) -> str:
    name = field.type_name.removeprefix(".tabiya.schema.")
    if name:
        text = f"[{name}](#{name.lower().replace('.', '')})"
    else:
        text = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    return f"list of {text}" if field.label == field.LABEL_REPEATED else text


class Schema:
    def __init__(self, file: FileDescriptorProto) -> None:
        self.file = file
        self.comments = {
            tuple(at.path): prose(at.leading_comments + at.trailing_comments)
            for at in file.source_code_info.location
        }

    def lines(self) -> Iterator[str]:
        for at in self.file.source_code_info.location:
            if tuple(at.path) == (self.file.SYNTAX_FIELD_NUMBER,):
                yield prose("\n".join(at.leading_detached_comments))
        for i, message in enumerate(self.file.message_type):
            yield from self.message(message, "", (self.file.MESSAGE_TYPE_FIELD_NUMBER, i))
        for i, enum in enumerate(self.file.enum_type):
            yield from self.enum(enum, "", (self.file.ENUM_TYPE_FIELD_NUMBER, i))

    def heading(self, name: str, place: Place) -> Iterator[str]:
        yield from ("", f"### {name}", "", self.comments[place], "")

    def message(self, message: DescriptorProto, outer: str, place: Place) -> Iterator[str]:
        name = outer + message.name
        yield from self.heading(name, place)
        if message.field:
            yield from ("| Field | Type | Default | Meaning |", "|---|---|---|---|")
        for i, field in enumerate(message.field):
            meaning = self.comments[(*place, message.FIELD_FIELD_NUMBER, i)]
            default = f"`{field.default_value}`" if field.default_value else ""
            yield f"| `{field.name}` | {type_of(field)} | {default} | {meaning} |"
        for i, inner in enumerate(message.nested_type):
            yield from self.message(
                inner, name + ".", (*place, message.NESTED_TYPE_FIELD_NUMBER, i)
            )
        for i, enum in enumerate(message.enum_type):
            yield from self.enum(enum, name + ".", (*place, message.ENUM_TYPE_FIELD_NUMBER, i))

    def enum(self, enum: EnumDescriptorProto, outer: str, place: Place) -> Iterator[str]:
        yield from self.heading(outer + enum.name, place)
        for i, value in enumerate(enum.value):
            meaning = self.comments[(*place, enum.VALUE_FIELD_NUMBER, i)]
            yield f"- `{value.name}`" + (f": {meaning}" if meaning else "")


def page() -> str:
    files = read_schemas()
    lines = [INTRODUCTION]
    for name, title in SECTIONS.items():
        lines += ["", f"## {title}", "", *Schema(files[name]).lines()]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).rstrip() + "\n"


if __name__ == "__main__":
    print(page(), end="")
