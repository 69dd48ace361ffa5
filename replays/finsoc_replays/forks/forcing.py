"""Reading a forced decision as the user types it."""

from finsoc_engine.agents.script import coded_answer
from finsoc_engine.description import Description
from finsoc_engine.errors import InputError, unknown
from finsoc_replays.lineage import Forced
from finsoc_replays.scenarios import parse_settings, parse_value


def forced_decision(description: Description, who: str, answer: str) -> Forced:
    """`who` is a name, a number, or a role with one seat. `answer` is a probability or `ACTION,FIELD=VALUE,...`."""
    names = [name for name, _ in description.agents]
    holders = [name for name, seats in description.agents if seats.role == who.lower()]
    if len(holders) == 1:
        who = holders[0]
    elif who.isdecimal() and int(who) < len(names):
        who = names[int(who)]
    if who.lower() not in names:
        raise unknown("agent", who, names[:30], "this episode")
    agent = names.index(who.lower())
    phases = [phase for phase in description.phases if phase.role == description.agents[agent][1].role]
    first, *rest = (part.strip() for part in answer.split(","))
    given, value = parse_settings(rest, "--force"), parse_value(first.lower().removesuffix("%"))
    for phase in phases:
        if value in phase.actions:
            given["action"] = value
        elif not (phase.actions or isinstance(value, str | list | dict)) and phase.fields:
            given[phase.fields[0].name] = value
        else:
            continue
        try:
            values = coded_answer(phase, given)
        except InputError as error:
            raise InputError(str(error).replace("a script's", "the forced")) from None
        return Forced(agent=agent, phase=phase.name, values=values, text=f"{names[agent]} = {answer}")
    choices = [", ".join(phase.actions) or f"a {phase.fields[0].name}" for phase in phases]
    raise InputError(f"{who} cannot answer {first!r}. Its choices here: {'; '.join(choices) or 'none'}.")
