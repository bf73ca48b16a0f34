"""Labels in any script: wrapping them, and finding a font that has their letters."""

import contextlib
import functools
import re
import textwrap
import unicodedata

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from simcount.results.views import label

# Follows each letter that takes two columns, so that textwrap counts it twice.
_FILLER = "\0"


def _padded(text: str) -> str:
    return "".join(c + _FILLER if unicodedata.east_asian_width(c) in "WF" else c for c in text)


def wrapped(text: object, width: int, lines: int = 3) -> str:
    """A word is broken only if it is far too long for a line, or its script has no spaces."""
    padded = _padded(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", label(text)))
    longest = max(map(len, padded.split()), default=0)
    if _FILLER not in padded and longest <= 1.5 * width:
        width = max(width, longest)
    return textwrap.fill(padded, width, max_lines=lines, placeholder="…").replace(_FILLER, "")


@functools.cache
def _installed_fonts() -> list[tuple[str, frozenset[int]]]:
    """Asked of the system, since matplotlib's own list misses fonts installed after it."""
    fonts = []
    paths = sorted(font_manager.findSystemFonts())
    for path in sorted(paths, key=lambda path: ("Bold" in path, "Sans" not in path)):
        with contextlib.suppress(OSError, RuntimeError):
            if (font := FT2Font(path)).scalable:
                fonts.append((path, frozenset(font.get_charmap())))
    return fonts


@functools.cache
def _family_at(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return FT2Font(path).family_name


def supply_missing_letters(figure: Figure) -> None:
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        missing = {code for code in map(ord, text.get_text()) if not own.get_char_index(code)}
        missing.discard(ord("\n"))
        if not missing:
            continue
        for path, letters in _installed_fonts():
            if missing & letters:
                text.set_fontfamily([*text.get_fontfamily(), _family_at(path)])
                missing -= letters
