"""Store a run's caps, prices and spending, so that the caps hold across resumes and kills."""

import math
import struct
from contextlib import suppress
from dataclasses import replace
from io import FileIO
from pathlib import Path

from pydantic import Field, NonNegativeFloat, PositiveInt

from finsoc_engine.description import Frozen
from finsoc_engine.errors import FinsocError
from finsoc_engine.llm.budget import Budget, Spend
from finsoc_engine.llm.terms import Terms
from finsoc_engine.validation import validated
from finsoc_replays.runner import activity_file
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Run, RunFolder, Writer
from finsoc_replays.store.files import read_file

JOURNAL_FILE = "ceiling.bin"
_RECORD = struct.Struct("<dd")


class SpendState(Frozen):
    """A manifest's record of caps, prices and spending. Each pair is dollars and tokens."""

    budget: float | None = None
    token_cap: int | None = None
    prices: dict[str, tuple[float, ...]] = Field(default_factory=dict)  # those that the user gave
    reply_limits: dict[str, PositiveInt] = Field(default_factory=dict)  # as the run began, by model
    spent: tuple[NonNegativeFloat, NonNegativeFloat] = (0, 0)  # when it last stopped cleanly
    lost: tuple[NonNegativeFloat, NonNegativeFloat] = (0, 0)  # the most that was spent beyond what its calls show

    @classmethod
    def of(cls, run: RunFolder) -> "SpendState":
        """Read the caps and spending from a run's manifest."""
        return validated(cls, run.manifest.details.get("account", {}), f"the manifest of run {run.id}")

    def save(self, writer: Writer) -> None:
        """Write the caps and spending to the run's manifest."""
        writer.update(details=writer.run.manifest.details | {"account": self.model_dump(mode="json")})


def _read_journal(folder: Path) -> Spend:
    with suppress(OSError, struct.error):
        noted = _RECORD.unpack(read_file(folder / JOURNAL_FILE, _RECORD.size))
        return Spend(*(amount if math.isfinite(amount) else 0.0 for amount in noted))
    return Spend()


class SpendJournal:
    """Notes, before each call is sent, the most that the run can have cost, so that a kill hides no spending.

    It is one record, overwritten in place: replacing a file at every call would cost more than the call's own CPU.
    """

    def __init__(self) -> None:
        self._file: FileIO | None = None

    def note(self, folder: Path, most: Spend) -> None:
        """Write down the most that the run can have spent, before a call is sent."""
        try:
            if self._file is None:
                (folder / JOURNAL_FILE).unlink(missing_ok=True)  # a planted link must not lead the write elsewhere
                self._file = FileIO(folder / JOURNAL_FILE, "x")
            self._file.seek(0)
            self._file.write(_RECORD.pack(*most))
        except OSError as error:
            raise FinsocError(f"Cannot note the run's spending in {folder}: {error.strerror}.") from None

    def close(self) -> None:
        """Delete the journal, once the store holds all that was spent."""
        if self._file:
            self._file.close()
            with suppress(OSError):
                Path(str(self._file.name)).unlink()


def reply_limits(plan: Plan) -> dict[str, int]:
    """The largest first `max_tokens` of each model."""
    return {options.model: options.reply_limit() for options in sorted(plan.seats, key=lambda seat: seat.reply_limit())}


def with_stored_caps(terms: Terms, run: Run) -> Terms:
    """Return `terms` with the run's own budget and token cap where it has none."""
    stored = SpendState.of(run)
    budget = stored.budget if terms.budget is None else terms.budget
    return replace(terms, budget=budget, token_cap=stored.token_cap if terms.token_cap is None else terms.token_cap)


def restore_spend(plan: Plan, writer: Writer, budget: Budget) -> None:
    """Add to the budget's spending what the stored calls do not show: those in flight at a kill, and unknown bills."""
    stored = SpendState.of(writer.run)
    noted = _read_journal(writer.run.folder).at_least(Spend(*stored.spent))
    lost = noted.plus(budget.spent, -1).at_least(Spend(*stored.lost))
    budget.spent = budget.spent.plus(lost)
    given = {deployment.model: rates for deployment in plan.deployments.values() if (rates := deployment.given_rates)}
    SpendState(
        budget=plan.terms.budget,
        token_cap=plan.terms.token_cap,
        prices=given,
        reply_limits=reply_limits(plan) | stored.reply_limits,
        spent=budget.spent,
        lost=lost,
    ).save(writer)
    activity_file.remove_activity(writer.run.folder)


def save_spend(writer: Writer, budget: Budget) -> None:
    """Write what the budget has spent to the run's manifest."""
    SpendState.of(writer.run).model_copy(update={"spent": tuple(budget.spent)}).save(writer)
