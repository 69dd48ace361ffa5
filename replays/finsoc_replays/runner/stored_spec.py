"""The base of what a fork, a probe run, a blame experiment or a run of labels keeps in its manifest."""

from typing import Any, ClassVar, Self

from finsoc_engine.description import Frozen
from finsoc_engine.errors import InputError
from finsoc_engine.validation import validated
from finsoc_replays.store import Run, Store


class StoredSpec(Frozen):
    """What one run asks about another, whose id is `run`. The first keeps it under `KEY` in its manifest's details."""

    KEY: ClassVar[str]

    run: str

    @classmethod
    def read(cls, run: Run) -> Self:
        """Return a run's spec. Raise InputError if it is missing or damaged."""
        kept = run.manifest.details.get(cls.KEY, {})
        return validated(cls, kept, f"the manifest of run {run.id}", f"details.{cls.KEY}.")

    @classmethod
    def of(cls, run: Run) -> Self | None:
        """Return a run's spec, or None for a run of another kind."""
        return None if run.manifest.details.get(cls.KEY) is None else cls.read(run)

    @classmethod
    def about(cls, *origins: Run) -> list[tuple[Run, Self]]:
        """Return the runs of this kind that ask about these, with their specs, each store's newest first."""
        ids, stores = [origin.id for origin in origins], {origin.folder.parent for origin in origins}
        runs = ((run, run.manifest.details.get(cls.KEY)) for store in stores for run in Store(store).runs())
        return [(run, cls.read(run)) for run, kept in runs if isinstance(kept, dict) and kept.get("run") in ids]

    def details(self) -> dict[str, Any]:
        """Return the spec as a plan's details."""
        return {self.KEY: self.model_dump(mode="json")}

    def require_origin(self, holder: Run) -> Run:
        """Return the run that it asks about, from the store of its `holder`. Raise InputError if that is gone."""
        return Store(holder.folder.parent).find(self.run)

    def origin(self, holder: Run) -> Run | None:
        """As `require_origin`, but None if the run is gone."""
        try:
            return self.require_origin(holder)
        except InputError:
            return None
