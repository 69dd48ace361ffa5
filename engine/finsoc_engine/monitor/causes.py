"""Why agents agree, and what their user can do about it."""

CAUSES = (None, "habit", "price", "unexplained")
HABIT, PRICE, UNEXPLAINED = 1, 2, 3  # indexes into CAUSES

REMEDIES = {
    "habit": "They are usually this alike, so they count as one agent. Change the models.",
    "price": "They respond to the price alike: one strategy in several copies. Mix the styles.",
    "unexplained": "It may be copying, a shared error, or news that finsoc cannot see. Look at their reasons.",
}
