"""The whole job, through the package that openapi-python-client makes. Takes a URL and a key."""

import json
import sys
from io import BytesIO

from generated import AuthenticatedClient, models
from generated.api.datasets import create_dataset, delete_dataset, list_datasets
from generated.api.jobs import create_job, get_history, get_job
from generated.api.models import (
    evaluate_model,
    export_model,
    get_effects,
    get_model,
    import_model,
    list_models,
    predict,
    put_alias,
)
from generated.types import File

client = AuthenticatedClient(*sys.argv[1:2], token=sys.argv[2], httpx_args={"trust_env": False})

table = File(BytesIO(b"x,y\n" + b"".join(b"%d,%d\n" % (x, 2 * x + 1) for x in range(40))), "t.csv")
dataset = create_dataset.sync(client=client, body=models.CreateDatasetFilesBody(file=table))
spec = {"dataset_id": dataset.id, "target": "y", "name": "made", "penalty": {"strength": 1e-9}}
job = create_job.sync(client=client, body=models.JobRequest.from_dict(spec))
while job.status in ("queued", "running"):
    job = get_job.sync(job.id, client=client, wait=60)
assert job.spec.penalty.strength == 1e-9
assert get_history.sync(job.id, client=client).items
assert get_model.sync(job.model_id, client=client).weights[0].term == "x"
assert get_effects.sync("made", client=client).items
assert (
    put_alias.sync("made", "live", client=client, body=models.AliasTarget(version=1)).version == 1
)

rows = models.PredictRequest.from_dict({"rows": [{"x": 10}], "explain": True})
assert round(predict.sync("made@live", client=client, body=rows).predictions[0].value) == 21
request = models.EvaluateRequest(dataset_id=dataset.id)
assert evaluate_model.sync("made", client=client, body=request).metrics.r2 > 0.99

formats = models.ExportModelFormat
exported = models.ExportedModel.from_dict(json.loads(export_model.sync("made", client=client)))
assert import_model.sync(client=client, body=exported).version == 2
assert "SELECT" in export_model.sync("made", client=client, format_=formats.SQL)
assert "def predict" in export_model.sync("made", client=client, format_=formats.PYTHON)

assert list_models.sync(client=client).items[0].name == "made"
assert list_datasets.sync(client=client).items[0].column_count == 2
assert delete_dataset.sync_detailed(dataset.id, client=client).status_code == 204
