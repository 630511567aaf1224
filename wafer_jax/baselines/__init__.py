"""The 59 features and the scikit-learn models. No JAX."""
