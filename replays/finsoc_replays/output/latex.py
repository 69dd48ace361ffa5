"""Text and tables as LaTeX. All text is escaped. Tables need `array`, `booktabs`, `graphicx` and `longtable`."""

import unicodedata

from finsoc_replays.output.pages import Table
from finsoc_replays.output.text import code_of, drawable, shared_widths

LINE_CHARACTERS = 88  # of a table in \small, on a page with margins of 2.5 cm
MAX_SCALED_CHARACTERS = 140  # scaling a wider table to the line would make it too small to read
MAX_FLOATING_LINES = 40  # a longer table breaks across pages
_MATH = {"−": "-", "±": r"\pm", "×": r"\times", "≥": r"\geq", "≤": r"\leq", "≈": r"\approx", "·": r"\cdot"}
_MATH |= {"→": r"\rightarrow", "²": "^2", "<": "<", ">": ">", "|": "|", "Δ": r"\Delta"}
_MATH |= {letter: "\\" + unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"}
_MATH["λ"] = r"\lambda"
_WORDS = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "`": "textasciigrave", "…": "dots"}
_WORDS |= {"'": "textquotesingle", "ß": "ss", "ø": "o", "Ø": "O", "æ": "ae", "ł": "l", "£": "pounds", "€": "texteuro"}
_ESCAPES = {
    **{character: "\\" + character for character in "#$%&{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after a row's \\, these would start its options
    **{character: f"${command}$" for character, command in _MATH.items()},
    **{character: f"\\{command}{{}}" for character, command in _WORDS.items()},
    "_": r"\_\allowbreak{}",
    "/": r"/\allowbreak{}",
    "\n": " ",
    "–": "{--}",
    "—": "{---}",
    "“": "``",
    "”": "''",
    "‘": "`",
    "’": "'",
    '"': r"\texttt{\char34}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escaped(text: str) -> str:
    """Return LaTeX that prints this text. A letter that pdfLaTeX lacks shows there as its code, such as [U+6E05]."""
    hyphens_apart = drawable(text).split("--")
    return "-{}-{}".join("".join(map(_character, part)) for part in hyphens_apart)


def _character(character: str) -> str:
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return rf"\ifdefined\Umathchar {character}\else{{{code_of(character)}}}\fi\allowbreak{{}}"


def tabular(table: Table) -> str:
    """Return a table without its title, as a `tabular` or, if it is long, a `longtable`. Wide ones wrap or shrink."""
    sizes = [max(map(_size, column)) + 2 for column in zip(table.columns, *table.rows, strict=True)]
    columns, lines = ["r" if numeric else "l" for numeric in table.numeric], len(table.rows)
    widths = _wrapped_widths(table)
    # Wrapping cannot narrow columns of single words, which would then run into each other.
    crowded = min(sum(widths), sum(sizes)) > LINE_CHARACTERS
    scaled = crowded and sum(sizes) <= MAX_SCALED_CHARACTERS and lines <= MAX_FLOATING_LINES
    if sum(sizes) > LINE_CHARACTERS and not scaled:
        shares = [width / max(sum(widths), LINE_CHARACTERS) for width in widths]
        sides = ["left" if numeric else "right" for numeric in table.numeric]
        columns = [
            rf">{{\ragged{side}\arraybackslash}}p{{\dimexpr{share:.3f}\linewidth-2\tabcolsep}}"
            for side, share in zip(sides, shares, strict=True)
        ]
        lines = sum(
            max(_size(cell) // width + 1 for cell, width in zip(row, widths, strict=True)) for row in table.rows
        )
    kind = "longtable" if lines > MAX_FLOATING_LINES else "tabular"
    head, *rows = (" & ".join(map(_cell, row)) + r" \\" for row in (table.columns, *table.rows))
    heading = [head, r"\midrule"] if any(table.columns) else []
    if kind == "longtable":
        heading.append(r"\endhead")
    begin = rf"\begin{{{kind}}}{{@{{}}{''.join(columns)}@{{}}}}"
    body = "\n".join([begin, r"\toprule", *heading, *rows, r"\bottomrule", rf"\end{{{kind}}}"])
    body = rf"\resizebox{{\linewidth}}{{!}}{{{body}}}" if scaled else body
    return f"% {escaped(table.title)}\n{body}\n"


def _size(text: str) -> int:
    """About how many characters wide a text prints. A letter's code takes ten."""
    return sum(1 if character in _ESCAPES or character < "\u0250" else 10 for character in text)


def _wrapped_widths(table: Table) -> list[int]:
    """Headings wrap first, and then the widest columns."""
    widths = [
        max(map(_size, [*name.split(), *cells, ""])) + 3
        for name, *cells in zip(table.columns, *table.rows, strict=True)
    ]
    return shared_widths(widths, LINE_CHARACTERS, 13)


def _cell(text: str) -> str:
    """A hyphen that stands for a minus sign is set as one."""
    words = text.split(" ")
    return escaped(" ".join("−" + word[1:] if word[:1] == "-" and word[1:2].isdigit() else word for word in words))
