"""Whether a team is several opinions or one."""

from finsoc_replays.correlated.audit.result import Audit, audit_run

__all__ = ["Audit", "audit_run"]
