"""The variants of an emulator, whose results bound its error. Rollouts play each in its own copy of the sample."""

ESTIMATE = 0  # fitted to all the answers
WORST, BEST = 1, 2  # the same, but the worst or the best answer at views that no answer covers
FIRST_REFIT, REFITS = 3, 8  # fitted to random halves of the answers
VARIANTS = FIRST_REFIT + REFITS
