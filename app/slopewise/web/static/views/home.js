import { path, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { actionButton } from "../ui/actions.js";
import { upload, uploader } from "../ui/upload.js";
import { recentLists } from "./lists.js";

const EXAMPLES = [
  { label: "House prices", name: "houses.csv", target: "price" },
  { label: "Customer churn", name: "churn.csv", target: "churned" },
  { label: "Spam", name: "messages.csv", target: "label" },
];

export async function homeView({ signal }) {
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
    h("section.hero.columns", pitch, h("div.stack", uploader(), examples)),
    await recentLists(signal),
  ];
}

function exampleButton({ label, name, target }) {
  return actionButton(label, async () => {
    const content = await (await request(`static/examples/${name}`)).blob();
    await upload(new File([content], name), {
      address: ({ id }) => path`#/datasets/${id}?target=${target}`,
    });
  });
}
