"""Writing files outside the store. Exports, reports and figures all go through `Outputs`."""

from finsoc_replays.output.files.targets import is_folder, is_stdout
from finsoc_replays.output.files.writing import Outputs

__all__ = ["Outputs", "is_folder", "is_stdout"]
