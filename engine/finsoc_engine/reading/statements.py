"""Finding an agent's own answers in a reply: its JSON objects, and its plain statements of an action."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from finsoc_engine.reading import cues, grammar
from finsoc_engine.reading.clauses import MAX_CONTEXT, Sentence, own_sentences
from finsoc_engine.reading.names import TICKER, word_set
from finsoc_engine.reading.objects import JsonObject
from finsoc_engine.reading.tags import ANSWER_MARK, OBJECT_MARK, ONLY_OBJECT, FinalText
from finsoc_engine.reading.vocabulary import CANCELLED, HOLD

MAX_LEAD_WORDS = 16

_OBJECT = re.compile(rf"{OBJECT_MARK}(\d+){OBJECT_MARK}")
_AFTER_OBJECT = re.compile(
    r"\W*$|\W*(?:because|since|as|given|with|and (?!that|this|it)|done|end|reason(?:ing)?|explanation|rationale"
    r"|note)\b|\s*(?:[(#]|//"
    r"|[^\x00-\x7f])"
    r"|\s*is (?:my|our|the) (?:final )?(?:answer|decision|response|reply)\W*$"
)
_WORD = re.compile(rf"[^\W_]+(?:'\w+)?|{ANSWER_MARK}")
_PHRASE = re.compile(r"[^\W_]++(?:[ _-][^\W_]++){0,3}(?!')")
_GERUND = re.compile(r"\b(recommend|suggest|advise|i'm|i am|we're|we are) (buy|sell|hold)ing\b", re.IGNORECASE)
_MENTION = re.compile(r"\b(?<!-)(buy|sell|hold)\b(?!-)")
_NUMBER = r"[$€£]?\d[\d.,]*+[%kx]?"
_AMOUNT = (
    r"now|here|it|more|today|instead|all|everything|half|some|for now|immediately|shares?|units?|contracts?|lots?|of"
    r"|(?:the |my |our )?(?:entire |whole |current |existing )?(?:positions?|stock|holdings?)"
    rf"|at (?:the )?market|{_NUMBER}"
)
_TICKER = re.compile(rf"(?<= ){TICKER}")
_PLAIN_TAIL = re.compile(
    rf"(?: (?:{_AMOUNT})(?![\w-])){{0,6}}(?P<price> (?:at|@) ?{_NUMBER})?(?: (?:because|since|due to|given) .*)?"
)
_LABELLED_TAIL = re.compile(r" (?:with|at|for|and|as|based|the|to|while|on|in|until|pending|amid|(?=[A-Z0-9$])\S+)\b")
_ABOUT_THE_WORD = re.compile(r" (?:is|was|would|seems?|ratings?|signals?|side|off|term|or|vs|puts?|no|not)\b| on\W*$")
_ALTERNATIVE = re.compile(r" *(?:/|or\b) *", re.IGNORECASE)
_TRAILING_MARKS = re.compile(r"(?<![^\w%)?\u2026])[^\w%)?\u2026]++$")
_FINAL_HEADING = re.compile(rf"(FINAL(?: [A-Z]+){{1,2}})(?: (?i:for|on) [\w.=-]+)?(?=:)|{ANSWER_MARK}")
_BRACKETS = re.compile(r" ?\(([^()]*+)\)")
_AWAITS = re.compile(r"(?:^|[ (])(?:until|pending|awaiting) \w")
_ORDER_WORDS = (
    r"the|my|our|this|that|it|i|we|an?|order|orders|trade|status|was|is|has|have|been|got|then|but|later|to|all|pending"
    rf"|buy|sell|hold|long|short|open|close|cover|limit|market|stop|shares|{_NUMBER}"
)
_CANCELS = re.compile(
    rf"(?:(?:{_ORDER_WORDS}) ){{0,6}}(?:(?P<failure>time ?out|failed)|timed out|{CANCELLED})"
    rf"(?: (?:{_ORDER_WORDS})){{0,6}}(?: (?:by|due|because|for|insufficient|unfilled)\b.*)?"
)
_CANCEL_WORD = re.compile(rf"{CANCELLED}|time|failed|\(ca")
_TRADED_TICKER = re.compile(rf"^((?i:buy|sell)(?: {_NUMBER})?) {_TICKER.pattern}")
# Words that describe a view or a position as often as they give an order.
_STATES = word_set("bullish bearish neutral long short overweight underweight") | {"in line", "equal weight"}
_COPULAS = word_set("it's is are am i'm we're remain stay still slightly very")
_VIEW_LABELS = word_set("sentiment signal")
_NEGATORS = word_set("don't won't wouldn't shouldn't can't cannot not never")
_LEAD_WORDS = cues.LEAD_WORDS | _NEGATORS | {"do"}


@dataclass
class Statement:
    """An action stated in prose. `meaning` is None where a label is followed by several, as in `HOLD/BUY`."""

    meaning: str | None
    text: str  # from the action on
    label: str  # such as "final answer", or empty
    weak: bool  # a view, a price level or an item of a list, which yields to a decision
    sentence: int
    retracted: bool = False

    @property
    def final(self) -> bool:
        return "final" in self.label or ANSWER_MARK in self.label


@dataclass
class Said:
    """What an agent asserts in one reply."""

    objects: list[JsonObject] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    mentioned: set[str] = field(default_factory=set)  # of buy, sell and hold, where neither negated nor conditional
    assignments: list[str] = field(default_factory=list)  # the clauses with a colon or an equals sign, likewise
    denied: set[str] = field(default_factory=set)  # as in "do not buy"
    retracted: bool = False  # the last answer was taken back
    cancelled: bool = False
    failed: bool = False  # it was cancelled by a failure


def what_was_said(final: FinalText, vocabulary: Mapping[str, str]) -> Said:
    """Return the actions that a reply asserts. `vocabulary` gives the meaning of each action's plain word."""
    if final.prose == ONLY_OBJECT:
        return Said(final.objects)
    said = Said()
    answered_in = 0  # the sentence of the last answer
    just_answered = False  # in the clause before
    unlabelled = False  # whether that answer is prose without a label, which only a reason may follow
    for sentence in own_sentences(final.prose):
        for place, clause in enumerate(sentence.clauses):
            lower = clause.lower()
            distance = sentence.number - answered_in
            in_doubt = just_answered and distance <= 1 and not grammar.may_follow(sentence.rest(place), unlabelled)
            if in_doubt or (answered_in and _retracts(sentence, place, distance) and sentence.owns(place)):
                _note_retraction(said)
            answers = len(said.objects) + len(said.statements)
            if OBJECT_MARK in clause:
                numbers = _own_objects(clause, sentence.after(place)) if _may_answer(sentence, place) else []
                said.objects += [final.objects[number] for number in numbers]
            elif (cancellation := _cancellation(clause)) and sentence.owns(place):
                said.cancelled, said.failed = True, said.failed or bool(cancellation["failure"])
            else:
                _note_statement(said, sentence, place, vocabulary)
            if just_answered := len(said.objects) + len(said.statements) > answers:
                said.retracted, answered_in = False, sentence.number
                unlabelled = not final.objects and not said.statements[-1].label
            mentions = _MENTION.findall(lower) if "buy" in lower or "sell" in lower or "hold" in lower else []
            assigns = bool(final.objects) and (":" in lower or "=" in lower)
            if (assigns or not said.mentioned.issuperset(mentions)) and _is_plain(lower) and sentence.owns(place):
                said.mentioned.update(mentions)
                said.assignments += [lower] if assigns else []
    return said


def _is_plain(clause: str) -> bool:
    return not cues.NEGATION.search(clause) and not cues.UNSURE.search(clause)


def _note_retraction(said: Said) -> None:
    said.retracted = True
    for statement in reversed(said.statements):
        if statement.retracted:
            break
        statement.retracted = True


def _retracts(sentence: Sentence, place: int, distance: int) -> bool:
    """Whether the clause takes back an answer that was given `distance` sentences before."""
    if distance == 1 and not place and not sentence.listed and cues.is_lone_condition(sentence.clauses):
        return True
    clause = sentence.clauses[place].lower()
    return bool(cues.RETRACTS.match(clause) or (distance <= 1 and cues.RETRACTS_NEARBY.match(clause)))


def _may_answer(sentence: Sentence, place: int) -> bool:
    return grammar.may_answer(sentence.lead(place), sentence.clauses[place][:MAX_CONTEXT])


def _own_objects(clause: str, following: str) -> list[int]:
    """The numbers of the objects that this clause gives as the agent's answer."""
    before, *parts = _OBJECT.split(clause)
    if not _presents(before[-MAX_CONTEXT:].rstrip(" [(")):
        return []
    for between in parts[1:-1:2]:
        if not cues.LEAD_WORDS.issuperset(cues.words_of(between.lower())) and between.strip() != "or":
            return []
    after = parts[-1][:MAX_CONTEXT].lower()
    if (
        not _AFTER_OBJECT.match(after)
        or cues.QUALIFIES.match(after.lstrip(" (#/"))
        or _undone(before.lower(), following)
    ):
        return []
    return [int(number) for number in parts[::2]]


def _presents(introduction: str) -> bool:
    """Whether the words before an object, in its clause, offer it as the answer."""
    lower = introduction.lower()
    words = cues.words_of(cues.without_grounds(lower))
    if cues.disowns(lower.rstrip(ANSWER_MARK)):
        return False
    if cues.LEAD_WORDS.issuperset(words):
        return True
    if lower.endswith(":"):
        return not cues.is_foreign_label(introduction)
    own = words[-1] == ANSWER_MARK or grammar.starts_with_self(cues.without_grounds(lower))
    return own and words[-1] in cues.LEAD_WORDS and not grammar.is_unreal(lower) and not cues.NEGATION.search(lower)


def _undone(lead: str, following: str) -> bool:
    """Whether the next clause undoes this one, as in "buy, but only if it dips" or "I would buy, but it is dear"."""
    unreal = following.startswith("but ") and grammar.is_unreal(lead)
    return bool(following) and (unreal or bool(cues.QUALIFIES.match(following)))


def _cancellation(clause: str) -> re.Match[str] | None:
    """Where the clause, or a remark in it, says that the order did not go through."""
    if not _CANCEL_WORD.search(clause.lower()):
        return None
    clause = _TRADED_TICKER.sub(r"\1", clause[:MAX_CONTEXT], 1).lower()
    clause = clause.replace("(ca.)", "(cancelled)").replace("(ca)", "(cancelled)")
    parts = clause, *_BRACKETS.findall(clause), clause.rpartition(":")[2], clause.partition(":")[0]
    return next(filter(None, (_CANCELS.fullmatch(" ".join(cues.words_of(part))) for part in parts)), None)


def _note_statement(said: Said, sentence: Sentence, place: int, vocabulary: Mapping[str, str]) -> None:
    """Note the clause if it is lead words, an action and a tail that takes nothing away from that."""
    text = cues.without_translation(sentence.clauses[place][: 2 * MAX_CONTEXT])
    text = _from_heading(text) if "FINAL" in text or ANSWER_MARK in text else text
    text = _GERUND.sub(r"\1 \2", text, 1) if "ing" in text else text
    if not (found := _first_action(text, vocabulary)) or not sentence.owns(place):
        return
    action, start, end = found
    before, meaning, tail = text[:start].lower(), vocabulary[action], _TRAILING_MARKS.sub("", text[end:])
    lead = _WORD.findall(before)
    if not _NEGATORS.isdisjoint(lead):
        if tail.lower() in ("", " now", " here", " it", " today", " yet"):
            said.denied.add(meaning)
        return
    if not _may_answer(sentence, place) and "final" not in lead and ANSWER_MARK not in lead:
        return
    if not lead and not place and not grammar.may_precede(sentence.previous[-MAX_CONTEXT:]):
        return
    label = " ".join(lead) if not cues.LABEL_WORDS.isdisjoint(lead) else ""
    is_view = not _VIEW_LABELS.isdisjoint(lead)
    if _only_describes(action, before, lead, label, is_view) or _undone(before, sentence.after(place)):
        return
    joined = _ALTERNATIVE.match(tail)
    if other := joined and _phrase_at(tail, joined.end(), vocabulary):
        if vocabulary[other[0]] != meaning:
            said.statements.append(Statement(None, text[start:], label, False, sentence.number))
            return
        tail = tail[other[1] :]  # as in "BUY/ACCUMULATE"
    if (strength := _strength(action, meaning, tail, bool(label))) is not None:
        is_holding = bool(lead) and meaning == HOLD and tail[1:2].isdigit()  # "I hold 10 shares"
        weak = not strength or is_view or (not label and (action in _STATES or sentence.listed or is_holding))
        said.statements.append(Statement(meaning, text[start:], label, weak, sentence.number))


def _from_heading(text: str) -> str:
    """The clause from its `FINAL DECISION:` or answer tag on, unless the words before that disown it."""
    if not (found := _FINAL_HEADING.search(text)):
        return text
    before = text[: found.start()].lower()
    if cues.disowns(before) or cues.NEGATION.search(cues.without_grounds(before)) or cues.NAMES_A_THING.search(before):
        return text
    return (found[1] or found[0]) + text[found.end() :]


def _first_action(text: str, vocabulary: Mapping[str, str]) -> tuple[str, int, int] | None:
    """The action that follows nothing but lead words, with its start and end."""
    for word in islice(_WORD.finditer(text), MAX_LEAD_WORDS):
        if phrase := _phrase_at(text, word.start(), vocabulary):
            return phrase[0], word.start(), phrase[1]
        if word[0].lower() not in _LEAD_WORDS:
            break
    return None


def _only_describes(action: str, before: str, lead: list[str], label: str, is_view: bool) -> bool:
    """Whether a clause tells how things are or were, as "it is overweight" and "I sold" do, or only wonders."""
    if "\u2026" in before or lead[:2] in (["should", "i"], ["should", "we"]):
        return True
    if label:
        return is_view and ":" not in before
    return bool(lead) and (action.startswith(("bought", "sold")) or (action in _STATES and lead[-1] in _COPULAS))


def _phrase_at(text: str, start: int, vocabulary: Mapping[str, str]) -> tuple[str, int] | None:
    """The longest action that starts here, and where it ends."""
    words = found[0].lower().replace("_", " ").replace("-", " ") if (found := _PHRASE.match(text, start)) else ""
    while words and words not in vocabulary:
        words = words.rpartition(" ")[0]
    return (words, start + len(words)) if words else None


def _strength(action: str, meaning: str, tail: str, labelled: bool) -> bool | None:
    """What the words after an action leave of it: True for a decision, False for a price level, None for nothing."""
    for remark in _BRACKETS.findall(tail.lower()):
        others = set(_MENTION.findall(remark)) - {meaning}
        if cues.QUALIFIES.match(remark) or (
            others and not cues.NEGATION.search(remark) and not cues.UNSURE.search(remark)
        ):
            return None
    if meaning != HOLD and _AWAITS.search(tail.lower()):
        return None
    tail = _BRACKETS.sub("", tail)
    counted = _TICKER.sub("shares", tail, 1) if _MENTION.search(action) or action in ("bought", "sold") else tail
    lower = tail.lower()
    if plain := _PLAIN_TAIL.fullmatch(lower) or _PLAIN_TAIL.fullmatch(counted.lower()):
        return labelled or not plain["price"]
    if not labelled or not _LABELLED_TAIL.match(tail) or _ABOUT_THE_WORD.match(lower):
        return None
    main = re.split(r" (?:with|and|while|as|until|pending|because) ", lower, maxsplit=1)[0]
    qualified = cues.CONDITION.search(main) or cues.NOT_OWN.search(cues.without_grounds(main))
    return None if qualified or set(_MENTION.findall(main)) - {meaning} else True
