"""The English words that make a statement conditional, negated, past, tentative or another's.

Patterns and functions take lower-case text, unless they say otherwise.
"""

import re

from finsoc_engine.reading.names import ANSWER_NOUNS, QUALIFIERS, TICKER, word_set
from finsoc_engine.reading.tags import ANSWER_MARK
from finsoc_engine.reading.vocabulary import is_cancelled

MAX_CONDITION_WORDS = 7  # a longer sentence tends to have a main clause, even without a comma

LABEL_WORDS = ANSWER_NOUNS | word_set(
    f"assessment estimate final proposal line sentiment side summary today {ANSWER_MARK}"
)
# All that may stand before the action in a plain statement, as in "so I would go with a cautious buy".
LEAD_WORDS = (
    LABEL_WORDS
    | QUALIFIERS
    | word_set(
        "i we i'd i'll i'm i've we'd we'll we're me mine let's it it's here here's this that is am are be have would"
        " will shall should must to a an as for in with and but so thus therefore hence just still now actually"
        " instead rather overall ok okay sure yes certainly please bottom recommend recommended recommending suggest"
        " advise choose prefer decide decided conclude think say send submit return going go want remain stay rate"
        " strong strongly mildly slightly moderately very cautious cautiously clear follows following below object"
        " assistant boxed step round turn requested updated revised corrected today's"
    )
)

_NOUN = "|".join(sorted(ANSWER_NOUNS | word_set("view opinion plan idea thought thoughts instinct message note json")))
_PERIOD = "time|turn|round|step|day|night|week|month|quarter|year|session|run"
_CONDITION = (
    r"(?<!even )if|unless|when|whenever|once|whether|provided|providing|assuming|suppose|supposing|otherwise|in case"
    r"|in the event|in theory|in an? (?:perfect|ideal) world"
    r"|as long as|as soon as|subject to|contingent|conditional|should (?:i|we|it|the|prices?)|had (?:i|we|it|the)"
    r"|were (?:i|we|it)|(?:on|upon|after) (?:an? |any |the )?(?:dips?|pullbacks?|breakouts?|confirmation)"
    r"|normally|usually|ordinarily|ideally|on (?:weakness|strength)|at an? (?:lower|higher|better)"
    rf"|tomorrow|later|eventually|next (?:{_PERIOD})"
)
_HEDGE = r"maybe|perhaps|possibly|might|could|may"
_PAST = (
    r"yesterday|previously|earlier|formerly|originally|initially|ago|at first|used to|would have"
    r"|(?:was|were) (?:going|about|planning)|almost|nearly"
    rf"|(?:last|previous|prior|old|former|original|initial|first|past) (?:\w+ )?(?:{_PERIOD}|{_NOUN})"
    rf"|(?:{_NOUN}) (?:was|were)|on (?:mon|tues|wednes|thurs|fri)day"
)
_SAID = r"said|wrote|sent|replied|answered|told|argued|claimed|posted|proposed|suggested|advised|quoted|heard|received"
_SAYS = r"says|writes|sends|replies|tells|argues|claims|proposes|advises|recommends|rates|wants|thinks|urges|insists"
_OTHERS = (
    rf"{_SAID}|{_SAYS}|according to|consensus|street|analysts?|brokers?|he|she|they|his|her|their|others|someone"
    rf"|(?:another|other) \w+|(?:{_NOUN}) (?:from|by)|^(?:as )?per|words of|quote"
    rf"|(?<!')(?!here|today|it|that)\w+(?:'s|s') (?:\w+ ){{0,2}}(?:{_NOUN})"
)
_DRAFT = (
    r"drafts?|examples?|e\.g|for instance|such as|sample|template|schema|format|hypothetical(?:ly)?|tentative(?:ly)?"
    r"|preliminary|tempted|tempting|(?<!things )considered|(?<!the )options?|alternatives?|alternatively|candidates?"
    r"|scenarios?|wrong|mistake|rumou?rs?|incorrect|rejected|vetoed|discarded|cancell?ed|(?:bull|bear|best|worst) case"
)
_NEGATION = r"\w+n't|not|no|never|dont|cannot|avoid|neither|nor|against|rather than|instead of|reject|refuse|ignore"
_SPEECH = r"send|sending|use|answer|say|reply|output|submit|return|issue|place|choose|do|this|these|following|order"

CONDITION = re.compile(rf"\b(?:{_CONDITION})\b")
UNSURE = re.compile(rf"\b(?:{_CONDITION}|{_HEDGE}|until)\b")
NEGATION = re.compile(rf"\b(?:{_NEGATION})\b")
NOT_OWN = re.compile(rf"\b(?:{_PAST}|{_OTHERS}|{_DRAFT})\b")
# Words that make what follows the thing talked about, as in "too early for a" or "the desk's".
NAMES_A_THING = re.compile(r"(?:\b(?:an?|the|any|that|your|for|of|about|like|than)|'s|s') *$")
NEW_THOUGHT = re.compile(r"(?:but|so|therefore|thus|hence|however|today|for now)\b")
# A clause that the rest of its sentence depends on, even where that is in the first person.
GOVERNS = re.compile(
    rf"\b(?:{_CONDITION})\b|\b(?:{_SAID}|{_SAYS}|say)$|^(?:{_HEDGE}|{_PAST}|{_DRAFT}|for example|do not|don't|never)$"
    r"|^(?:only )?(?:under|below|above|over) [$€£]?\d[\d.,]*$"
)
OPENS_QUOTATION = re.compile(rf"""\b(?:{_SAID}|{_SAYS}|say|draft|example|yesterday|analysts?|consensus)(?::|,? ")""")
RECLAIMS = re.compile(rf"{ANSWER_MARK}|(?:but |so |however, |here is )?(?:my|our|final|today|now|instead)\b")
# The clause or bracket after a statement, where it takes the statement back or puts it off.
QUALIFIES = re.compile(
    rf"(?:(?:but|and|only|though|just|which|that|is|was|not) )*(?:{_CONDITION}|{_HEDGE}$|{_SAID}|{_SAYS}|according to"
    rf"|per (?!share)|or so \w+"
    rf"|(?:the |an? |my |from )?(?:{_PAST}|{_DRAFT}|consensus|street|analysts?|brokers?)(?:'s)?(?: \w+)?\W*$"
    rf"|(?:\w+ ){{1,3}}(?:{_SAID}|{_SAYS})\W*$|i (?:reject|won't|will not|refuse|disagree)(?: \w+){{0,2}}\W*$"
    r"|not(?: yet| now| today| really)?\W*$|only (?:after|above|below|on|at))(?!\w)"
)
# These take back the answer before them: the first kind from anywhere, the second only from close by.
RETRACTS = re.compile(
    r"(?:but |no |oh |hmm+ |please )*(?:wait\W*$"
    r"|(?:i )?(?:scratch|strike|ignore|disregard|cancel|forget|withdraw|retract) (?:that|this|it|the above)\W*$"
    r"|(?:disregard|(?:do not|don't) (?:execute|submit|send)(?: that| this| it)?)\W*$"
    r"|on second thoughts?|(?:i(?:'ve| have)? )?changed? my mind|i take (?:that|it) back|never ?mind|just kidding"
    r"|correction:|let me (?:reconsider|rethink|think again))"
)
RETRACTS_NEARBY = re.compile(
    r"(?:but |or |and |hmm+ )*(?:(?:actually |maybe )?(?:no|nope|not|never|don't|not yet|not really)\W*$|actually$"
    r"|then again|or so \w+"
    rf"|(?:just )?(?:{_HEDGE}|eventually|later|tomorrow|in theory|not (?:now|today))[.!]*$"
    r"|(?:actually|instead) (?:i|we)\b|\(?not (?:my|mine)\b|(?:i|we)(?:'ve| have)? (?:decided|chose) (?:not|against)\b"
    r"|unless\b|only (?:if|when|once|after)\b|i (?:disagree|reject (?:that|this|it))\b"
    r"|i (?:won't|will not|can't|cannot|would not|wouldn't) (?:send|do|use|submit|place|follow) (?:that|this|it)\b)"
)

_LONE_CONDITION = re.compile(
    r"\(?(?:(?:but|and|only|just) )*(?:if(?! only)|when|once(?!-| again| more)|provided|providing|assuming"
    r"|as (?:long|soon) as|subject to|contingent|conditional|only (?:on|upon|at|above|below)"
    r"|on an? (?:dip|pullback|breakout))\b(?: \w+)?"
)
_MAIN_CLAUSE = re.compile(
    r":|\b(?:i|we|me|then|will|would|should|can|could|may|expect|buy|sell|hold|add|exit|cut|set|ask|let)\b"
    r"|\bre(?:assess|view)\b|\bstop (?:out|at)\b|\bno \w+ done\b|\b\w+s the \w+ (?:is|are)\b"
)
# A condition without a subject is one word long, so whatever follows it is the main clause.
_ONE_WORD_CONDITION = re.compile(
    r"(?:if|once|when) (?:(?!fed )\w+ed|so|not|wrong|right|necessary|anything|in doubt) (?!by|on|at|in|with)\w"
)
_AFTERTHOUGHT = re.compile(r"(?:that is|that's it|i mean|though|of course|anyway|at least|only)\W*")
_GROUNDS = re.compile(
    r"\b(?:based on|given|considering|because|since|despite|in light of|having|after (?!an? |any )"
    r"|for (?:the|this) (?:next|first|coming) (?:round|turn|step)"
    r"|(?:in|using|following|matching) (?!this )(?:\w+ ){0,3}(?:format|schema))"
    r"(?:(?!\b(?:i|we|here|(?:my|our|the) (?:final |json )?(?:answer|decision|response))\b).)*+"
)
_UNSURE_OR_NOT_OWN = re.compile(rf"\b(?:{_CONDITION}|{_HEDGE}|{_PAST}|{_OTHERS}|{_DRAFT})\b")
_NEGATED_SPEECH = re.compile(
    rf"\b(?:{_NEGATION})(?: \w+){{0,3}} (?:{_SPEECH})(?: \w+){{0,3}}\W*$|\b(?:{_NEGATION})\W*$"
)
_POINTS_AHEAD = ("here ", "here's ", "below ", "the following ")
_POINTS_BELOW = ("the following", "below", "do this")
_ENGLISH = word_set("a an the is are was to for of with would will this that has error warning")
_OWN_SUBJECT = re.compile(
    rf"\b(?:i|we|me|here|let's|(?:my|our) (?:\w+ )?(?:{_NOUN}|assessment|estimate))\b|^(?:so|this|that|which|it)\b"
    r"|^the (?:\w+ )?(?:data|analysis|evidence|price|answer|decision|response|json|best|right|optimal)\b"
)
_LEFT_OPEN = re.compile(rf"\b(?:{_SAID}|{_SAYS}|{_SPEECH}|is|was|be|like)$")
_WORD = re.compile(rf"[\w']+|{ANSWER_MARK}")
_FOR_TICKER = re.compile(rf" (?:for|on) {TICKER}(?=:|$)")
_TICKER_LABEL = re.compile(rf"{TICKER}:?")
_BRACKETED = re.compile(r"\([^\x00-\x7f]+\)")


def words_of(text: str) -> list[str]:
    """Split a text into words. An underscore counts as a space."""
    return _WORD.findall(text.replace("_", " "))


def without_grounds(clause: str) -> str:
    """The clause without its reasons, such as "given yesterday's fall", which qualify nothing."""
    return _GROUNDS.sub("", clause).strip()


def disowns(introduction: str) -> bool:
    """Whether what follows this clause, as after a colon, is something other than the agent's answer."""
    introduction = without_grounds(introduction)
    return bool(_UNSURE_OR_NOT_OWN.search(introduction) or _NEGATED_SPEECH.search(introduction))


def is_lone_condition(clauses: list[str]) -> bool:
    """Whether a sentence in any case is a condition without a main clause, and so belongs to the one before."""
    first = clauses[0].lower()
    if not (condition := _LONE_CONDITION.match(first)) or _MAIN_CLAUSE.search(first, condition.end()):
        return False
    if _ONE_WORD_CONDITION.match(first):
        return False
    is_short = first.count(" ") < MAX_CONDITION_WORDS
    return is_short and all(_AFTERTHOUGHT.fullmatch(clause.lower()) for clause in clauses[1:])


def leads_on(sentence: str) -> bool:
    """Whether the sentence introduces the next one."""
    if sentence[-1] in ".!?":
        return sentence.startswith(_POINTS_AHEAD) or sentence[:-1].endswith(_POINTS_BELOW)
    return sentence[-1] in ":," or sentence.count(" ") < 2 or bool(_LEFT_OPEN.search(sentence[-20:]))


def is_own_label(text: str) -> bool:
    """Whether text in any case only announces an answer, as `Final decision:` does."""
    words = words_of(without_translation(text).lower())
    return not LABEL_WORDS.isdisjoint(words) and LEAD_WORDS.issuperset(words)


def is_foreign_label(text: str) -> bool:
    """Whether a clause in any case introduces something that it does not claim for the agent.

    `Goldman Sachs:` and `The committee voted for:` do. A longer clause in another language cannot be judged.
    """
    claim = without_grounds(_FOR_TICKER.sub("", text).lower())
    words = [word for word in words_of(claim) if not word.isdigit()]
    if _TICKER_LABEL.fullmatch(text) or not text.isascii() or LEAD_WORDS.issuperset(words) or has_own_subject(claim):
        return False
    return len(words) < 3 or not _ENGLISH.isdisjoint(words) or is_cancelled(claim)


def has_own_subject(clause: str) -> bool:
    """Whether the clause is about the speaker or its own analysis."""
    return bool(_OWN_SUBJECT.search(clause))


def without_translation(text: str) -> str:
    """The text without brackets that repeat a word in another script."""
    return text if text.isascii() else _BRACKETED.sub("", text)
