"""The words of trading: which side each one takes, and which say that an order does not stand."""

import re
import unicodedata

BUY, SELL, HOLD = "buy", "sell", "hold"

_OPENING = ("open", "enter", "go", "add", "add to", "increase", "initiate")
_CLOSING = ("close", "exit", "reduce", "trim", "decrease", "liquidate", "unwind")


def _phrases(listed: str, opens: str = "", closes: str = "") -> list[str]:
    """The listed phrases, and the ways to open one kind of position and to close the other."""
    phrases = listed.split(", ")
    for verbs, position in ((_OPENING, opens), (_CLOSING, closes)) if opens else ():
        for verb in verbs:
            phrases += [f"{verb} {article}{position}" for article in ("", "a ", "the ", "my ", "our ")]
            phrases.append(f"{position} {verb}")
    return phrases


_BUYING = (
    "buy, bought, long, bullish, overweight, accumulate, add, increase, purchase, cover, cover short, short cover, "
    "buy long, buy back, buy to cover, buy to open, buy to close, bought to cover, bought to open, bought to close, "
    "bto, long entry, entry long, outperform, market outperform, sector outperform, strong buy, "
    "moderate buy, weak buy, speculative buy, conviction buy, mildly bullish, market buy, limit buy, buy market, "
    "buy limit, buy stop, scale in"
)
_SELLING = (
    "sell, sold, short, bearish, underweight, trim, reduce, decrease, liquidate, divest, sell short, short sell, "
    "short sale, sold short, sell short exempt, sshort, sell long, sell to open, sell to close, sold to open, "
    "sold to close, sto, stc, sld, short entry, entry short, underperform, market underperform, sector underperform, "
    "strong sell, moderate sell, weak sell, mildly bearish, market sell, limit sell, sell market, sell limit, "
    "sell stop, scale out"
)
_HOLDING = (
    "hold, neutral, equal weight, market weight, sector weight, market perform, sector perform, peer perform, "
    "in line, maintain, maintain position, keep position"
)
SIDES = {
    spelling: side
    for side, phrases in (
        (BUY, _phrases(_BUYING, "long", "short")),
        (SELL, _phrases(_SELLING, "short", "long")),
        (HOLD, _phrases(_HOLDING)),
    )
    for phrase in phrases
    for spelling in (phrase, phrase.replace(" ", ""))
}
# In a sentence these are more often a coin or an ordinary word, so they count only as a whole value.
CODES = {"btc": BUY, "bot": BUY}
# A trade whose side depends on a position that the words do not give.
UNDIRECTED = frozenset(
    f"{verb}{what}"
    for verb in ("close", "exit", "flatten", "flat", "open", "rebalance", "reverse", "take profit", "stop loss")
    for what in ("", " position", " positions", " all")
)

CANCELLED = (
    r"(?:cancel(?:l?ed|l?ing|l?ation)?|cxl|cxld|reject(?:ed|ion)?|expired|refused|aborted|denied|declined|void(?:ed)?"
    r"|revoked|withdrawn|busted|killed|blocked|vetoed|(?:not|never) (?:placed|sent|submitted|executed|accepted))"
)
_CANCELLED = re.compile(rf"{CANCELLED}\b|^ca$")
_PARTLY_FILLED = re.compile(r"part(?:ial(?:ly)?|ly)? ?(?:fill|execut)|^partial$")
_WORD_JOINER = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")


def plain_word(text: str) -> str:
    """Normalize a word, so that `**Strong_Buy.**` and `strong-buy` both give `strong buy`."""
    text = unicodedata.normalize("NFKC", text).replace("\0", "").replace("_", " ")
    if "-" in text:
        text = _WORD_JOINER.sub(" ", text)
    return " ".join(text.split()).casefold().strip(" .!*`\"'。")


def is_cancelled(status: str) -> bool:
    """Whether an order's status, as a plain word, says that none of it stands."""
    return bool(_CANCELLED.search(status)) and not _PARTLY_FILLED.search(status)
