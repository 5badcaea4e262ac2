from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from fastapi import Body, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from slopewise.api.bodies import JSON
from slopewise.api.context import ContextDep
from slopewise.api.idempotency import IdempotencyKey
from slopewise.api.paging import Page, PagingDep
from slopewise.api.routing import api_router
from slopewise.errors import NotFoundError
from slopewise.jobs import events, service
from slopewise.jobs.examples import EXAMPLES
from slopewise.jobs.schemas import History, Job, JobRequest
from slopewise.jobs.watcher import JobWatcher
from slopewise.store import jobs
from slopewise.store.handle import Store

router = api_router("Jobs")

LONGEST_WAIT_SECONDS = 60
_HISTORY_BATCH = 2_000


async def _watcher(request: Request) -> JobWatcher:
    watcher: JobWatcher = request.app.state.watcher
    return watcher


WatcherDep = Annotated[JobWatcher, Depends(_watcher)]
After = Annotated[int, Query(description="Leave out the iterations up to this one.")]


@router.post("/jobs", status_code=202, summary="Start training")
def create_job(
    request: Annotated[JobRequest, Body(openapi_examples=EXAMPLES)],
    response: Response,
    context: ContextDep,
    key: IdempotencyKey = None,
) -> Job:
    """Checks the spec against the dataset, and queues the job.

    In the examples, put your dataset's `id` in place of `ds_…`. Then read the job to get its model.
    """
    job = service.submit(context, request, key)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return Job.of(job)


@router.get("/jobs", summary="List jobs")
def list_jobs(
    context: ContextDep,
    paging: PagingDep,
    status: Annotated[jobs.Status | None, Query(description="Only those in this state.")] = None,
    dataset_id: Annotated[str | None, Query(description="Only those on this dataset.")] = None,
) -> Page[Job]:
    """Newest first."""
    page = jobs.page(
        context.store, paging.limit, paging.cursor, status=status, dataset_id=dataset_id
    )
    return Page(items=[Job.of(job) for job in page.items], next_cursor=page.next_cursor)


@router.get("/jobs/{job_id}", summary="Read a job, or wait for it")
async def get_job(
    job_id: str,
    context: ContextDep,
    watcher: WatcherDep,
    wait: Annotated[
        float,
        Query(ge=0, description="Answer when the job ends, or after these seconds (60 at most)."),
    ] = 0,
) -> Job:
    """Once `status` is `succeeded`, `model_id` names the model."""
    if wait:
        await watcher.wait(job_id, min(wait, LONGEST_WAIT_SECONDS))
    return Job.of(await run_in_threadpool(jobs.get, context.store, job_id))


@router.get(
    "/jobs/{job_id}/history", summary="Read the cost at each iteration", response_model=History
)
def get_history(
    job_id: str,
    context: ContextDep,
    after: After = -1,
    limit: Annotated[
        int, Query(ge=1, le=1_000_000, description="The most iterations to return.")
    ] = 10_000,
) -> Response:
    """The fit that produces the model, readable while it runs. Iteration 0 is at zero weights."""
    first = jobs.iterations(context.store, job_id, after, min(limit, _HISTORY_BATCH))
    if len(first) < _HISTORY_BATCH:
        return Response(to_json({"items": first}), media_type=JSON)
    return StreamingResponse(_long_history(context.store, job_id, after, limit), media_type=JSON)


def _long_history(store: Store, job_id: str, after: int, limit: int) -> Iterator[bytes]:
    """A batch at a time. It stops early if the job is deleted, or starts its history afresh."""
    yield b'{"items":['
    separator = b""
    with suppress(NotFoundError):
        attempt = jobs.get(store, job_id).attempt
        while items := jobs.iterations(store, job_id, after, min(limit, _HISTORY_BATCH)):
            if jobs.get(store, job_id).attempt != attempt:
                break
            yield separator + to_json(items)[1:-1]
            after, limit, separator = items[-1]["iteration"], limit - len(items), b","
    yield b"]}"


@router.get(
    "/jobs/{job_id}/events",
    summary="Follow a job as server-sent events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}, 204: {"description": "Already ended."}},
)
def follow_job(
    job_id: str,
    context: ContextDep,
    watcher: WatcherDep,
    after: After = -1,
    last_event_id: Annotated[
        int | None, Header(alias="Last-Event-ID", description="In place of `after`, to resume.")
    ] = None,
) -> Response:
    """Each event's data is JSON.

    - `iteration`: an entry of the history.
    - `progress`: `status`, `stage` and `progress`, when they change.
    - `restart`: another worker has taken the job over, and the history starts again.
    - `end`: the finished job. The stream then closes, and resuming after it is a 204.
    """
    job = jobs.get(context.store, job_id)
    if last_event_id == events.END_ID:
        return Response(status_code=204)  # The only answer that stops an EventSource.
    feed = events.Feed(context.store, job, after if last_event_id is None else last_event_id)
    return StreamingResponse(
        events.stream(feed, watcher),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"},
    )


@router.post("/jobs/{job_id}/cancel", summary="Cancel a job")
def cancel_job(job_id: str, context: ContextDep) -> Job:
    """It makes no model, and keeps its history. A job that has succeeded or failed is a 409."""
    return Job.of(jobs.cancel(context.store, job_id))


@router.delete("/jobs/{job_id}", status_code=204, summary="Delete a job")
def delete_job(job_id: str, context: ContextDep) -> None:
    """Stops it if it is running, and deletes its history. Its model stays."""
    jobs.delete(context.store, job_id)
