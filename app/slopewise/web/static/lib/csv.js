/** Yields the records of CSV that the service wrote, a piece of the stream at a time. */
export async function* csvRecords(stream) {
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let [record, cell, isQuoted, last] = [[], "", false, ""];
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const records = [];
    for (const [token] of piece.value.matchAll(/[",\r\n]|[^",\r\n]+/g)) {
      if (token === '"') {
        isQuoted = !isQuoted;
        if (isQuoted && last === '"') cell += token;
      } else if (!isQuoted && (token === "," || token === "\n")) {
        record.push(cell);
        cell = "";
        if (token === "\n") records.push(record.splice(0));
      } else if (isQuoted || token !== "\r") cell += token;
      last = token;
    }
    yield records;
  }
}
