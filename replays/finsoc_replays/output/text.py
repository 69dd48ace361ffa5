"""Making text from users, logs and models safe to print, and fitting it into columns."""

_PICTURES = {code: 0x2400 + code for code in range(0x20) if code != 0x0A}
# Other controls, direction overrides (which reorder the rest of a line) and lone surrogates.
_UNSHOWABLE = (*range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A), *range(0xD800, 0xE000))
_SAFE = {**_PICTURES, **dict.fromkeys(_UNSHOWABLE, 0xFFFD), 0x09: 0x20}
_ESCAPES = {picture: f"\\x{code:02x}" for code, picture in _PICTURES.items()}


def printable(text: str) -> str:
    """Replace control characters with visible signs, so that they can neither drive a terminal nor hide."""
    return text.replace("\r\n", "\n").translate(_SAFE)


def drawable(text: str) -> str:
    """Replace control characters with escapes, for figures, whose font lacks the signs that `printable` uses."""
    return printable(text).translate(_ESCAPES)


def code_of(letter: str) -> str:
    """Return what stands for a letter that a font lacks, such as [U+6E05]."""
    return f"[U+{ord(letter):04X}]"


def one_line(text: str) -> str:
    """Return the text as one printable line."""
    return printable(text).replace("\n", " ")


def shared_widths(widths: list[int], room: int, least: int) -> list[int]:
    """Fit columns into `room`: the narrow keep their width, and the wide share what is left, with `least` each."""
    shared = list(widths)
    for done, column in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):
        shared[column] = min(widths[column], max(least, room // (len(widths) - done)))
        room -= shared[column]
    return shared
