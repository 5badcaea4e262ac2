// What a searched model would lose or gain at each other size, and one press to have that size.

import { chart } from "../../charts/chart.js";
import { sizesFigure } from "../../charts/quality.js";
import { h } from "../../lib/dom.js";
import { count, signedPercent, tally } from "../../lib/format.js";
import { trainNextVersion } from "../../lib/jobs.js";
import { addsTimes } from "../../lib/models.js";
import { actionButton } from "../../ui/actions.js";
import { badge, card } from "../../ui/panels.js";
import { table } from "../../ui/table.js";

// The service takes no larger limit.
const MOST_EFFECTS = 100;

export function sizesCard(model, dataset) {
  const { sizes } = model;
  if (sizes.length < 2) return null;
  const own = sizes.find(({ chosen }) => chosen) ?? sizes.at(-1);
  const mayRetrain = dataset && model.spec;
  const action = (size) => {
    if (size === own) return badge("This model", "alias");
    // Asked for a size, the search returns the best that it allows, which may be another one.
    if (sizes.some(({ effects, loss }) => effects <= size.effects && loss < size.loss))
      return h("small", "Outscored");
    if (!mayRetrain) return null;
    const button = actionButton("Retrain", () =>
      trainNextVersion(model, requestFor(model, size), "overview"),
    );
    return Object.assign(button, {
      ariaLabel: `Retrain with ${count(size.effects, "effect")} in ${count(size.lines, "line")}`,
    });
  };
  const columns = [
    { title: "Effects", numeric: true, cell: ({ effects }) => tally(effects) },
    { title: "Lines", numeric: true, cell: ({ lines }) => tally(lines) },
    {
      title: "Loss",
      numeric: true,
      cell: (size) => size !== own && own.loss > 0 && signedPercent(size.loss / own.loss - 1),
    },
    { title: "", numeric: true, cell: action },
  ];
  const note = [
    "A shorter model is easier to read and to sign. Each loss is measured on rows that the search did not learn from, and given against this model's.",
    !dataset && "Its table is not here, so it cannot be retrained from this page.",
  ];
  return card(
    { title: "Size", note },
    h(
      "div.columns",
      chart("Loss by number of effects", sizesFigure(sizes, { duration: addsTimes(model) })),
      table(columns, sizes, Math.max(8, sizes.indexOf(own) + 2)),
    ),
  );
}

function requestFor({ id, spec, sizes }, size) {
  const isLimited = size !== sizes.at(-1) && size.effects <= MOST_EFFECTS;
  const features = {
    search: true,
    search_tolerance: 0,
    search_effects: isLimited ? size.effects : null,
  };
  // `like` keeps the record of edits, but it cannot lift a limit that the model had.
  return isLimited || spec.features.search_effects === null
    ? { like: id, features }
    : { ...spec, features: { ...spec.features, ...features } };
}
