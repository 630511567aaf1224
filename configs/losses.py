"""Each loss on the rare classes, for `wafernet_fast` on unseen lots.

python main.py --config=configs/losses.py
"""

from ml_collections import ConfigDict

from wafer_jax.configs import wafernet_fast
from wafer_jax.wafers import PATTERNS

RARE_CLASSES = ("Donut", "Near-full", "Random", "Scratch")
MISS_COST = 5  # of a rare class's map, relative to any other error


def get_config() -> ConfigDict:
    config = wafernet_fast.get_config()
    config.report = False
    config.train.cost_matrix = tuple(
        (MISS_COST if name in RARE_CLASSES else 1,) * len(PATTERNS) for name in PATTERNS
    )
    config.sweep = ("train.loss=cross_entropy,weighted,focal,cost", "seed=0,1,2")
    return config
