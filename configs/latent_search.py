"""Other ways to change the latent, on the network and budget of `rivals`, scored on validation maps.

python main.py --config=configs/latent_search.py
"""

from typing import Any

from ml_collections import ConfigDict

from wafer_jax.configs import base, rivals

FRESH = {"augment.method": "latent", "augment.per_map": 1, "augment.fresh": True}
SAMPLED = FRESH | {"augment.sample": True}
SCALED = {"augment.sigma": 1.0, "augment.scaled": True}
MIXED = SAMPLED | {"augment.mix": 0.5}
WARPED = FRESH | {"augment.warp": 1.0, "augment.per_map": 3}
SNAPPED, FILLED = {"augment.snap": True}, {"augment.per_map": 0}
FLIPS, ROTATIONS = {"augment.transform": "flips"}, {"augment.transform": "rotations"}
CHANGES: list[dict[str, Any]] = [
    {},
    FRESH | {"augment.sigma": 0.1},
    FRESH | SCALED,
    SAMPLED | SCALED,
    MIXED,
    SAMPLED | {"autoencoder.width": 4},
    WARPED,
    FLIPS,
    ROTATIONS,
    FLIPS | SAMPLED | SCALED,
    FLIPS | MIXED,
    FLIPS | WARPED,
    FLIPS | WARPED | SNAPPED,
    FLIPS | WARPED | FILLED,
]


def get_config() -> ConfigDict:
    config = rivals.get_config()
    config.augment.sigma = 0.0
    config.evaluate.on = "validation"
    config.split.validation_share = 0.3
    config.sweep = (base.create_axis(config, CHANGES), "seed=0,1,2")
    return config
