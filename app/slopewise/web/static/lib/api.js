// The public API. Paths are relative to the page, so it also works behind a path prefix.

import { adoptKey, askForKey, isLesserKey, mayPredict, mayWrite, storedKey } from "./key.js";

export class ApiError extends Error {
  constructor({ code, detail, status }) {
    super(detail);
    Object.assign(this, { code, status });
  }
}

/** A template tag that percent-encodes its values: path`v1/models/${name}`. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export const get = (url, options) => request(url, options).then((response) => response.json());
export const post = (url, body) => get(url, { method: "POST", body });
export const put = (url, body) => get(url, { method: "PUT", body });
export const remove = (url) => request(url, { method: "DELETE" });

/** Every item of a list, page after page. */
export async function getAll(url, query = {}) {
  const page = await get(`${url}?${new URLSearchParams({ ...query, limit: 1000 })}`);
  if (!page.next_cursor) return page.items;
  return [...page.items, ...(await getAll(url, { ...query, cursor: page.next_cursor }))];
}

/** For `.catch`: something that has been deleted is null, and any other failure stands. */
export function nullIfGone(error) {
  if (error.status === 404) return null;
  throw error;
}

export function fileForm(file, fields = {}) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, JSON.stringify(value));
  form.append("file", file);
  return form;
}

/** Saves a response as a file. A plain link could not carry the key. */
export const download = async (url, filename) => save(await (await request(url)).blob(), filename);

export function save(blob, filename) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  URL.revokeObjectURL(href);
}

/**
 * Yields server-sent events as they arrive, in lists of `{event, data}`.
 * EventSource could not carry the key.
 */
export async function* events(url, signal) {
  const response = await request(url, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const messages = (unfinished + chunk.value).split("\n\n");
    unfinished = messages.pop();
    yield messages.flatMap((message) => {
      const [event, data] = [/^event: (.*)/m, /^data: ([^\n]*)/m].map(
        (field) => field.exec(message)?.[1],
      );
      return data ? { event, data: JSON.parse(data) } : [];
    });
  }
}

export async function request(url, options = {}) {
  const isAllowed = /\/predict(\?|$)/.test(url) ? mayPredict : mayWrite;
  if (options.method && !isAllowed()) throw readOnly();
  const key = storedKey();
  const response = await send(url, options, key);
  if (response.ok) return response;
  const { status } = response;
  const problem = await response.json().catch(() => ({}));
  if (options.method && isLesserKey(problem)) {
    await adoptKey(key);
    throw readOnly();
  }
  const needsKey = status === 401 || isLesserKey(problem);
  if (needsKey && (key !== storedKey() || (await askForKey()))) return request(url, options);
  throw new ApiError({ detail: `The service answered with status ${status}.`, ...problem, status });
}

const readOnly = () =>
  new ApiError({
    code: "read_only_key",
    status: 403,
    detail: "This needs a key that may do more than read.",
  });

async function send(url, { body, headers, ...options }, key) {
  const isJson = body?.constructor === Object;
  try {
    return await (options.onProgress ? fetchWithProgress : fetch)(url, {
      ...options,
      body: isJson ? JSON.stringify(body) : body,
      headers: {
        ...headers,
        ...(isJson && { "Content-Type": "application/json" }),
        ...(key && { Authorization: `Bearer ${key}` }),
      },
    });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    const detail = "The service cannot be reached. Check that `slopewise serve` is running.";
    throw new ApiError({ code: "unreachable", detail });
  }
}

// fetch cannot say how much of a body it has sent.
function fetchWithProgress(url, { method, body, headers, signal, onProgress }) {
  return new Promise((resolve, reject) => {
    const xhr = Object.assign(new XMLHttpRequest(), {
      responseType: "blob",
      onload: () => resolve(new Response(xhr.response, { status: xhr.status })),
      onerror: () => reject(new TypeError("The request failed.")),
      onabort: () => reject(signal.reason),
    });
    xhr.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    xhr.open(method, url);
    for (const [name, value] of Object.entries(headers)) xhr.setRequestHeader(name, value);
    signal.addEventListener("abort", () => xhr.abort());
    xhr.send(body);
  });
}
