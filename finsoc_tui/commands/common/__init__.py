"""What the commands share: options, printing, and playing a plan."""
