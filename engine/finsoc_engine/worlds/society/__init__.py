"""The society world: investors on a social graph, their market, and those who manipulate them."""
