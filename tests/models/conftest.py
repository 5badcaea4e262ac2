"""Models that the tests share. Each is trained once, on made-up rows."""

from uuid import uuid4

import pytest

from tests.models.customers import customers


@pytest.fixture(scope="session")
def dataset(service):
    return service.upload(customers(300))


@pytest.fixture(scope="session")
def train(service, dataset):
    def train(target, **spec):
        features = {"exclude": ["spend", "churn", "tier"]} | spec.pop("features", {})
        features["exclude"] = [name for name in features["exclude"] if name != target]
        return service.train(dataset, target, name=uuid4().hex, features=features, **spec)

    return train


@pytest.fixture(scope="session")
def regression(train):
    return train("spend", penalty={"strength": 0})


@pytest.fixture(scope="session")
def classifier(train):
    steps = [
        {"op": "bin", "column": "tenure", "edges": [12, 36], "keep": True},
        {"op": "log1p", "column": "fee", "as": "log_fee"},
        {"op": "cross", "columns": ["tenure", "contract"]},
        {"op": "cross", "columns": ["paperless", "fee"]},
    ]
    return train("churn", features={"steps": steps})


@pytest.fixture(scope="session")
def multiclass(train):
    return train("tier")


@pytest.fixture(scope="session")
def clustering(train):
    return train(None, task="clustering", clusters={"k": 3})


@pytest.fixture(params=["regression", "classifier", "multiclass", "clustering"])
def any_model(request):
    return request.getfixturevalue(request.param)
