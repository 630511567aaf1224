"""What the order of splitting is worth: each source's copies made after the split, and before it.

python main.py --config=configs/leak_study.py

No other config may copy before it splits. Every score from that order is leaked, and says so.
"""

from ml_collections import ConfigDict

from wafer_jax.configs import base, cnn_aug, mathworks


def get_config() -> ConfigDict:
    config, example = cnn_aug.get_config(), mathworks.get_config()
    config.name = "leak_study"
    config.train.steps = 1250  # The paper's 30 epochs are 18,750.
    keys = [
        *("data.include_none", "split.kind", "split.test_share", "split.validation_share"),
        *("augment.method", "augment.transform", "train.weight_decay"),
    ]
    changes = {key: example[key] for key in ["model", *keys]}
    config.sweep = (base.create_axis(config, [{}, changes]), "augment.leak=false,true", "seed=0,1,2,3,4")
    return config
