// Moving an alias to a version, with all that there is to decide by: scores, findings and a comparison.

import { get, path, put } from "../../lib/api.js";
import { allDatasets } from "../../lib/datasets.js";
import { fill, h } from "../../lib/dom.js";
import { draftOf } from "../../lib/drafts.js";
import { labelledScore, modelTitle, modelUrl, usedInputs, versionsOf } from "../../lib/models.js";
import { datasetMenu } from "../../ui/choosers.js";
import { ask } from "../../ui/dialog.js";
import { field } from "../../ui/fields.js";
import { findings } from "../../ui/panels.js";
import { deferred, prose } from "../../ui/states.js";
import { table } from "../../ui/table.js";
import { canCompare, evaluateOn, hasAnswers, verdict } from "./comparison.js";
import { unlessLarge } from "./quality.js";

const NEWEST_TABLES_TRIED = 5;
const ABOUT_THE_ROWS = ["columns_differ", "seen_in_training"];

/** `redraw` is called once the service has been asked to move the alias, whatever it answered. */
export async function promote(listed, redraw) {
  const [model, versions] = await Promise.all([get(modelUrl(listed)), versionsOf(listed)]);
  const input = h("input", { value: "production", required: true, autocapitalize: "none" });
  // A capital letter is a slip far more often than a second alias.
  const alias = () => {
    const typed = input.value.trim();
    const known = versions.flatMap(({ aliases }) => aliases);
    const lower = typed.toLowerCase();
    return known.includes(typed)
      ? typed
      : (known.find((each) => each.toLowerCase() === lower) ?? lower);
  };
  const holder = () => versions.find(({ aliases }) => aliases.includes(alias()));
  const [effect, grounds, reason] = [h("span"), h("div.stack"), h("input")];
  let shownFor = null;
  input.oninput = () => {
    const now = holder();
    const before = now ? `go to version ${now.version} now, and ` : "";
    const move =
      now?.id === model.id
        ? `already go to version ${model.version}`
        : `${before}will reach version ${model.version} at once`;
    fill(effect, `Calls to ${model.name}@${alias()} ${move}.`);
    if (now !== shownFor) fill(grounds, evidence(model, (shownFor = now)));
  };
  input.oninput();
  const body = [
    field("Alias", input, effect),
    grounds,
    field("Reason", reason, "Optional. It is kept in the alias's history."),
  ];
  if (
    !(await ask({ title: `Promote ${modelTitle(model)}`, action: "Promote", body, isWide: true }))
  )
    return;
  const move = {
    version: model.version,
    from_version: holder()?.version ?? 0,
    reason: reason.value.trim() || null,
  };
  await moveAlias(path`v1/aliases/${model.name}/${alias()}`, move).finally(redraw);
}

async function moveAlias(url, move) {
  try {
    await put(url, move);
  } catch (error) {
    if (error.code !== "incompatible_model") throw error;
    const body = h("p.notice.bad", prose(error.message));
    const question = {
      title: "This would break its callers",
      action: "Promote anyway",
      danger: true,
      body,
    };
    if (await ask(question)) await put(url, { ...move, force: true });
  }
}

function evidence(model, holder) {
  const rival = holder?.id === model.id ? undefined : holder;
  const columns = [
    { title: "Version", cell: modelTitle },
    rival &&
      rival.target !== model.target && {
        title: "Predicts",
        cell: ({ target }) => target ?? "Clusters",
      },
    {
      title: "Its own score",
      cell: (each) => labelledScore({ metrics: each.metrics, task: each.task }),
    },
  ];
  return [
    table(columns, [model, rival].filter(Boolean)),
    findings(model.findings) ||
      h("small", `Training found nothing to report about version ${model.version}.`),
    rival && canCompare(model, rival) && deferred(() => comparison(model, rival)),
  ];
}

async function comparison(model, rival) {
  const datasets = await allDatasets();
  const menu = datasetMenu(datasets, await likeliestTable(model, rival, datasets), "Choose…");
  const slot = h("div");
  const load = async () => {
    const dataset = await get(path`v1/datasets/${menu.read()}`);
    return unlessLarge(dataset, async () => {
      const result = await evaluateOn(model, dataset, { against: rival.id });
      if (!result.comparison) return h("p.muted", `This table has no values of ${model.target}.`);
      const warnings = result.findings.filter(({ code }) => ABOUT_THE_ROWS.includes(code));
      return h("div.stack.tight", findings(warnings), verdict(model, rival, result.comparison));
    });
  };
  const none =
    "They have not been compared on the same rows. Choose a table that neither was trained on.";
  const show = () => fill(slot, menu.read() ? deferred(load) : h("p.muted", none));
  menu.input.onchange = show;
  return [field("Compare them on", menu.input, null, menu.element), show()];
}

/** The table last evaluated under this name, or else the newest that could judge both versions. */
async function likeliestTable(model, rival, datasets) {
  const unused = datasets.filter(({ id }) => id !== model.dataset_id && id !== rival.dataset_id);
  const last = draftOf(`evaluate ${model.name}`).get("dataset");
  const tried = [
    ...unused.filter(({ id }) => id === last),
    ...unused.slice(0, NEWEST_TABLES_TRIED),
  ];
  for (const { id } of tried) {
    const dataset = await get(path`v1/datasets/${id}`);
    const has = (input) =>
      dataset.columns.some(({ name, type }) => name === input.name && type === input.type);
    if (hasAnswers(model, dataset) && usedInputs(model).every(has)) return id;
  }
  return null;
}
