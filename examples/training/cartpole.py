"""Learns to balance a pole by REINFORCE. The rollouts, their gradient and the update are one program.

The task is that of Barto, Sutton and Anderson (1983), with the constants of CartPole-v0.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from common import parse_options, plot
from jax import lax, nn

from luminal.training import AdamW, Trainer

EPISODES, HORIZON, HIDDEN = 128, 200, 16
GRAVITY, MASS, POLE_MASS, HALF_LENGTH, FORCE, TICK = 9.8, 1.1, 0.1, 0.5, 10.0, 0.02
TRACK, ANGLE = 2.4, np.radians(12)


def advance(state: Any, pushes_right: Any) -> Any:
    place, speed, angle, spin = state
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    push = (jnp.where(pushes_right, FORCE, -FORCE) + POLE_MASS * HALF_LENGTH * spin**2 * sin) / MASS
    turn = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / MASS))
    drive = push - POLE_MASS * HALF_LENGTH * turn * cos / MASS
    return jnp.stack([place + TICK * speed, speed + TICK * drive, angle + TICK * spin, spin + TICK * turn])


def loss(policy: Any, start: Any, noise: Any) -> tuple[Any, Any]:
    """Its gradient makes the actions of long episodes likelier. Comparisons pass no gradient to the physics."""

    def tick(carried: Any, luck: Any) -> tuple[Any, None]:
        state, upright, length, log_likelihood = carried
        score = policy["out"] @ jnp.tanh(policy["in"] @ state)
        right = luck < score
        log_likelihood += jnp.where(upright, nn.log_sigmoid(jnp.where(right, score, -score)), 0)
        state, length = jnp.where(upright, advance(state, right), state), length + upright
        return (state, upright & (abs(state[0]) < TRACK) & (abs(state[2]) < ANGLE), length, log_likelihood), None

    zeros = jnp.zeros(EPISODES)
    (_, _, length, log_likelihood), _ = lax.scan(tick, (start, zeros == 0, zeros, zeros), noise)
    advantage = (length - length.mean()) / (length.std() + 1)
    return -(advantage * log_likelihood).mean(), length.mean()


def main() -> None:
    options = parse_options(__doc__, "cartpole", steps=200, budget=0)
    random = np.random.default_rng(0)
    policy = {"in": random.normal(0, 1, (HIDDEN, 4)), "out": np.zeros(HIDDEN)}
    trainer = Trainer(loss, policy, AdamW(0.03), has_aux=True, device=options.device, budget=options.budget)

    losses, lengths = [], []
    for _ in range(options.steps):
        start, noise = random.uniform(-0.05, 0.05, (4, EPISODES)), random.logistic(size=(HORIZON, EPISODES))
        value, length = trainer.step(start, noise)
        losses.append(float(value))
        lengths.append(float(length))
    print(f"mean episode length {lengths[0]:.1f} -> {lengths[-1]:.1f} of {HORIZON}")
    plot({"loss": losses, "mean episode length": lengths}, options.plot)


if __name__ == "__main__":
    main()
