"""The built-in policies, and the registry that finds any `kind` of agent by name."""

from typing import Any

from finsoc_engine.policy import Policy
from finsoc_engine.registry import Registry

POLICIES: Registry[Policy[Any]] = Registry(
    "agent kind",
    Policy,
    {
        "llm": f"{__name__}.llm:ModelPolicy",
        "python": f"{__name__}.python:FunctionPolicy",
        "rule": f"{__name__}.rule:RulePolicy",
        "script": f"{__name__}.script:ScriptPolicy",
    },
    "finsoc.policies",
)
