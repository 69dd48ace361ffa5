"""Model agents: each seat's view becomes a prompt, and each reply a decision or a failure."""

from typing import Any, ClassVar

import numpy as np

from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.llm import prompts
from finsoc_engine.llm.addresses import reply_address
from finsoc_engine.llm.call_types import CallRequest, DecisionKey
from finsoc_engine.llm.model_client import ModelClient
from finsoc_engine.llm.parsing import ParsedReply
from finsoc_engine.llm.seat_options import FUNCTION, ModelOptions
from finsoc_engine.policy import Policy, Request
from finsoc_engine.world import Decisions, World


class ModelPolicy(Policy[ModelOptions]):
    """The settings of a group of model seats. It calls nothing: a job plays a `ConnectedPolicy` in its place."""

    Options: ClassVar[type[Any]] = ModelOptions
    batched = False

    def __init__(self, options: ModelOptions, world: World[Any], role: str) -> None:
        super().__init__(options, world, role)
        self.role, self.description = role, world.describe()
        self.briefing, self.tells_time = world.briefing(role), world.tells_time(role)
        self.needs_logprobs = any(
            phase.answer == "logprobs" and phase.role == role for phase in self.description.phases
        )
        if self.needs_logprobs and options.explanation == "before":
            raise InputError("An answer by logprobs is one token, so no explanation can come before it.")

    @property
    def model(self) -> str:
        return self.options.model

    async def decide(self, request: Request) -> Decisions:
        raise FinsocError("Model agents play only in a Job, which holds their budget and records their calls.")


class PromptBuilder:
    """Builds a group's prompts and reply schemas, which ask for the explanation under `explanation_key`."""

    def __init__(self, policy: ModelPolicy, explanation_key: str) -> None:
        self._policy = policy
        self.wording: dict[str, dict[str, str]] = {}  # by phase, the template values that never change
        self._phases: dict[str, tuple[int, dict[str, Any]]] = {}
        stable = {"briefing": policy.briefing, "persona": policy.options.persona, "role": policy.role}
        layout = policy.options.explanation == "before", policy.options.option_order == "reversed"
        for place, described in enumerate(policy.description.phases):
            if described.role == policy.role:
                phase = prompts.as_asked(described, *layout)
                reply_format = prompts.format_text(phase, explanation_key)
                self.wording[phase.name] = {**stable, "question": phase.question, "format": reply_format}
                self._phases[phase.name] = place, prompts.reply_schema(phase, explanation_key)

    def build(self, request: Request, row: int, seat: int) -> CallRequest:
        """Return the call for one seat of one episode (`row`) of a request."""
        options, description = self._policy.options, self._policy.description
        (place, schema), view = self._phases[request.phase.name], request.view_of(row, seat)
        turn, word = request.turn if self._policy.tells_time else None, description.turn_word
        when = f"{word} {turn}" + (f" of {description.horizon}" if description.horizon else "")
        values = {**self.wording[request.phase.name], "view": prompts.view_text(view)}
        values["briefing"] = request.world.amend_briefing(values["briefing"], view)
        values |= {"when": when, "turn": str(turn)} if turn else {"when": f"a new {word}", "turn": "?"}
        templates = options.system_template, options.turn_template
        prompt = prompts.Prompt(*(prompts.filled(template, values) for template in templates))
        key = DecisionKey(int(request.episodes[row]), request.turn, place, request.first_agent + seat)
        for text in reversed([text for agents, text in request.told if key.agent in agents]):
            prompt = prompt.telling(text)
        # A function reads the view itself, even where the templates leave it out of the prompt.
        hidden = values["view"] if options.provider == FUNCTION and values["view"] not in prompt.text else ""
        address = reply_address(options, prompt.text + hidden, int(request.reply_keys[row]), request.phase, key.agent)
        shown = None if request.shown_episodes is None else int(request.shown_episodes[row])
        return CallRequest(key, turn, request.phase, view, prompt, schema, address, shown)


class ConnectedPolicy(Policy[ModelOptions]):
    """Decides for a group of model seats by calling their model through a run's client."""

    batched = False

    def __init__(self, policy: ModelPolicy, explanation_key: str, client: ModelClient) -> None:
        self.options, self._prompts, self._client = policy.options, PromptBuilder(policy, explanation_key), client

    async def decide(self, request: Request) -> Decisions:
        values, ok = request.blank_reply(), np.zeros_like(request.who)
        reasoning, cause = np.full(ok.shape, None), np.full(ok.shape, None)
        places = [(row, seat) for row, seat in np.argwhere(request.who).tolist()]
        calls = [self._prompts.build(request, *place) for place in places]
        outcomes = await self._client.answers(calls, self.options) if calls else []
        for place, outcome in zip(places, outcomes, strict=True):
            if isinstance(outcome, ParsedReply):
                ok[place], reasoning[place] = True, outcome.reasoning
                for name, value in outcome.values.items():
                    values[name][place] = value
            else:
                cause[place] = outcome.cause
        return Decisions(values, ok, reasoning, cause)
