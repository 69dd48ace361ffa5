"""The jobs that the app plays, each on its own thread and at full speed, and the threads of its other work."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any

from finsoc_engine.progress import task
from finsoc_replays import Run
from finsoc_tui.app.tuning import lower_priority

if TYPE_CHECKING:
    from finsoc_replays import Job


class TaskThreads(ThreadPoolExecutor):
    """Runs each piece of work as a task, so that the heading shows whatever takes long."""

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(task()(work), *args, **kwargs)


class RunningJobs:
    def __init__(self, ended: Callable[[str, BaseException | None], None]) -> None:
        self._ended = ended
        self._jobs: dict[str, tuple[Job, Future[Run]]] = {}

    def start(self, job: "Job") -> Future[Run]:
        """Play a job on a new thread, and return the future of its run."""
        thread = ThreadPoolExecutor(1, "finsoc-job", lower_priority, (job.writer_thread,))
        playing = thread.submit(job.play)
        thread.shutdown(wait=False)
        self._jobs[job.run.id] = job, playing
        playing.add_done_callback(lambda done: self._ended(job.run.id, done.exception()))
        return playing

    def job(self, run: str) -> "Job | None":
        """Return the job that is still playing the run of this id, if any."""
        return self.unfinished().get(run)

    def unfinished(self) -> dict[str, "Job"]:
        """Return the jobs that are still playing, by the id of their run."""
        return {run: job for run, (job, playing) in self._jobs.items() if not playing.done()}

    def stop_all(self) -> None:
        """Returns once every run is closed."""
        for job, _ in self._jobs.values():
            job.stop()
        wait([playing for _, playing in self._jobs.values()])
