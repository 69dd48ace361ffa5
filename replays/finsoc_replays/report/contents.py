"""What a report says about a run."""

from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.progress import task
from finsoc_replays.correlated.audit import audit_run
from finsoc_replays.correlated.stored import has_ground_truth
from finsoc_replays.output.pages import Note, Page, PageBlock, Table
from finsoc_replays.queries.result_page import has_commitments, is_survey, result_page
from finsoc_replays.queries.run_summary import ALARMS_TITLE
from finsoc_replays.queries.talk_report import talk_report
from finsoc_replays.report.alarms import alarm_summary
from finsoc_replays.report.course import course_page
from finsoc_replays.report.rerun_command import command_for
from finsoc_replays.runner.term_options import code_options
from finsoc_replays.store import Run
from finsoc_replays.threshold import Question, threshold
from finsoc_replays.threshold.defaults import quick_forks


@task("Analysing the run")
def run_pages(run: Run) -> list[Page]:
    """Return the sections of a run's report, in order. The first has the findings of all the others."""
    result = result_page(run)
    without_alarms = [
        block for block in result.blocks if not (isinstance(block, Table) and block.title == ALARMS_TITLE)
    ]
    pages = [Page("Results", without_alarms), *_analyses(run), *_talk(run)]
    if run.manifest.has_episodes:
        pages += [course_page(run), alarm_summary(run)]
    lead: list[PageBlock] = [finding for page in pages for finding in _findings(page)]
    seats = (seat for cell in run.manifest.cells for seat in cell.description.seats)
    if roles := ", ".join(dict.fromkeys(seat.role for seat in seats if seat.kind == "rule")):
        why = "They follow stated formulas, so their answers say nothing of any language model."
        lead.append(Note(f"Rule agents played as: {roles}. {why}", "caution"))
    if run.status() != "complete":
        lead.append(Note(f"This run is {run.status()}, so these figures may change.", "caution"))
    return [Page(result.title, lead), *(Page(page.title, page.body) for page in pages), _set_up(run)]


def _findings(page: Page) -> list[Note]:
    """A page's findings, or else the first sentence that it stresses."""
    stressed = (block.text for block in page.blocks if isinstance(block, Note) and block.tone == "strong")
    strong = [Note(text, "finding") for text in stressed if text.endswith(".")]
    return page.findings or strong[:1]


def _analyses(run: Run) -> list[Page]:
    """What a plain run was most likely made to find out. A sweep's or a panel's own result says that already."""
    if len(run.manifest.cells) > 1 or is_survey(run):
        return []
    try:
        if has_commitments(run):
            return [_threshold(run)]
        if run.manifest.world is None or has_ground_truth(run):
            return [Page("Audit", audit_run(run).page().blocks)]
    except FinsocError as error:
        return [Page("Analysis", [Note(str(error), "caution")])]
    return []


def _talk(run: Run) -> list[Page]:
    try:
        return [Page("Talk", talk_report(run).page().blocks)] if len(run.manifest.cells) == 1 else []
    except InputError:  # it has none
        return []


def _threshold(run: Run) -> Page:
    if forks := quick_forks(run.manifest.cells[0].description):
        return threshold([run], Question(forks=forks)).page()
    later = "With so many funders or rounds, the threshold takes too long for a report. To measure it:"
    return Page("Early commitment and success", [Note(later), Note(f"finsoc threshold {run.id}", "code")])


def _set_up(run: Run) -> Page:
    manifest = run.manifest
    cell = manifest.cells[0]
    facts = {"recorded": f"{manifest.created:%Y-%m-%d %H:%M} UTC", "made by": f"finsoc {manifest.kind}"}
    if cell.scenario:
        facts |= {"world": cell.scenario.world, "mechanism": cell.scenario.mechanism, "seed": str(cell.scenario.seed)}
        facts["parameters"] = ", ".join(f"{key} = {value!s:.80}" for key, value in cell.scenario.params.items())
    if len(manifest.cells) > 1:
        facts["varied"] = f"{', '.join(cell.values)}; what stands above is the first of {len(manifest.cells)} cells"
    facts["versions"] = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    seats = [(seat.role, f"{seat.count:,}", seat.kind, seat.model or "") for seat in cell.description.seats[:50]]
    blocks: list[PageBlock] = [Table("", ("", ""), list(facts.items()))]
    blocks.append(Table("Seats", ("role", "count", "kind of agent", "model"), seats))
    kinds = {seat.kind for cell in manifest.cells for seat in cell.description.seats}
    models = {seat.model for cell in manifest.cells for seat in cell.description.seats if seat.kind == "python"}
    if command := command_for(manifest):
        blocks += [Note("To play it again:"), Note(command, "code")]
        if any(model and model.count(":") < 2 for model in models):
            blocks.append(Note("First add each function's module to its name, as in python:MODULE:FUNCTION."))
        if kinds - {"rule", "script"}:
            blocks.append(Note("The draws will be the same; a model's replies need not be.", "faint"))
    if cell.scenario:
        verify = f"finsoc verify {run.id}{code_options(cell.scenario for cell in manifest.cells)}"
        blocks += [Note("To check this record against its world:"), Note(verify, "code")]
    return Page("Set-up", blocks)
