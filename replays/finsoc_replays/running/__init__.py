"""The parts of a job: its plan and estimate, the order of its episodes, its ledger, and what a resume picks up."""
