"""A logistic regression with a level for each episode, and within it for each agent.

The levels take up temperament, so the slopes come from how one agent answers as its view changes, and not
from calm episodes being the ones that show commitments.
"""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.worlds.funding.rule_agents import logistic

EPISODE_SPREAD, AGENT_SPREAD, SLOPE_SPREAD = 1.5, 0.5, 10.0  # prior standard deviations, in log odds
CHOICE_SPREAD = 0.8  # an episode's, in yes-or-no choices, beyond what its reports explain
LEAST_DISPERSION = 1e-3
STEPS, LONGEST_STEP = 8, 4


@dataclass(frozen=True)
class TrainingRows:
    """One row per answer. `value` is 0 or 1, or a reported probability."""

    episode: Array
    seat: Array
    turn: Array
    features: Array  # (answers, features); the first is the constant 1
    value: Array

    def take(self, rows: Array) -> "TrainingRows":
        return TrainingRows(self.episode[rows], self.seat[rows], self.turn[rows], self.features[rows], self.value[rows])


@dataclass(frozen=True)
class LogisticFit:
    slopes: Array  # (features,), or one such row for each episode
    levels: Array  # (episodes, seats)

    def predict(self, answers: TrainingRows) -> Array:
        return logistic(answers.features @ self.slopes + self.levels[answers.episode, answers.seat])


def fit(answers: TrainingRows, counts: Array, seats: int, reported: bool) -> LogisticFit:
    """Penalised Newton steps. An episode weighs on the slopes by its count, and gets levels even at 0."""
    episodes, width = len(counts), answers.features.shape[1]
    agent, counted = answers.episode * seats + answers.seat, counts[answers.episode]
    chance = 0.01 + 0.98 * answers.value if reported else np.full(len(agent), 0.5)
    dispersion, spread = (0.1, EPISODE_SPREAD) if reported else (1.0, CHOICE_SPREAD)
    for _ in range(STEPS):
        # A surprising answer gets more weight, which shortens its step. Cutting the step would ignore rare panics.
        weight = np.maximum(chance * (1 - chance), abs(answers.value - chance) / LONGEST_STEP)
        target = np.log(chance / (1 - chance)) + (answers.value - chance) / weight
        columns = np.column_stack([answers.features, target])
        weighted = columns * weight[:, None]
        # The levels are eliminated from the normal equations: first the agents', then the episodes'.
        sums = np.stack([np.bincount(agent, column, episodes * seats) for column in weighted.T], axis=1)
        sums = sums.reshape(episodes, seats, -1)
        agent_prior, episode_prior = dispersion / AGENT_SPREAD**2, dispersion / spread**2
        agent_means = sums / (sums[..., :1] + agent_prior)
        left = agent_prior * agent_means.sum(axis=1)
        episode_means = left / (left[:, :1] + episode_prior)
        normal = (weighted * counted[:, None]).T @ columns - (left * counts[:, None]).T @ episode_means
        normal -= (sums * counts[:, None, None]).reshape(-1, width + 1).T @ agent_means.reshape(-1, width + 1)
        slopes = np.linalg.solve(normal[:-1, :-1] + np.eye(width) * dispersion / SLOPE_SPREAD**2, normal[:-1, -1])
        residual = np.append(-slopes, 1)
        shared = (episode_means @ residual)[:, None]
        result = LogisticFit(slopes, shared + agent_means @ residual - agent_means[..., 0] * shared)
        chance = np.clip(result.predict(answers), 1e-4, 1 - 1e-4)
        if reported:
            pearson = (answers.value - chance) ** 2 / np.maximum(chance * (1 - chance), 0.01)
            dispersion = max(float(pearson @ counted) / max(counted.sum(), 1), LEAST_DISPERSION)
    return result
