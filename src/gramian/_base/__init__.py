"""What kernels and estimators have in common as scikit-learn objects."""
