"""A team's board in words: which asset it is crowded in, who is on which side, and why."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from finsoc_engine.monitor import ABSENT
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_replays.output.pages import Note, Page, PageBlock, Table, counted, listed, number
from finsoc_replays.queries.alarm_timeline import Alarm
from finsoc_replays.queries.board.history import TeamHistory
from finsoc_replays.queries.board.rows import TEAM, Board, BoardRow
from finsoc_replays.queries.episode import Episode
from finsoc_replays.store import KNOWN, Reader, Run, at_most, other_than, select

MAX_NAMED, MAX_PRINTED = 12, 10


def percent(share: float) -> str:
    """Return a share of a portfolio as a percentage, with a decimal if it is small."""
    return f"{share:z.1%}" if 0 < abs(share) < 0.0995 else f"{share:z.0%}"


def crowd_phrase(board: Board, row: BoardRow) -> str:
    """Return how many agents are on an asset's fuller side, such as "5 of 6 agents bearish"."""
    who, side = f"{row.crowd} of {counted(row.agents, 'agent')}", "long" if row.side > 0 else "short"
    if board.has_holdings and not row.crowd:
        return "no agent's main holding"
    if board.has_holdings:
        return f"a main {side} holding of {who}" if len(board.order) > 1 else f"{who} {side}"
    if not row.agents:
        return "no stance lately"
    when = "" if row.stance_turn == board.turn else f" in turn {row.stance_turn:,}"
    return f"{who} {board.episode.description.stances[row.side + 1]}{when}"


def finding(board: Board) -> str:
    """Return which asset the team is crowded in, and the cause. Then any alarm that stands on the whole team."""
    row, team_alarm = board.row(board.most_worrying), board.row(TEAM).standing_alarm
    alarm, standing = row.alarm, row.standing_alarm
    where = "" if row.asset == TEAM else f" in {row.name}"
    phrase = crowd_phrase(board, row)
    cause = f" Cause: {alarm.cause}." if alarm and alarm.cause else ""
    team_text = ""
    if team_alarm and row.asset != TEAM and not (standing and standing.kind == team_alarm.kind):
        team_text = (
            f"{team_alarm.kind.capitalize()} across the team. Cause: {team_alarm.cause}. "
            if team_alarm.cause
            else f"{team_alarm.message} "
        )
    if standing and not (standing.kind == "crowding" and row.is_crowded):
        return f"{standing.kind.capitalize()}{where}.{cause} {team_text}{standing.message}"
    if row.is_crowded and not standing and team_alarm and team_alarm.kind == "crowding" and team_alarm.cause:
        return f"Crowded{where}: {phrase}. Cause: {team_alarm.cause}. {team_alarm.message}"
    if row.is_crowded:
        if not (standing and cause):
            cause = "" if team_alarm and team_alarm.cause else " No cause is known."
        others = board.crowded_assets - 1
        also = f"Also crowded: {counted(others, 'other asset')}." if others > 0 else ""
        return f"Crowded{where}: {phrase}.{cause} {team_text}{also}".rstrip()
    if alarm and alarm.level != "watch":
        return f"{team_text}No crowd now. Last: {alarm.kind}{where}, until turn {alarm.end_turn:,}.{cause}"
    if not row.crowd:
        return f"{team_text}No asset is crowded."
    nearest = f". Nearest is {row.name}" if len(board.order) > 1 else ""
    return f"{team_text}No crowd{nearest}: {phrase}."


def row_alarms(board: Board, row: BoardRow) -> list[Alarm]:
    """Return a row's alarms, standing before ended. An asset's include the team's standing ones that have a cause."""
    own = board.alarms(row.asset)
    shared = [] if row.asset == TEAM else board.alarms(TEAM, standing=True)
    return sorted([*own, *(alarm for alarm in shared if alarm.cause)], key=lambda alarm: alarm.end_turn is not None)


def _named(label: str, names: list[str]) -> Iterator[Note]:
    if names:
        yield Note(f"{label}: {listed(names, MAX_NAMED)}.")


def side_notes(board: Board, row: BoardRow) -> list[Note]:
    """Return an asset's crowd and stress, and who took which stance on it. For the whole team, its top assets."""
    description, notes = board.episode.description, list[Note]()
    if board.is_summary(row):
        if board.has_holdings:
            notes.append(Note(f"The portfolios' similarity is {board.similarity:.2f}, where 1 is all the same."))
        fullest = [row for row in map(board.row, board.order[:5]) if row.crowd]
        return [*notes, *_named("Most worrying", [f"{row.name} ({row.crowd} of {row.agents})" for row in fullest])]
    phrase, stress = crowd_phrase(board, row), number(row.stress, "ratio")
    notes.append(
        Note(f"{phrase[0].upper()}{phrase[1:]}. Stress is {stress}{'' if np.isnan(row.stress) else ' normal'}.")
    )
    when = "" if row.stance_turn == board.turn else f" in turn {row.stance_turn:,}"
    for stance in (row.side, -row.side) if board.has_holdings else (row.side, -row.side, 0):
        names = [description.agents[seat][0] for seat in np.flatnonzero(row.stances == stance).tolist()]
        notes += _named(description.stances[stance + 1].capitalize() + when, names)
    if row.agents and not board.has_holdings:
        uncounted = np.flatnonzero(row.stances == ABSENT).tolist()
        notes += _named("Silent or both ways, so not counted", [description.agents[seat][0] for seat in uncounted])
    return notes


def holders(board: Board, row: BoardRow) -> list[tuple[str, float]]:
    """Return the agents who hold an asset, with its share of each one's portfolio, the crowd's largest first."""
    seats = [] if board.is_summary(row) else np.argsort(-row.side * row.shares, kind="stable").tolist()
    return [(board.episode.description.agents[seat][0], row.shares[seat]) for seat in seats if row.shares[seat]]


def missing_cause(row: BoardRow, alarms: list[Alarm]) -> list[Note]:
    """Return why no cause is named for a crowded asset, or nothing if it is not crowded or has one."""
    if not row.is_crowded or any(alarm.cause for alarm in alarms):
        return []
    if np.isnan(row.stress):
        return [Note("No cause can be named while stress is unknown. See the agents' own reasons.", "faint")]
    if row.stress >= HIGH_STRESS:
        return [Note("No cause is named: so far, luck could explain it.", "faint")]
    return [Note(f"No cause is named until a warning, which takes stress of {HIGH_STRESS:g}× normal.", "faint")]


def _reasons(board: Board, row: BoardRow, reader: Reader) -> Table:
    """Each agent's last trade in an asset, or else its last stance, with the reason that it gave."""
    description, last_turns = board.episode.description, dict[int, int]()
    rows = select(reader, "decisions", asset=None if row.asset == TEAM else row.asset, turn=at_most(board.turn))
    for stance in (KNOWN, other_than(0)):
        turns = rows.where(stance=stance).aggregate("agent", turn=("max", "turn")).to_pydict()
        last_turns |= zip(turns["agent"], turns["turn"], strict=True)
    read = rows.where(turn=sorted(set(last_turns.values())), stance=KNOWN).read("agent", "turn", "stance", "reasoning")
    decisions = sorted(read.to_pylist(), key=lambda decision: decision["stance"] != 0)
    decisions = [decision for decision in decisions if decision["turn"] == last_turns[decision["agent"]]]
    latest = {decision["agent"]: decision for decision in decisions}
    words = {seat: description.stances[decision["stance"] + 1] for seat, decision in latest.items()}
    for decision in decisions:
        if decision["stance"] * latest[decision["agent"]]["stance"] < 0:
            words[decision["agent"]] = "both ways"
    seats = sorted(latest, key=lambda seat: (-row.side * row.shares[seat], -row.side * latest[seat]["stance"]))
    columns = {
        "agent": [description.agents[seat][0] for seat in seats],
        "of its portfolio": [percent(row.shares[seat]) for seat in seats if board.has_holdings],
        "stance": [words[seat] for seat in seats],
        "turn": [str(last_turns[seat]) for seat in seats],
        "reason": [latest[seat]["reasoning"] or "none recorded" for seat in seats],
    }
    shown = {name: cells for name, cells in columns.items() if cells}
    return Table("Each agent's last trade", list(shown), list(zip(*shown.values(), strict=True)))


def asset_page(board: Board, row: BoardRow, reader: Reader) -> Page:
    """Return the page that says why a row stands where it does: its alarms, and the agents' own reasons."""
    alarms, is_summary = row_alarms(board, row), board.is_summary(row)
    headline = finding(board) if is_summary else f"{row.name}: {crowd_phrase(board, row)}."
    blocks: list[PageBlock] = [Note(headline, "finding"), *missing_cause(row, alarms)]
    reasons_at = len(blocks) + 2  # after the first alarm, so that they show on a small screen
    for alarm in alarms:
        turns = f"since turn {alarm.turn:,}" if alarm.end_turn is None else f"turns {alarm.turn:,}–{alarm.end_turn:,}"
        whose = alarm.agent or alarm.asset or "the whole team"
        blocks += [
            Note(f"{alarm.level.capitalize()}: {alarm.kind} of {whose}, {turns}", "strong"),
            Note(alarm.explanation),
        ]
    if is_summary:
        blocks += [*side_notes(board, row), _board_table(board)]
    elif (reasons := _reasons(board, row, reader)).rows:
        blocks.insert(reasons_at, reasons)
    return Page(f"{row.name} · turn {board.turn:,}", blocks)


def _board_table(board: Board) -> Table:
    rows = []
    for row in map(board.row, board.order[:MAX_PRINTED]):
        alarm = row.standing_alarm
        name = f"{alarm.level} {alarm.kind}" if alarm else ""
        cause = alarm.cause if alarm and alarm.cause else ""
        rows.append((row.name, number(row.price), number(row.stress, "ratio"), crowd_phrase(board, row), name, cause))
    return Table("The most worrying assets", ("asset", "price", "stress", "crowding", "alarm", "cause"), rows)


def _facts(board: Board, row: BoardRow) -> dict[str, Any]:
    names = [name for name, _ in board.episode.description.agents]
    sides = np.sign(row.shares) if board.has_holdings else np.where(row.stances == ABSENT, 0, row.stances)
    alarm = row.standing_alarm
    return {
        "asset": None if row.asset == TEAM else row.name,
        "price": None if np.isnan(row.price) else row.price,
        "stress": None if np.isnan(row.stress) else row.stress,
        "long": [names[seat] for seat in np.flatnonzero(sides > 0).tolist()],
        "short": [names[seat] for seat in np.flatnonzero(sides < 0).tolist()],
        "crowd": row.crowd,
        "agents": row.agents,
        **{name: alarm and getattr(alarm, name) for name in ("kind", "level", "cause")},
    }


def final_board(run: Run) -> tuple[list[dict[str, Any]], list[PageBlock]]:
    """Return a log's assets as of its last turn, the most worrying first: all as plain values, and some as a table."""
    with Reader([run]) as reader:
        reader.refresh()
        episode = Episode(run.reloaded(), reader, 0)
        if not episode.turns:
            return [], []
        board = Board(episode, reader, TeamHistory(), episode.turns)
    blocks: list[PageBlock] = [Note(finding(board), "finding"), *([_board_table(board)] if board.order else [])]
    return [_facts(board, board.row(asset)) for asset in board.order or [TEAM]], blocks
