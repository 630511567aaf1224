"""WaferNet from few labels: simulated wafers, and self-training on the unlabeled maps.

python main.py --config=configs/few_labels.py --config.data.label_fraction=0.1
"""

from ml_collections import ConfigDict

from wafer_jax.configs import wafernet_fast


def get_config() -> ConfigDict:
    config = wafernet_fast.get_config()
    config.data.label_fraction = 0.01
    config.wafernet.square = True
    config.augment.mixtures = 8000
    config.unlabeled.per_epoch = 8000
    config.unlabeled.start_epoch = 4
    config.train.epochs = 20
    config.evaluate.views = 8
    return config
