"""Which family a model belongs to, as far as its name tells."""

import re


def maker(model: str) -> str:
    name = re.match(r"[a-z]+", model.lower().partition(":")[2].rpartition("/")[2])
    return name[0] if name else model
