"""Pages as HTML. Every value is escaped, and the file may load nothing and run nothing."""

from base64 import b64encode
from importlib.resources import files
from io import BytesIO

from finsoc_replays.output.figures import draw
from finsoc_replays.output.pages import HeatMap, Page, Plot
from finsoc_replays.output.text import printable


def document(runs: dict[str, list[Page]]) -> str:
    from jinja2 import Environment

    source = files(__package__).joinpath("template.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, trim_blocks=True, finalize=_shown)
    return environment.from_string(source).render(runs=runs, picture=_picture)


def _shown(value: object) -> object:
    """Escaping for HTML leaves control characters as they are."""
    return printable(value) if isinstance(value, str) and not value.isprintable() else value


def _picture(plot: Plot | HeatMap) -> str:
    svg = BytesIO()
    draw([plot], svg, "svg")
    return b64encode(svg.getvalue()).decode()
