import { storedKey } from "./key.js";

/** The shell command that posts `body`. It names the key's variable, never the key. */
export function curlCommand(url, body) {
  return [
    `curl ${quoted(new URL(url, document.baseURI).href)}`,
    storedKey() && '-H "Authorization: Bearer $SLOPEWISE_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(body, null, 2))}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}

/** The commands that post a job. With a `reading`, they first make the dataset that it trains on. */
export function trainingCommands(spec, reading) {
  if (!reading) return curlCommand("v1/jobs", spec);
  const job = curlCommand("v1/jobs", { ...spec, dataset_id: "" });
  return [
    `dataset=$(${curlCommand("v1/datasets", reading)} | grep -o 'ds_[0-9a-f]*' | head -n 1)`,
    job.replace('"dataset_id": ""', () => `"dataset_id": "'"$dataset"'"`),
  ].join("\n");
}

// A POSIX shell expands nothing between single quotes, so only the quote itself needs care.
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
