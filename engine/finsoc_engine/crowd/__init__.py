"""The parts of the society world: a crowd on a social graph, its market, and those who manipulate them."""
