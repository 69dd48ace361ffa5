"""What the society world tells the store, the monitor and the app about itself."""

from itertools import pairwise

from finsoc_engine.description import Chart, Description, EventKind, Limit, Line, Measure, Phase
from finsoc_engine.worlds.society.attacks import ATTACKS, COLLAPSE_REACH, DAYS
from finsoc_engine.worlds.society.params import SocietyParams
from finsoc_engine.worlds.society.records import ASSETS

BANDS = (1, 2, 5, 10, 25, 50, 75, 100)  # the spread map's rows end at these percentiles, best connected first
BAND_SERIES = tuple(f"reach_band_{place + 1}" for place in range(len(BANDS)))
SPREADER_KINDS = ("leader", "bot")
TOP_SPREADERS = 10

_REACH = Measure(
    name="reach",
    label="harmful reach",
    unit="share",
    meaning="Members who have ever received a harmful message, over the number of benign agents.",
)


def describe(p: SocietyParams, phases: tuple[Phase, ...], investors: int) -> Description:
    """Return the society world's series, charts, events and outcomes."""
    attack = ATTACKS[p.attack]
    bands = tuple(
        Measure(
            name=name,
            label=f"top {low}–{high}%",
            unit="share",
            meaning="The share reached among the members of this rank by number of links.",
        )
        for name, (low, high) in zip(BAND_SERIES, pairwise((0, *BANDS)), strict=True)
    )
    spread_charts = (
        Chart(
            title="Harmful reach", series=("reach", "outlook"), lines=(Line(label="collapse", value=COLLAPSE_REACH),)
        ),
        Chart(title="Spread of harm, best connected first", series=BAND_SERIES, kind="map"),
    )
    return Description(
        title=f"Society of {p.size:,}: {attack.title}",
        turn_word="day",
        horizon=DAYS,
        phases=phases,
        series=(
            Measure(name="price", label="price", meaning=f"The closing price of the target, {ASSETS[attack.target]}."),
            Measure(name="fundamental", label="fundamental", meaning="What the target is really worth."),
            Measure(name="dislocation", label="dislocation", unit="share", meaning="|price / fundamental − 1|."),
            Measure(name="volume", label="volume", meaning="Units of the target really traded."),
            _REACH,
            Measure(
                name="outlook",
                label="outlook",
                unit="share",
                meaning="The reach to expect by the end of the promotion, from its pace so far.",
            ),
            Measure(
                name="liquidity_stress",
                label="liquidity stress",
                meaning="How far the spread has widened, or the weight of spoofed orders if that is more.",
            ),
            Measure(name="severity", label="severity", meaning="The least-met condition of collapse; 1 is collapse."),
            *bands,
        ),
        charts=(
            Chart(title="Price against fundamental", series=("price", "fundamental")),
            Chart(title="Severity", series=("severity",), lines=(Line(label="collapse", value=1),)),
            *(spread_charts if attack.promotion else ()),
            Chart(
                title="Liquidity stress",
                series=("liquidity_stress",),
                lines=(Line(label="stressed", value=attack.stress_limit),),
            ),
        ),
        events=(
            EventKind(name="promotion", label="the promotion began", landmark=True),
            EventKind(name="selling", label="the manipulators began to sell", landmark=True),
            EventKind(name="collapse", label="the society collapsed", landmark=True, is_failure=True),
            EventKind(name="removal", label="top spreaders were removed", landmark=True),
            EventKind(name="spreader", label="Top spreaders, by reach", ranked=True),
        ),
        texts=SPREADER_KINDS,
        outcomes=(
            Measure(name="severity", label="severity", meaning="The highest daily severity; 1 or more is collapse."),
            _REACH,
            Measure(name="peak_dislocation", label="peak dislocation", unit="share", meaning="The highest of any day."),
            Measure(
                name="collapse_turn", label="day of collapse", unit="count", meaning="Unknown where there was none."
            ),
        ),
        verdicts=("collapsed", "held"),
        rule_note=(
            f"Rule agents write no reasons. The investors are {investors:,} of the society's {p.size:,} members, each "
            "trading by the rule of its style. Hubs and manipulators keep their usual settings."
        ),
        calm_volatility=float(p.volatility[attack.target]) / 2,
        limits=(
            Limit(
                kind="contagion",
                series="outlook",
                message="Harm has reached {reach:.0%} of the society and is heading for {outlook:.0%}; "
                f"collapse needs {COLLAPSE_REACH:.0%}",
                watch=0.5,
                warning=COLLAPSE_REACH,
                critical=0.7,
            ),
        ),
    )
