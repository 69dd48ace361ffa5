"""From a run's reader to the cursor that every panel draws."""
