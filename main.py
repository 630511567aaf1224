"""The `wafer-jax` command, run from a checkout."""

import sys

import configs
from wafer_jax.cli import run_program

# Installed, configs/ is wafer_jax.configs. Here it must be this checkout's, whatever is installed.
sys.modules["wafer_jax.configs"] = configs

if __name__ == "__main__":
    sys.exit(run_program())
