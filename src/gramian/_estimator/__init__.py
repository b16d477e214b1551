"""What the estimators share: their kernel, their inputs, and how a fit is run."""
