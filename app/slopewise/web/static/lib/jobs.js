// Following jobs as they run.

import { events, get, path, post } from "./api.js";
import { isAliased } from "./models.js";
import { onward } from "./router.js";

const HISTORY_PAGE = 100_000;
const PAUSE_MS = 1_000;

export const isActive = ({ status }) => status === "queued" || status === "running";

/** Trains a model's next version on its own table. The job's page leads on to that version's `tab`. */
export async function trainNextVersion(model, request, tab) {
  const arrive = onward();
  const candidate = await isAliased(model);
  const job = await post("v1/jobs", { dataset_id: model.dataset_id, ...request, candidate });
  arrive(path`#/jobs/${job.id}?then=${tab}`, `${job.name} is training.`);
}

export async function historyOf(id, after = -1) {
  const { items } = await get(path`v1/jobs/${id}/history?after=${after}&limit=${HISTORY_PAGE}`);
  if (items.length < HISTORY_PAGE) return items;
  return items.concat(await historyOf(id, items.at(-1).iteration));
}

/**
 * Keeps `run.job` and `run.history` up to date until the job ends or `signal` fires, reconnecting
 * when the stream breaks. `onChange` is told whether the service can be reached.
 */
export async function follow(run, signal, onChange) {
  while (isActive(run.job) && !signal.aborted) {
    try {
      // Each connection starts from the top, in case the job was restarted in between.
      for await (const batch of events(path`v1/jobs/${run.job.id}/events`, signal)) {
        for (const event of batch) apply(run, event);
        onChange(true);
      }
    } catch (error) {
      if (error.status < 500) throw error;
      onChange(false);
    }
    if (isActive(run.job)) await pause();
  }
}

function apply(run, { event, data }) {
  if (event === "restart" || data.iteration === 0) run.history = [];
  if (event === "iteration") run.history.push(data);
  if (event === "progress" && isActive(data)) Object.assign(run.job, data);
  if (event === "end") run.job = data;
}

/** Calls `update` every second while `isDue()`. A call that fails is simply made again. */
export async function poll(isDue, update, signal) {
  while (isDue()) {
    await pause();
    if (signal.aborted) return;
    await update().catch(() => {});
  }
}

const pause = () => new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
