"""Every key, with its default. Other configs start from this one and hold only their differences."""

from typing import Any

from ml_collections import ConfigDict

DEFAULTS: dict[str, Any] = {
    "name": "",  # names the run directory; the config file's own name unless set
    "model": "cnn",  # cnn, mathworks, wafernet, resnet18, baselines, or a registered network
    "task": "multiclass",  # or multilabel: a label may be several class names joined by +
    "ablation": "none",  # of the cnn: none, no_conv3 or no_dense1
    "seed": 0,  # drives initialization, order and noise, never the split
    "report": True,
    "tensorboard": False,
    "sweep": (),  # axes as --sweep takes them, such as "seed=0,1,2"
    "source_hashes": (),  # of the registered components in use; set automatically
    "data": {
        "source": "wm811k",  # wm811k, simulated, or the path of a file, directory or archive
        "include_none": False,
        "limit": 0,  # a seeded subsample, with at least 20 maps of each class; 0 takes all
        "labels": "",  # a CSV of lot, wafer and label for the maps of `source`
        "label_fraction": 1.0,  # keeps this fraction of the training and validation labels
        "simulated_per_class": 150,
        "pass_bins": "",  # these five are as the flags of `classify`
        "columns": "",
        "merge_retests": False,
        "notch": "",
        "y_axis": "",
    },
    "split": {
        "kind": "paper",  # paper, lot, official, stratified or shape
        "seed": 0,
        "test_share": 0.2,  # paper, official and folds define their own test sets
        "validation_share": 0.1,  # of the maps that are not test
        "folds": 0,  # cross-validation of a lot or stratified split
        "fold": 0,  # the fold that is the test set, counted from 0
    },
    "cnn": {"conv_widths": (16, 64, 128), "dense_widths": (512, 128)},
    "wafernet": {
        "widths": (32, 64, 128),
        "depths": (1, 2, 2),
        "square": True,
        "channels": 8,
        "decoder_width": 0,  # channels of the mask decoder, for task=multilabel; 0 gives no masks
    },
    "autoencoder": {"width": 64, "epochs": 30, "batch_size": 128, "learning_rate": 1e-3},
    "augment": {
        "method": "none",  # none, latent (the paper's), repeat, or copies (MathWorks')
        "per_class": 10_000,  # latent and repeat fill each class to this; a larger class keeps all
        "class_counts": "",  # exceptions to per_class, such as "Scratch=4000,Donut=2000"
        "per_map": 0,  # replaces per_class: this many copies of every map, so class fractions stay
        "fresh": False,  # regenerates the copies for each epoch, so that none is seen twice
        "sigma": 0.1,
        "scaled": False,  # sigma is in standard deviations of each channel of the map's latent
        "mix": 0.0,  # up to this fraction of a latent comes from another map of its class
        "warp": 0.0,  # rotates and shifts the latent's grid at random; 1 rotates by up to 45 degrees
        "sample": False,  # samples each die with the decoder's odds, within the original's outline
        "snap": False,  # rounds decoded maps to valid dies; always so unless the input is one-hot
        "transform": "none",  # at every step: none, flips, rotations, warps (polar inputs), or registered
        "simulated_per_class": 0,  # simulated wafers of many sizes, added to training
        "clean_wafers": 0,  # simulated `none` wafers of many shapes, added to training
        "healed": False,  # adds, as `none`, each Loc and Edge-Loc map with its pattern removed
        "erased": False,  # the same, but only the pattern's neighborhood is replaced, not half of the wafer
        "mixtures": 0,  # simulated wafers with up to four patterns and known masks, added to training
        "overlays": 0,  # training maps with further patterns copied or drawn on them, added to training
        "leak": False,  # copies before it splits. Only leak_study may, and its scores say so
    },
    "unlabeled": {
        "per_epoch": 0,  # unlabeled maps that each epoch trains on, labeled by the network itself
        "start_epoch": 3,  # earlier epochs repeat the labeled maps in their place
        "confident_fraction": 0.7,  # of each predicted class; the other maps are left out of that epoch
        "limit": 50_000,  # a seeded subsample of the unlabeled maps
    },
    "train": {
        "epochs": 30,
        "steps": 0,  # a budget that replaces `epochs`, so that runs on unequal data cost the same
        "precision": "auto",  # float32 or bfloat16; auto takes bfloat16 on a GPU or CPU that has it
        "deterministic": True,  # false lets a GPU use faster kernels whose results vary from run to run
        "batch_size": 128,
        "optimizer": "adam",  # adam, adamw, muon, or registered
        "schedule": "auto",  # constant, linear or cosine; auto is linear for adamw and muon, else constant
        "learning_rate": 1e-3,
        "weight_decay": 0.0,
        "loss": "cross_entropy",  # cross_entropy, weighted, focal, cost, or registered
        "class_weight_power": 0.5,  # weighted: a class's weight is its count to the minus this power
        "focal_gamma": 2.0,
        "cost_matrix": (),  # cost: a row for each true class, a column for each predicted one
        "label_smoothing": 0.0,
        "max_clean_per_shape": 0,  # trains on at most this many `none` maps of one shape; 0 takes all
        "start_from": "",  # "bundled", or a model directory; it determines the network
        "method": "network",  # trains every weight; adapter freezes start_from and fits a few on top of it
    },
    "adapter": {
        "replay_count": 800,  # simulated wafers, which keep the old classes and clean wafers as they are
        "refit": True,  # after scoring, fits the saved model to the scored maps too
    },
    "evaluate": {
        "on": "test",  # or validation, which never scores a test map
        "views": 1,  # flips and rotations averaged: 1, 2, 4 or 8
        "calibrate": False,  # fits a temperature on the validation maps
        "false_alarms": 0.0,  # the rate that the saved model's thresholds are set for; 0 sets none
        "occlusion_maps": 400,  # the report's occlusion map uses this many; 0 takes all
    },
}

# The options of users' components by their names. `register_network` and its siblings fill it.
COMPONENT_DEFAULTS: dict[str, dict[str, Any]] = {}


def get_config() -> ConfigDict:
    return ConfigDict(DEFAULTS | COMPONENT_DEFAULTS).lock()


def create_axis(config: ConfigDict, changes: list[dict[str, Any]]) -> str:
    """Return a sweep axis with a point for each set of changes to the config."""
    keys = list(dict.fromkeys(key for change in changes for key in change))
    points = ("+".join(str(change.get(key, config[key])) for key in keys) for change in changes)
    return f"{'+'.join(keys)}={','.join(points)}"
