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

// A POSIX shell expands nothing between single quotes, so only the quote itself needs care.
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
