"""The Python client. It speaks HTTP only, and loads none of the service."""

from slopewise.client.api import Client, JobFailedError
from slopewise.client.inputs import Data
from slopewise.client.results import Alias, Dataset, Evaluation, Job, Model, Prediction, Traffic

__all__ = [
    "Alias",
    "Client",
    "Data",
    "Dataset",
    "Evaluation",
    "Job",
    "JobFailedError",
    "Model",
    "Prediction",
    "Traffic",
]
