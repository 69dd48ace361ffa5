"""Model agents: each seat's view becomes a prompt, and each reply a decision or a failure."""

from typing import Any, ClassVar

import numpy as np

from finsoc_engine.errors import FinsocError
from finsoc_engine.llm import prompts
from finsoc_engine.llm.calls import CallRequest, DecisionKey
from finsoc_engine.llm.client import ModelClient
from finsoc_engine.llm.options import ModelOptions
from finsoc_engine.llm.parsing import ParsedReply
from finsoc_engine.policy import Policy, Request
from finsoc_engine.world import Decisions, World


class ModelPolicy(Policy[ModelOptions]):
    """Making one calls nothing and imports nothing. It answers only once a job has given it a switchboard."""

    Options: ClassVar[type[Any]] = ModelOptions
    batched = False
    client: ModelClient | None = None

    def __init__(self, options: ModelOptions, world: World[Any], role: str) -> None:
        super().__init__(options, world, role)
        description = world.describe()
        self._word, self._horizon = description.turn_word, description.horizon
        self._tells_time = world.tells_time(role)
        self._stable = {"briefing": world.briefing(role), "persona": options.persona, "role": role}
        self._own_phases = [(place, phase) for place, phase in enumerate(description.phases) if phase.role == role]
        self.ask_for(prompts.EXPLANATION_KEY)

    def ask_for(self, explanation_key: str) -> None:
        """Word the prompts and schemas so that a reply gives its explanation under this key."""
        self.wording: dict[str, dict[str, str]] = {}
        self._phases: dict[str, tuple[int, dict[str, Any]]] = {}
        for place, phase in self._own_phases:
            reply_format = prompts.format_text(phase, explanation_key)
            self.wording[phase.name] = {**self._stable, "question": phase.question, "format": reply_format}
            self._phases[phase.name] = place, prompts.reply_schema(phase, explanation_key)

    @property
    def model(self) -> str:
        return self.options.model

    def question(self, request: Request, row: int, seat: int) -> CallRequest:
        (place, schema), view = self._phases[request.phase.name], request.view_of(row, seat)
        turn = request.turn if self._tells_time else None
        when = f"{self._word} {turn}" + (f" of {self._horizon}" if self._horizon else "")
        values = {**self.wording[request.phase.name], "view": prompts.view_text(view)}
        values |= {"when": when, "turn": str(turn)} if turn else {"when": f"a new {self._word}", "turn": "?"}
        templates = self.options.system_template, self.options.turn_template
        prompt = prompts.Prompt(*(prompts.filled(template, values) for template in templates))
        address = DecisionKey(int(request.episodes[row]), request.turn, place, request.first_agent + seat)
        return CallRequest(address, turn, request.phase, view, prompt, schema)

    async def decide(self, request: Request) -> Decisions:
        if self.client is None:
            raise FinsocError("Model agents play only in a Job, which holds their budget and records their calls.")
        values, ok = request.blank_reply(), np.zeros_like(request.who)
        reasoning, cause = np.full(ok.shape, None), np.full(ok.shape, None)
        places = [(row, seat) for row, seat in np.argwhere(request.who).tolist()]
        questions = [self.question(request, *place) for place in places]
        outcomes = await self.client.answers(questions, self.options) if questions else []
        for place, outcome in zip(places, outcomes, strict=True):
            if isinstance(outcome, ParsedReply):
                ok[place], reasoning[place] = True, outcome.reasoning
                for name, value in outcome.values.items():
                    values[name][place] = value
            else:
                cause[place] = outcome.cause
        return Decisions(values, ok, reasoning, cause)
