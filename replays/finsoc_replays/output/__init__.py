"""Results as pages, and pages as figures, HTML and exported files."""
