// The whole model, one effect at a time. The service draws each, exactly as it does in the report.

import { get } from "../../lib/api.js";
import { fill, focusNear, fromService, h } from "../../lib/dom.js";
import { aligned, changeWriterOf, percent } from "../../lib/format.js";
import { mayWrite } from "../../lib/key.js";
import {
  addsTimes,
  byImportance,
  fileStem,
  hasWords,
  modelUrl,
  scoreName,
  targetOf,
  usedInputs,
} from "../../lib/models.js";
import { actionButton, downloadButton } from "../../ui/actions.js";
import { card } from "../../ui/panels.js";
import { deferred, empty } from "../../ui/states.js";
import { bar, breakable, table } from "../../ui/table.js";
import { dropButton, editsCard, withEditButtons } from "./edits.js";
import { canHavePoints, exportUrl, pointsFields, pointsOptions } from "./points.js";

const PAGE = 20;

export async function effects(model, { dataset }) {
  const isEditable = model.task !== "clustering" && model.spec && mayWrite();
  const isOnlyText = usedInputs(model).every(({ text }) => text);
  const [reading, ranks, list] = [h("p"), h("div.stack"), h("div")];
  const load = (offset) => {
    const query = { html: true, limit: PAGE, offset, ...pointsOptions(model) };
    return get(modelUrl(model, `effects?${new URLSearchParams(query)}`));
  };
  let latest;
  const draw = async () => {
    const turn = (latest = {});
    const first = await load(0);
    if (turn !== latest) return null;
    fill(reading, first.how_to_read);
    fill(ranks, first.total > 1 && ranking(model, first.first_ten_share));
    const cardOf = (effect) => effectCard(model, effect, isEditable && dataset);
    return [h("style", first.css), effectCards(first, load, cardOf)];
  };
  const show = () => fill(list, deferred(draw));

  const title = canHavePoints(model)
    ? "Scorecard"
    : model.link === "log"
      ? "Rating table"
      : "How to read it";
  const hasTable = model.task !== "clustering" && !hasWords(model);
  const actions =
    hasTable &&
    downloadButton("Download CSV", () => exportUrl(model, "table"), `${fileStem(model)}.csv`);
  const editing = dataset
    ? "To overrule the data, drop an effect, or edit a line that offers it. The rest is fitted again around that, as a new version."
    : "Edits are fitted on the training table, which is not here. Retrain on another one to make any.";
  const guide = card(
    { title, actions },
    reading,
    canHavePoints(model) && pointsFields(model, show),
    isEditable && !isOnlyText && h("small", editing),
  );
  return [editsCard(model), h("div.columns", guide, ranks), show()];
}

function effectCards({ items, total }, load, cardOf) {
  if (total === 0) return empty("No column changes this model's answer.");
  const cards = h("div.stack", items.map(cardOf));
  const more = actionButton("Show more effects", async () => {
    const added = (await load(cards.children.length)).items.map(cardOf);
    cards.append(...added);
    focusNear(added[0]);
    more.hidden = cards.children.length >= total;
  });
  return [cards, total > PAGE && more];
}

function effectCard(model, effect, mayEdit) {
  const view = fromService(effect.html);
  // A long table scrolls, and the keyboard must be able to reach it.
  view.querySelector(".sw-lines").tabIndex = 0;
  return card(
    {
      title: effect.name,
      actions: mayEdit && model.importance.length > 1 && dropButton(model, effect),
    },
    mayEdit ? withEditButtons(view, model, effect) : view,
  );
}

function ranking(model, firstTen) {
  const { pdo } = pointsOptions(model);
  const unit = pdo ? pdo / Math.LN2 : 1;
  const ranked = byImportance(model).map((effect) => ({ ...effect, value: effect.value * unit }));
  const columns = [
    { title: "Effect", cell: ({ name }) => h("span.name", breakable(name)) },
    {
      title: "Importance",
      numeric: true,
      cell: ({ value }) =>
        addsTimes(model) ? changeWriterOf(targetOf(model))(value) : aligned(value, ranked[0].value),
    },
    { title: "", cell: (effect) => bar(effect.value / (ranked[0].value || 1)) },
  ];
  const note = [
    `How far each moves ${pdo ? "the points" : scoreName(model)}, on average.`,
    ranked.length > 10 &&
      typeof firstTen === "number" &&
      `The first ten carry ${percent(firstTen)} of the model's variation.`,
  ];
  return card({ title: "What matters most", note }, table(columns, ranked, 5));
}
