"""Keeping text from users, logs and models as text."""

_PICTURES = {code: 0x2400 + code for code in range(0x20) if code != 0x0A}
# Other controls, direction overrides (which reorder the rest of a line) and lone surrogates.
_UNSHOWABLE = (*range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A), *range(0xD800, 0xE000))
_SAFE = {**_PICTURES, **dict.fromkeys(_UNSHOWABLE, 0xFFFD), 0x09: 0x20}
_ESCAPES = {picture: f"\\x{code:02x}" for code, picture in _PICTURES.items()}


def printable(text: str) -> str:
    """Escape codes become visible signs, so that they can neither drive a terminal nor hide in a page."""
    return text.replace("\r\n", "\n").translate(_SAFE)


def drawable(text: str) -> str:
    """For figures, whose font lacks the signs for control characters. Those become escapes, such as \\x1b."""
    return printable(text).translate(_ESCAPES)


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
