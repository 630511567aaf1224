import jax
import jax.numpy as jnp
import numpy as np

from tests.helpers import sample_normal
from wafer_jax.runtime.runtime import create_runtime

TOLERANCES = {"float32": 2e-4, "bfloat16": 1e-2}  # of the largest value


def assert_same_with_gradients(actual_function, expected_function, *arguments, precision="float32"):
    """Run the first function under the runtime, which may substitute layers, and the second in plain JAX.

    Both get arguments that are rounded to `precision`, and the second computes in float32.
    """
    rounded = jax.tree.map(lambda leaf: jnp.asarray(leaf, precision), arguments)

    def add_gradients(function):
        def compute_both(*arguments):
            y, pull_back = jax.vjp(function, *arguments)
            return jax.tree.leaves((y, pull_back(jnp.asarray(sample_normal(*y.shape, seed=1), y.dtype))))

        return compute_both

    with jax.default_matmul_precision("highest"):
        expected_leaves = jax.jit(add_gradients(expected_function))(*jax.tree.map(np.float32, rounded))
    for actual, expected in zip(
        create_runtime(precision).jit(add_gradients(actual_function))(*rounded), expected_leaves, strict=True
    ):
        np.testing.assert_allclose(
            np.float32(actual), expected, atol=TOLERANCES[precision] * max(np.abs(expected).max(), 1)
        )


def sample_variables(module, x):
    return jax.tree.map(
        lambda leaf: sample_normal(*leaf.shape, seed=2), jax.eval_shape(module.init, jax.random.key(0), x)
    )
