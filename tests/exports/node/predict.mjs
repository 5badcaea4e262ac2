// Runs ONNX files on rows. Reads [{file, columns: {name: {type, cells}}}] from stdin, with null
// for a missing number, and prints the outputs of each as flat lists.
import { readFileSync } from "node:fs";
import { InferenceSession, Tensor, env } from "onnxruntime-web";

env.wasm.numThreads = 1;

const results = [];
for (const { file, columns } of JSON.parse(readFileSync(0, "utf8"))) {
  const session = await InferenceSession.create(readFileSync(file));
  const feeds = {};
  for (const [name, { type, cells }] of Object.entries(columns)) {
    const data = type === "string" ? cells : Float64Array.from(cells, (cell) => cell ?? NaN);
    feeds[name] = new Tensor(type, data, [cells.length, 1]);
  }
  const outputs = Object.entries(await session.run(feeds));
  results.push(Object.fromEntries(outputs.map(([name, tensor]) => [name, [...tensor.data]])));
}
console.log(JSON.stringify(results, (_, x) => (typeof x === "bigint" ? Number(x) : x)));
