import { get, getAll, nullIfGone, path, post } from "./api.js";
import { ago, count, listed } from "./format.js";
import { describeOptions } from "./reading.js";

const SAMPLE_ROWS = 1_000;

export const datasetAddress = ({ id }) => path`#/datasets/${id}`;

/** Null for an imported model, and once the dataset has been deleted. */
export async function trainingTable({ dataset_id }) {
  return dataset_id && get(path`v1/datasets/${dataset_id}`).catch(nullIfGone);
}

export async function sampleRows({ id }) {
  return (await get(path`v1/datasets/${id}/rows?sample=true&limit=${SAMPLE_ROWS}`)).items;
}

export const allDatasets = () => getAll("v1/datasets");

/**
 * What a dataset is called everywhere: its file, or the files that it joins, and how their reading
 * was corrected. It depends on no other dataset, so no deletion can change it.
 */
export function datasetTitle({ name, made_from, corrections }) {
  const files = made_from.map((upload) => upload.name);
  const isJoin = files.length > 1 && name === files[0];
  const named = files.length > 3 ? [files[0], `${files.length - 2} more`, files.at(-1)] : files;
  const changes = listed(describeOptions(corrections));
  return (isJoin ? named.join(" + ") : name) + (changes && ` (${changes})`);
}

export const datasetLine = (dataset) =>
  [datasetTitle(dataset), count(dataset.rows, "row"), ago(dataset.created_at)].join(" · ");

const uploadsOf = ({ id, made_from }) =>
  made_from.length ? made_from.map((each) => each.id) : [id];

/** Whether a dataset was made from every upload that another was. */
export const holdsRowsOf = (dataset, other) =>
  uploadsOf(other).every((id) => uploadsOf(dataset).includes(id));

/** Stores the rows of several datasets, in that order, as a new one. */
export const joinDatasets = (ids, force) => post("v1/datasets", { from: ids, force });
