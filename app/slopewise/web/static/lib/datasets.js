import { get, getAll, nullIfGone, path, post } from "./api.js";
import { ago, count } from "./format.js";
import { describeOptions } from "./reading.js";
import { isEqual } from "./spec.js";

const SAMPLE_ROWS = 1_000;

export const datasetAddress = ({ id }) => path`#/datasets/${id}`;

/** Null for an imported model, and once the dataset has been deleted. */
export async function trainingTable({ dataset_id }) {
  return dataset_id && get(path`v1/datasets/${dataset_id}`).catch(nullIfGone);
}

export async function sampleRows({ id }) {
  return (await get(path`v1/datasets/${id}/rows?sample=true&limit=${SAMPLE_ROWS}`)).items;
}

/**
 * Every dataset, newest first. Namesakes are told apart: each later one has a number in its `title`,
 * and `changes` says how it was read otherwise than the first.
 */
export async function allDatasets() {
  const datasets = await getAll("v1/datasets");
  const namesakes = Map.groupBy(datasets.toReversed(), ({ name }) => name);
  return datasets.map((dataset) => {
    const alike = namesakes.get(dataset.name);
    const place = alike.indexOf(dataset) + 1;
    const title = place > 1 ? `${dataset.name} (${place})` : dataset.name;
    const isChanged = ([key, value]) => !isEqual(value, alike[0].read_as[key]);
    const changes = describeOptions(
      Object.fromEntries(Object.entries(dataset.read_as).filter(isChanged)),
    );
    return { ...dataset, title, changes };
  });
}

export const datasetLine = ({ title, changes, rows, created_at }) =>
  [title, ...changes, count(rows, "row"), ago(created_at)].join(" · ");

/** Stores the rows of several datasets, in that order, as a new one. */
export const joinDatasets = (ids) => post("v1/datasets", { from: ids });
