"""An example package that extends finsoc through entry points."""
