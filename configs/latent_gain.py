"""`cnn_warp` against no augmentation, flips and rotations, for the same number of steps, on test maps.

python main.py --config=configs/latent_gain.py
"""

from ml_collections import ConfigDict

from wafer_jax.configs import base, cnn_warp
from wafer_jax.configs.latent_search import FILLED, FLIPS, ROTATIONS

NO_COPIES = {"augment.method": "none", "augment.per_map": 0, "augment.fresh": False, "augment.warp": 0.0}


def get_config() -> ConfigDict:
    config = cnn_warp.get_config()
    config.report = False
    changes = [NO_COPIES, {}, NO_COPIES | FLIPS, NO_COPIES | ROTATIONS, FLIPS | FILLED]
    config.sweep = (base.create_axis(config, changes), "seed=0,1,2,3,4")
    return config
