"""The bank run, rollover and crowdfunding worlds, with their shared round, mechanisms and rule agents."""
