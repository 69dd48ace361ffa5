"""Reading what an agent said: the one reader behind model replies, logs, importers and the veto."""
