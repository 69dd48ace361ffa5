"""The fragility study: three funding worlds by four mechanisms, beside the published table."""
