"""Splitting prose into the sentences and clauses that an agent asserts for itself, and for now.

Quotations, questions and what stands under a condition, another's name or a past date are not among them.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from finsoc_engine.reading import cues, grammar
from finsoc_engine.reading.grammar import Lead
from finsoc_engine.reading.tags import ANSWER_MARK, OBJECT_MARK

MAX_CONTEXT = 300  # characters on either side of a statement that can qualify it

_QUOTATION = re.compile(
    r"""(?=["'\u201c\u2018«「])(?:(?<!\w)"(?=\S)[^"]*+"|\u201c[^\u201c\u201d]*+\u201d|«[^«»]*+»|「[^「」]*+」"""
    r"""|(?<!\w)['\u2018](?=\S)(?:[^'\u2018\n]|(?<=\w)'(?=\w))*+'(?!\w))"""
)
_COMMENT = re.compile(rf"(?<![\w*./])/\*(?s:.*?)(?:\*/|\Z)|^[ \t]*+(?://|(?:#|--) ?{OBJECT_MARK}).*", re.MULTILINE)
_VALUE_FOLLOWS = re.compile(rf"(?:[:={ANSWER_MARK}]|\bis) *\Z")
_LIST_MARKER = re.compile(r"^[#\s]*+(?:[-+•\u2013] +|\d{1,2}[.)] +)?")
_SENTENCE_END = re.compile(
    rf"[.!?。{OBJECT_MARK}](?:(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?=[\s{OBJECT_MARK}{ANSWER_MARK}])|(?<=。)"
    rf"|(?<=\d{OBJECT_MARK})(?= ++[A-Z]))"
)
_CLAUSE_END = re.compile(
    r"\([^()]*+\)|(,(?!\d)|[;—|]| (?:[-\u2013]{1,2}(?: |$)|(?=but |(?<!\b[Oo]r )so (?!soon|far|much|many))))"
)


class Sentence:
    """A sentence's clauses. `number` counts up through the text; a `listed` one is in an item of a list."""

    def __init__(self, text: str, number: int, listed: bool = False, previous: str = "") -> None:
        self.number, self.listed, self.previous, self.clauses = number, listed, previous, _split_sentence(text)
        self._leads = [Lead.PLAIN]
        self._checks = _leads(self.clauses)

    def lead(self, place: int) -> Lead:
        """What the clauses before this one make of it. It is slow, so it is worked out only when asked for."""
        while len(self._leads) <= place:
            self._leads.append(next(self._checks))
        return self._leads[place]

    def owns(self, place: int) -> bool:
        """Whether no earlier clause makes this one conditional, past or another's."""
        return self.lead(place) < Lead.DISOWNED

    def rest(self, place: int) -> str:
        """The start of the sentence from this clause on."""
        return ", ".join(self.clauses[place : place + 5])[: 2 * MAX_CONTEXT]

    def after(self, place: int) -> str:
        """The start of the next clause, in lower case."""
        return self.clauses[place + 1][:MAX_CONTEXT].lower() if place + 1 < len(self.clauses) else ""


def own_sentences(prose: str) -> Iterator[Sentence]:
    """The sentences that nothing before them disowns. A label on a line of its own is joined to what follows it."""
    previous = ""
    in_block = after_heading = after_gap = False  # a block is the paragraph under a disowning introduction
    count = 0
    for line in _without_quotations(_without_comments(prose)).splitlines():
        heading, listed = line.lstrip().startswith("#"), line.lstrip().startswith(("-", "+", "•", *"123456789"))
        if not (line := _LIST_MARKER.sub("", line, 1).strip()) or line[0] == ">":
            previous, after_gap = "" if line else previous, True
            continue
        in_block, in_line, after_gap = in_block and not after_gap, False, False
        for text in _split_line(line):
            count += 1
            lower = text.lower()
            if previous and (after_heading or cues.leads_on(previous[-MAX_CONTEXT:].lower())):
                in_block = in_block or _disowns_what_follows(previous)
            if heading or ((in_block or in_line) and cues.RECLAIMS.match(lower)):
                in_block = in_line = False
            label = previous if len(previous) < 80 and not previous.endswith((".", "!", "?")) else ""
            hidden = in_block or in_line or (previous.endswith(":") and _is_foreign(previous))
            sentence = f"{label.rstrip(':')}: {text}" if label and cues.is_own_label(label) else text
            answers_itself = previous.endswith("?") and lower.rstrip(".!") in ("no", "yes")  # "Is it cheap? No."
            if not hidden and not answers_itself and not sentence.rstrip(")").endswith("?"):
                yield Sentence(sentence, count, listed, previous)
            in_line = in_line or ((":" in lower or '"' in lower) and bool(cues.OPENS_QUOTATION.search(lower)))
            previous, after_heading = sentence, heading


def _without_comments(prose: str) -> str:
    """Drops an answer that is commented out. Other comments stay, since they may qualify the answer beside them."""
    if not any(mark in prose for mark in ("/*", "//", "#", "--")):
        return prose
    return _COMMENT.sub(lambda found: "" if OBJECT_MARK in found[0] or found[0] == prose else found[0], prose)


def _without_quotations(prose: str) -> str:
    """Also drops emphasis. A quoted key or value, or a reply that is quoted whole, only loses its quotation marks."""
    prose = unicodedata.normalize("NFKC", prose).replace("*", "").replace("`", "").replace("\u2019", "'").strip()

    def replace(found: re.Match[str]) -> str:
        start, end = found.span()
        is_field = _VALUE_FOLLOWS.search(prose[max(start - 8, 0) : start]) or prose[end : end + 1] == ":"
        if end - start >= len(prose) - 1 or (is_field and found[0].count(" ") < 3):
            return found[0][1:-1]
        return "\u2026." if found[0][-2] in ".!?" else "\u2026"

    return prose if prose.isascii() and '"' not in prose and "'" not in prose else _QUOTATION.sub(replace, prose)


def _split_line(line: str) -> list[str]:
    ends = [found.end() for found in _SENTENCE_END.finditer(line)]
    return [text for start, end in pairwise([0, *ends, len(line)]) if (text := line[start:end].strip())]


def _split_sentence(sentence: str) -> list[str]:
    parts, at = [], 0
    for found in _CLAUSE_END.finditer(sentence):
        if found[1] is not None:
            parts.append(sentence[at : found.start()])
            at = found.end()
    return [stripped for part in (*parts, sentence[at:]) if (stripped := part.strip())]


def _leads(clauses: list[str]) -> Iterator[Lead]:
    """For each clause after the first, the worst that an earlier one makes of it, back to the last "so" or "but"."""
    lead = Lead.PLAIN
    for earlier, clause in pairwise(clause[:MAX_CONTEXT] for clause in clauses):
        lead = Lead.PLAIN if cues.NEW_THOUGHT.match(clause.lower()) else max(lead, grammar.lead_of(earlier))
        yield lead


def _is_foreign(introduction: str) -> bool:
    return cues.is_foreign_label(_split_sentence(introduction[-MAX_CONTEXT:])[-1])


def _disowns_what_follows(text: str) -> bool:
    sentence = Sentence(text[-4 * MAX_CONTEXT :], 0)
    last = len(sentence.clauses) - 1
    return last >= 0 and (not sentence.owns(last) or cues.disowns(sentence.clauses[last][-MAX_CONTEXT:].lower()))
