"""The study of fragility: three funding worlds by four mechanisms, beside the published table."""
