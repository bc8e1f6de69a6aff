"""What the generated pages of the manual share."""

import re


def prose(comment: str) -> str:
    """Gives each paragraph and list item one line, which Markdown shows as it was written."""
    lines = "\n".join(line.strip() for line in comment.strip().splitlines())
    parts = re.sub(r"(?<!\n)\n(?!\n|- )", " ", lines).split("`")
    parts[::2] = [re.sub(r"[<*|]|(?<=\])\(", r"\\\g<0>", part) for part in parts[::2]]
    return "`".join(parts)
