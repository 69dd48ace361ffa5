from datetime import date, timedelta
from pathlib import Path

import pytest

from finsoc_engine.errors import InputError
from finsoc_replays import Catalogue
from finsoc_replays.verify import verify
from playing import stored

PRICES = [100.5 + day * (-1) ** day for day in range(30)]
ROWS = [f"{date(2025, 3, 1) + timedelta(day)},{price}" for day, price in enumerate(PRICES)]


def prices_from(*lines):
    Path("prices.csv").write_text("\n".join(lines))
    return Catalogue().get("desk", {"params.prices_file": "prices.csv"}).params["prices"]


def test_order_repeats_and_spelling_do_not_matter():
    assert prices_from("date,close", *ROWS) == PRICES
    assert prices_from("Date,Close", *reversed(ROWS), ROWS[3]) == PRICES
    assert prices_from("Export", "", "Date;Price", *(row.replace(",", ";").replace(".", ",") for row in ROWS)) == PRICES


def test_gaps_and_zeros_are_skipped_and_named(caplog):
    assert prices_from("date,close", *ROWS[:5], "2025-03-06,0", "2025-03-07,", *ROWS[7:]) == PRICES[:5] + PRICES[7:]
    assert "Skipping 2 of the rows" in caplog.text and "row 7" in caplog.text
    with pytest.raises(InputError, match=r"20 rows .* no price above zero"):
        prices_from("date,close", *ROWS[:10], *(row.split(",")[0] + ",0" for row in ROWS[10:]))


def test_a_long_hole_is_refused_while_holidays_and_monthly_prices_pass():
    assert prices_from("date,close", *ROWS[:5], *ROWS[14:]) == PRICES[:5] + PRICES[14:]
    assert prices_from("date,close", *(f"2025-{month:02}-01,{month}" for month in range(1, 13))) == [*range(1, 13)]
    with pytest.raises(InputError, match="21 days from 2025-03-05 to 2025-03-26"):
        prices_from("date,close", *ROWS[:5], *ROWS[25:])


@pytest.mark.parametrize("slip", ["9550", "1e-300"])
def test_a_slipped_price_is_refused_with_its_date(slip):
    with pytest.raises(InputError, match="2025-03-06"):
        prices_from("date,close", *ROWS[:5], f"2025-03-06,{slip}", *ROWS[6:])


def test_several_assets_are_refused():
    with pytest.raises(InputError, match="2 assets"):
        prices_from("date,close,ticker", *(f"{row},{ticker}" for row in ROWS for ticker in "AB"))


def test_a_run_verifies_without_its_file(store):
    prices_from("date,close", *ROWS)
    run = stored(store, "desk", params__prices_file="prices.csv")
    Path("prices.csv").unlink()
    verdict = verify(run)
    assert verdict.ok and verdict.turns == 10


def test_a_scenario_reads_commentary_from_its_own_folder_only():
    Path("study").mkdir()
    for name in ("study/pool.txt", "study/.env", "private.txt"):
        Path(name).write_text("\ufeffOne.\r\n\r\n Two. \r\n", "utf-8")

    def pool(name):
        Path("study/s.toml").write_text(f'[mine]\nworld = "market"\nparams.commentary_file = "{name}"')
        return Catalogue(Path("study/s.toml")).get("mine").params["commentary_items"]

    assert pool("pool.txt") == ["One.", "Two."]
    for name in ("../private.txt", ".env"):
        with pytest.raises(InputError, match="its own folder"):
            pool(name)
    with pytest.raises(InputError, match=r"scenario 'mine' of .*s.toml: Cannot read"):
        pool("absent.txt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b"\n", "0 items"), (b"a\n" * 501, "501 items"), (b"a\n\n" + b"b" * 1001, "Line 3"), (b"caf\xe9", "not UTF-8")],
    ids=["empty", "many", "long", "encoding"],
)
def test_a_pool_that_cannot_be_used_is_refused_by_name(text, cause):
    Path("pool.txt").write_bytes(text)
    with pytest.raises(InputError, match=cause) as refusal:
        Catalogue().get("market", {"params.commentary_file": "pool.txt"})
    assert "pool.txt" in str(refusal.value)
