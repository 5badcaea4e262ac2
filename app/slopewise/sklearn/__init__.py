"""Estimators for scikit-learn. They run the service's reader and engine in the caller's process."""

from importlib.util import find_spec

if find_spec("sklearn") is None or find_spec("pyarrow") is None:
    raise ModuleNotFoundError(
        "The estimators need the 'sklearn' extra. In Slopewise's folder, run "
        "pip install '.[sklearn]'."
    )

from slopewise.sklearn.estimators import SlopewiseClassifier, SlopewiseRegressor, load

__all__ = ["SlopewiseClassifier", "SlopewiseRegressor", "load"]
