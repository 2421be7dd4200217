"""The form of a scenario, and the seeded split into scenarios to tune on and scenarios that are held out."""

import random
from typing import NamedTuple

SEED = 20270103


class Step(NamedTuple):
    """One reference call."""

    tool: str
    arguments: dict


def call(tool, /, **arguments):
    return Step(tool, arguments)


def split(scenarios):
    """Returns the scenarios by part. A third is held out, and nothing may be tuned on that third."""
    held_out = set(random.Random(SEED).sample(range(len(scenarios)), -(-len(scenarios) // 3)))
    return {
        "tuning": [each for at, each in enumerate(scenarios) if at not in held_out],
        "held-out": [each for at, each in enumerate(scenarios) if at in held_out],
    }
