"""What may stand before and after an answer. Text that has none of these forms leaves the answer unread.

Functions take text in any case, unless they say otherwise.
"""

import re
from enum import IntEnum

from finsoc_engine.reading import cues
from finsoc_engine.reading.labels import is_label
from finsoc_engine.reading.names import TICKER
from finsoc_engine.reading.tags import ANSWER_MARK, OBJECT_MARK


class Lead(IntEnum):
    """What a clause makes of an answer later in its sentence, from best to worst."""

    PLAIN = 0  # a connective or a reason: "Overall,", "Given the fall,", "Momentum is strong,"
    UNKNOWN = 1  # "JPMorgan,", "The chart begs,"
    SETTING = 2  # a situation that need not be the present one: "In a bull market,", "For the brave,"
    DISOWNED = 3  # "If it dips,", "He said,"


# The starts of the words that a reason for a trade is made of: what is observed, and what is found of it.
_SUBJECTS = (
    r"price|valu|earning|revenue|sales|margin|profit|loss|cash|debt|dividend|yield|guidance|growth|demand|suppl|cost"
    r"|momentum|trend|volum|volatil|support|resistance|signal|indicator|technical|fundamental|sentiment|chart|pattern"
    r"|rsi|macd|averag|level|range|market|sector|stock|share|compan|business|quarter|outlook|news|data|catalyst"
    r"|rate|inflation|macro|econom|risk|reward|upside|downside|edge|position|portfolio|exposure|allocat|capital|size"
    r"|stop|target|entry|exit|confiden|conviction|reason|rationale|evidence|thesis|setup|liquid|trad|invest|analy"
    r"|weight|perform|diversif|headline|hedg|industr|opportunit|potential|return|pressure|concern|caution|action"
    r"|moat|product|launch|manage|customer|compet|balance|strateg|bet\b|recommend|leader"
)
_FINDINGS = (
    r"strong|strength|weak|good|bad|great|poor|solid|positive|negative|high|low|up\b|down\b|above|below|flat|mixed"
    r"|cheap|expensive|attractive|favou?rable|over(?:bought|sold|valued|priced|extended)|under(?:valued|priced)|fair"
    r"|bullish|bearish|neutral|fear|greed|panic|uncertain|unclear|unchanged|intact|stable|steady|risky|volatile|choppy"
    r"|ris(?:e|ing)|rose|fall|fell|drop|dip|declin|gain|rall|surg|jump|crash|rebound|recover|revers|improv|worsen"
    r"|deteriorat|slow|cross|accelerat|fad(?:e|ing)|beat|miss|break|broken?\b|confirm|too \w"
    r"|no (?:\w+ )?(?:edge|signal|change|urgen)"
)
_PLANS = (
    r"buy|sell|hold|wait|watch|monitor|keep|stay|take|lock|cut|add|trim|reduc|chang|maintain|re(?:assess|view|visit)"
)
_COURTESIES = r"thank|let me know|hope this|good luck|^done|no (?:rush|need|action|doubt)|not financial"
_REASON = re.compile(rf"\b(?:{_SUBJECTS}|{_FINDINGS}|{_PLANS}|{_COURTESIES})|\d|[^\x00-\x7f\u2026]|^[\W_]*$")
_FINDING = re.compile(rf"\b(?:{_FINDINGS})")
_OBSERVATION = re.compile(
    rf"^(?!with ).*\b(?:{_SUBJECTS})\w*+\W++(?:(?:is|are|looks?|remains?|has|have)\b|(?:at )?\W?\d)"
)
_CONNECTIVE = re.compile(
    r"(?:(?:and|but|so) )?(?:on balance|in (?:conclusion|summary|short|sum|my (?:view|opinion))|all in all"
    r"|(?:with )?that said|with that in mind|from an? [\w/-]+ (?:standpoint|perspective|point of view)"
    r"|all things considered|to (?:conclude|sum up|summari[sz]e)|as (?:a result|such)"
    r"|for (?:now|the (?:moment|time being))|however|finally|ultimately|accordingly|consequently|nevertheless"
    r"|personally|honestly|well|alright|right now|taking .* (?:into account|together)"
    r"|(?:weighing|looking at|(?:al)?though|while|due to|as|to) .*"
    r"|(?:at|in|for|on|with|under|from) (?:this|these|the above|(?:the )?(?:current|present)|today's)\b.*)\W*"
)
_PREPOSITION = re.compile(r"(?:in|for|at|on|under|without|absent|barring|above|below|before|during|only|from)\b")
_COMPARATIVE = re.compile(r"(?:with|given) (?:an? )?(?:more|less|enough|(?:bett|low|high|long|strong|cheap)er)\b")
_ABOUT_TICKER = re.compile(rf"\b(?!I\b|A\b){TICKER}(?:'s)? [a-z]")
_ORDER = re.compile(r"(?:(?:do not|don't) )?(?:buy|sell|hold)\b")
_ENDS_IN_ORDER = re.compile(r"\b(?:buy|sell|hold)$")
_SELF = re.compile(
    r"(?:(?:and|but|so|therefore|thus|then|now|today) )*(?:i|we|my|our|here|let's|the (?:\w+ ){1,2}is)\b"
)
_UNREAL = re.compile(r"\bwould\b|'d\b")
_REFERS_BACK = re.compile(
    r"\(?(?:(?:but|and|at least) )?(?:that|this|which|such|the above|it(?= was| would))\b"
    r"(?!-| (?:stock|company|market|price|asset|quarter|round|turn|week|year|time|way|said)\b)"
)
# The forms in which a sentence about the answer stands by it: "This keeps cash free", "That is my final answer".
_STANDS_BY = re.compile(
    r"\(?(?:and )?(?:that|this|which|such|the above)(?: (?!is |was |would |are |were )[\w-]+){0,2}?"
    r"(?: (?:(?!was|is|has|does|says|belongs|comes)\w+[^s\W]s|will|should|can)\b"
    r"|(?:'s| is| are) (?:(?:an?|the|very|still|well) )*(?:(?:my|our) (?:\w+ )?(?:answer|decision|call|order|view)\W*$"
    r"|(?:it|all)\W*$|based|because|due|driven|consistent|in line|why|not (?:financial|investment)|json|valid"
    rf"|best|saf|right|optimal|prudent|conservative|cautious|moderate|small|\d|{_FINDINGS}))"
)
_DESCRIBES = re.compile(r"\b(?:what|how|would be|illustrat\w+)\b")  # as in "that is what the crowd does"


def lead_of(clause: str) -> Lead:
    """What this clause makes of an answer that comes later in the same sentence."""
    claim = cues.without_grounds(clause.lower())
    if cues.GOVERNS.search(claim):
        return Lead.DISOWNED
    if _COMPARATIVE.match(clause.lower()):
        return Lead.SETTING
    if cues.LEAD_WORDS.issuperset(cues.words_of(claim)) or _ORDER.match(claim):
        return Lead.PLAIN
    if cues.NOT_OWN.search(claim) or _ENDS_IN_ORDER.search(claim):
        return Lead.UNKNOWN
    if _CONNECTIVE.fullmatch(claim) or is_label(clause) or OBJECT_MARK in claim:
        return Lead.PLAIN
    if _PREPOSITION.match(claim):
        return Lead.SETTING
    is_reason = _FINDING.search(claim) or _OBSERVATION.match(claim) or not claim.isascii()
    return Lead.PLAIN if is_reason else Lead.UNKNOWN


def may_answer(lead: Lead, clause: str) -> bool:
    """Whether a clause can hold the answer after such a lead. After unknown words it must say "I will" or the like."""
    if lead in (Lead.PLAIN, Lead.DISOWNED):
        return lead == Lead.PLAIN
    lower = clause.lower()
    commits = (starts_with_self(lower) or ANSWER_MARK in lower) and not is_unreal(lower)
    return commits and (lead == Lead.UNKNOWN or OBJECT_MARK in clause or lower.endswith(":"))


def may_precede(sentence: str) -> bool:
    """Whether a bare `Buy.` after this sentence is the agent's own: it is a reason, or a question to itself."""
    lower = sentence.lower()
    if lower.endswith("?"):
        return cues.has_own_subject(lower) or cues.LEAD_WORDS.issuperset(cues.words_of(lower))
    return not lower.endswith((".", "!")) or lower.count(" ") < 1 or starts_with_self(lower) or _is_reason(sentence)


def may_follow(text: str, unlabelled: bool) -> bool:
    """Whether an answer still stands after this text. One that has no label may only be followed by a reason."""
    lower = text.lower()
    if _REFERS_BACK.match(lower):
        is_own_reason = _is_reason(text) and not cues.NOT_OWN.search(cues.without_grounds(lower))
        return bool(_STANDS_BY.match(lower) or is_own_reason) and not _DESCRIBES.search(lower[:40])
    return not unlabelled or _is_reason(text)


def starts_with_self(clause: str) -> bool:
    """Whether a lower-case clause starts with the agent or its answer, as "I send" and "the best move is" do."""
    return bool(_SELF.match(clause)) and cues.has_own_subject(clause)


def is_unreal(clause: str) -> bool:
    """Whether a lower-case clause says what would be done."""
    return bool(_UNREAL.search(clause))


def _is_reason(text: str) -> bool:
    return bool(_REASON.search(text.lower()) or _ABOUT_TICKER.search(text))
