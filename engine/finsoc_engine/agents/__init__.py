"""Built-in policies. Each module here is one `kind` of agent, which it names `POLICY`."""

from typing import Any

from finsoc_engine.policy import Policy
from finsoc_engine.registry import Registry

POLICIES: Registry[type[Policy[Any]]] = Registry("agent kind", __name__, "POLICY", "finsoc.policies")
