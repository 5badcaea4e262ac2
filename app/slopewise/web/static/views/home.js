import { fileForm, path, post, request } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { actionButton, actionForm, submitButton, whileBusy } from "../ui/actions.js";
import { dropZone } from "../ui/fields.js";
import { fold } from "../ui/panels.js";
import { problem } from "../ui/states.js";
import { readingFields } from "./dataset/reading.js";
import { recentLists } from "./lists.js";

const EXAMPLES = [
  { label: "House prices", name: "houses.csv", target: "price" },
  { label: "Customer churn", name: "churn.csv", target: "churned" },
];

export async function homeView({ signal }) {
  const refusal = h("div.stack.optional");
  const pitch = h(
    "div.stack",
    h("h1", "Turn a table into a model you can read"),
    h(
      "p.muted",
      "Upload a file, pick a column to predict, and watch it train. Then see what it learnt and call it from anywhere.",
    ),
  );
  const examples = h(
    "div.row",
    h("small", "Or try an example"),
    h("div.row", EXAMPLES.map(exampleButton)),
  );
  return [
    h("section.hero.columns", pitch, h("div.stack", uploader(refusal), examples)),
    refusal,
    await recentLists(signal),
  ];
}

function uploader(refusal) {
  const zone = dropZone(
    "Drop a file here, or choose one",
    "CSV, Excel, Parquet or JSON",
    (file) => {
      const onError = (error) =>
        fill(refusal, problem(error), error.status === 422 && secondTry(file));
      fill(refusal);
      whileBusy(zone, () => upload(file), onError);
    },
  );
  return zone;
}

function secondTry(file) {
  const { element, read } = readingFields({});
  const form = actionForm(() => upload(file, read()), element, submitButton("Read again"));
  return h("div.card", fold("Say how to read it", form));
}

function exampleButton({ label, name, target }) {
  return actionButton(label, async () => {
    const content = await (await request(`static/examples/${name}`)).blob();
    await upload(new File([content], name), {}, path`?target=${target}`);
  });
}

async function upload(file, options = {}, query = "") {
  const form = fileForm(file);
  form.append("options", JSON.stringify(options));
  const { id } = await post("v1/datasets", form);
  go(path`#/datasets/${id}` + query);
}
