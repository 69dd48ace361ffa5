"""The registry of detectors, and the choice of those that watch a run."""

from collections.abc import Iterable

from finsoc_engine.description import AddedDetector, Description
from finsoc_engine.errors import InputError
from finsoc_engine.monitor.detector import Detector
from finsoc_engine.monitor.limits import LimitDetector
from finsoc_engine.registry import Registry

DETECTORS: Registry[Detector] = Registry(
    "detector",
    Detector,
    {
        "convergence": f"{__package__}.convergence:ConvergenceDetector",
        "crowding": f"{__package__}.crowding:CrowdingDetector",
        "herding": f"{__package__}.herding:HerdingDetector",
        "monoculture": f"{__package__}.monoculture:MonocultureDetector",
        "outage": f"{__package__}.health:OutageDetector",
        "stuck": f"{__package__}.health:StuckDetector",
    },
    "finsoc.detectors",
)


def built_in_detectors(description: Description) -> list[Detector]:
    """Return the built-in detectors that apply to a world or a log, less those of its limits."""
    return [detector for detector in map(DETECTORS.create, DETECTORS.built_in) if detector.applies(description)]


def create_detectors(description: Description) -> list[Detector]:
    """Return every detector of a run: the built-in ones, those of the world's limits, and those that it adds."""
    added = (DETECTORS.create(added.name) for added in description.detectors)
    return [*built_in_detectors(description), *map(LimitDetector, description.limits), *added]


def with_detectors(description: Description, names: Iterable[str]) -> Description:
    """Return the description with those of the named detectors that apply. The built-in ones run in any case."""
    added, taken = [], {*DETECTORS.built_in, *(limit.kind for limit in description.limits)}
    for name in dict.fromkeys(name for name in names if name not in DETECTORS.built_in):
        detector = DETECTORS.create(name)
        kind = getattr(detector, "kind", None)
        if not (isinstance(kind, str) and kind):
            raise InputError(f'The detector {name} must name its alarm, as in: kind = "stampede"')
        if kind in taken:
            raise InputError(f"The detector {name} raises {kind!r}, as another does. Give it a `kind` of its own.")
        taken.add(kind)
        if detector.applies(description):
            added.append(AddedDetector(name=name, kind=kind))
    return description.model_copy(update={"detectors": tuple(added)}) if added else description
