import { get, nullIfGone, path } from "./api.js";

const SAMPLE = { pages: 10, rows: 100 };

/** Null for an imported model, and once the dataset has been deleted. */
export async function trainingTable({ dataset_id }) {
  return dataset_id && get(path`v1/datasets/${dataset_id}`).catch(nullIfGone);
}

/** Pages from all through the table, because many files are sorted. */
export async function sampleRows({ id, rows }) {
  const stride = Math.max(SAMPLE.rows, Math.ceil(rows / SAMPLE.pages));
  const page = (_, index) =>
    get(path`v1/datasets/${id}/rows?limit=${SAMPLE.rows}&offset=${index * stride}`);
  const pages = await Promise.all(Array.from({ length: Math.ceil(rows / stride) }, page));
  return pages.flatMap(({ items }) => items);
}
