"""Notes in a run's manifest of how its model settings changed, by a resume or to suit a server."""

from datetime import UTC, datetime
from typing import Any

from pydantic import Field, NaiveDatetime

from finsoc_engine.description import Frozen
from finsoc_engine.llm.api_backend import ApiBackend
from finsoc_engine.llm.model_client import ModelClient
from finsoc_engine.validation import validated
from finsoc_replays.store import RunFolder, Writer


class SettingChange(Frozen):
    models: list[str]
    settings: dict[str, Any]  # None where one was unset
    time: NaiveDatetime  # UTC, as in `calls`


class ModelNotes(Frozen):
    """The tables are keyed by model."""

    schema_rejections: dict[str, str] = Field(default_factory=dict)
    lowered_limits: dict[str, int] = Field(default_factory=dict)
    changes: list[SettingChange] = Field(default_factory=list)
    failures_void_before: NaiveDatetime | None = None  # earlier failed replies of unstored turns are asked for again

    @classmethod
    def of(cls, run: RunFolder) -> "ModelNotes":
        """Read the notes from a run's manifest."""
        return validated(cls, run.manifest.details.get("models", {}), f"the manifest of run {run.id}")

    def as_details(self) -> dict[str, Any]:
        """Return the notes as an entry of a manifest's `details`."""
        return {"models": self.model_dump(mode="json")}

    def sentences(self, model: str) -> list[str]:
        """What a reader of this model's results should know."""
        said = []
        if rejection := self.schema_rejections.get(model):
            said.append(f"{model} was asked without a JSON schema, which its server rejected ({rejection}).")
        if limit := self.lowered_limits.get(model):
            said.append(f"{model} had max_tokens lowered to {limit:,}, to fit its server's limit.")
        for change in self.changes:
            if model in change.models:
                settings = (f"{key} unset" if new is None else f"{key} = {new}" for key, new in change.settings.items())
                said.append(f"{model} was resumed with {', '.join(settings)} at {change.time:%Y-%m-%d %H:%M:%S} UTC.")
        return said


def call_time_now() -> datetime:
    """Return the time now as `calls` stores it: UTC, with no zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def save_notes(writer: Writer, client: ModelClient, void_failures: bool = False) -> None:
    """Add what the servers have shown to the manifest, if any of it is new."""
    stored = ModelNotes.of(writer.run)
    notes = stored.model_copy(update={"failures_void_before": call_time_now()} if void_failures else {}, deep=True)
    for caller in client.callers.values():
        model, backend = caller.deployment.model, caller.backend
        if isinstance(backend, ApiBackend) and backend.schema_rejection:
            notes.schema_rejections.setdefault(model, backend.schema_rejection)
        if caller.lowered_to:
            notes.lowered_limits[model] = min(caller.lowered_to, notes.lowered_limits.get(model, caller.lowered_to))
    if notes != stored:
        writer.update(details=writer.run.manifest.details | notes.as_details())
