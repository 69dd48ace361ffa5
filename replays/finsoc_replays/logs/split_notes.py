"""What a log's summary says about prices that jumped as they do in a share split."""

from finsoc_engine.monitor import Jump
from finsoc_replays.logs.parsing.cells import quoted

MAX_NOTES = 10


def split_notes(jumps: list[Jump], assets: list[str]) -> list[str]:
    """A sentence for each jump. One that is both an asset's and the market's is named once."""
    ordered = sorted(jumps, key=lambda jump: (jump.turn, jump.asset))
    distinct = list({(jump.turn, jump.before, jump.after): jump for jump in ordered}.values())
    notes = [_note(jump, assets) for jump in distinct[:MAX_NOTES]]
    if len(distinct) > MAX_NOTES:
        notes.append(f"More jumps like these, which are not listed: {len(distinct) - MAX_NOTES:,}.")
    return notes


def _note(jump: Jump, assets: list[str]) -> str:
    price = "price" if jump.asset < 0 else f"price of {quoted(assets[jump.asset])}"
    more, fewer = float(jump.ratio).as_integer_ratio()
    kind = f"{more}-for-{fewer} split" if jump.after < jump.before else f"{fewer}-for-{more} reverse split"
    said = f"In turn {jump.turn:,} the {price} jumps from {jump.before:g} to {jump.after:g}."
    if jump.is_split:
        return f"{said} That is taken as a {kind}, and is no stress. If it was a real move, give a stress column."
    return f"{said} That counts as a real move. If it was a {kind}, give adjusted prices."
