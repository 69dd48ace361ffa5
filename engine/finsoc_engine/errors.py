"""Errors whose message is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class FinsocError(Exception):
    """Something failed, or a check did not hold."""

    exit_status = 1


class InputError(FinsocError):
    """The user's command, scenario or file cannot be used."""

    exit_status = 2


def unknown(what: str, name: str, known: Iterable[str], where: str = "") -> InputError:
    """An error for a name that is not among the known ones, suggesting the nearest."""
    names = sorted(known)
    stem = name[: name.rfind(".") + 1]
    stem = stem if all(name.startswith(stem) for name in names) else ""  # or "params." would make any two alike
    nearest = get_close_matches(name[len(stem) :].lower(), [name[len(stem) :] for name in names], n=1)
    advice = f"Did you mean {stem + nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names) or 'nothing'}."
    return InputError(f"Unknown {what} {name!r}{f' in {where}' if where else ''}. {advice}")
