"""The studies that `reproduce` knows. A new one is a `Study` subclass, listed here."""

from finsoc_engine.errors import unknown
from finsoc_replays.studies.billing import BillingResult, BillingStudy
from finsoc_replays.studies.capability import CapabilityResult, CapabilityStudy
from finsoc_replays.studies.desk import DeskResult, DeskStudy
from finsoc_replays.studies.fragility.study import FragilityResult, FragilityStudy
from finsoc_replays.studies.society.study import SocietyResult, SocietyStudy
from finsoc_replays.studies.study import Study

StudyResult = FragilityResult | CapabilityResult | DeskResult | BillingResult | SocietyResult

STUDIES: tuple[Study[StudyResult], ...] = (
    FragilityStudy(),
    CapabilityStudy(),
    DeskStudy(),
    BillingStudy(),
    SocietyStudy(),
)


def study_named(name: str) -> Study[StudyResult]:
    """Return the study of that name, or raise InputError."""
    by_name = {study.name: study for study in STUDIES}
    if name not in by_name:
        raise unknown("study", name, by_name)
    return by_name[name]
