"""Putting text from an agent into Markdown so that it stays text."""

import re


def fenced(text: str, language: str = "") -> str:
    """A code block whose fence the text cannot close."""
    fence = "`" * (max(map(len, re.findall("```+", text)), default=2) + 1)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"
