"""Finding whole words in text that mixes English and Chinese, in linear time.

Chinese has no spaces, so a word may begin or end at any Chinese character: `做个PDF文件` has the
word `pdf`, and `password` does not have `word`.
"""

import re
import unicodedata

# The scripts that put spaces between words: Latin, Greek and Cyrillic.
_LETTER = r"[0-9A-Za-z_\u00c0-\u052f]"
_EDGE = rf"(?!(?<={_LETTER}){_LETTER})"
_WORD = re.compile(rf"{_LETTER}+[+#]*|\w")
_FULL_WIDTH = re.compile("[０-９Ａ-Ｚａ-ｚ]+")


def fold(text: str) -> str:
    """Without case, and with the wide letters of a Chinese keyboard made plain."""
    if not text.isascii():
        # Normalising all of it would take quadratic time on a run of combining marks.
        text = _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return text.casefold()


def spaced(text: str) -> str:
    """Each word between spaces, so that `spaced(a) in spaced(b)` looks for whole words."""
    return f" {' '.join(_WORD.findall(fold(text)))} "


def any_of(*patterns: str) -> re.Pattern[str]:
    """Matches one of these regular expressions, neither starting nor ending inside a word."""
    return re.compile(f"{_EDGE}(?:{'|'.join(patterns)}){_EDGE}")


def phrase(words: str) -> re.Pattern[str]:
    """Matches exactly these words in folded text, however they are spaced."""
    first, *rest = fold(words).split()
    start = re.escape(first)
    # A pattern that opens with a literal is searched for many times faster.
    if re.match(_LETTER, first):
        start += f"(?<!{_LETTER}{start})"
    return re.compile(r"\s++".join([start, *map(re.escape, rest)]) + _EDGE)
