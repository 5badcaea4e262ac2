// The rows that a model has been asked to score, and whether they are still like its training rows.

import { chart } from "../../charts/chart.js";
import { trafficFigure } from "../../charts/traffic.js";
import { get, path } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { tally, words } from "../../lib/format.js";
import { modelUrl } from "../../lib/models.js";
import { remember } from "../../lib/router.js";
import { menu } from "../../ui/choosers.js";
import { driftCard } from "../../ui/drift.js";
import { card, figures, findings } from "../../ui/panels.js";
import { deferred, empty } from "../../ui/states.js";

const DAY_MS = 86_400_000;
const SPANS = [
  ["The last day", 1],
  ["The last week", 7],
  ["The last 30 days", 30],
  ["All that is kept", 0],
];

export function traffic(model, { query }) {
  const [counts, drift] = [h("div"), h("div.stack")];
  let latest;
  const show = (index) => {
    const days = (latest = SPANS[index][1]);
    const since = days ? path`?since=${new Date(Date.now() - days * DAY_MS).toISOString()}` : "";
    const load = async () => {
      const seen = await get(modelUrl(model, `traffic${since}`));
      if (days === latest) fill(drift, findings(seen.findings), driftCard(seen));
      if (seen.rows > 0) return volume(seen, days);
      return empty("This version has scored no rows in that time.");
    };
    fill(drift);
    return fill(counts, deferred(load));
  };
  const asked = SPANS.findIndex(([, days]) => String(days) === query.get("days"));
  const first = asked < 0 ? 1 : asked;
  const actions = menu(
    "Over",
    SPANS.map(([label]) => label),
    first,
    (index) => {
      remember({ days: SPANS[index][1] });
      show(index);
    },
  );
  const note = "Only counts are kept. A file scored on Predict is counted, but a row tried in its form is not.";
  return [card({ title: "Rows scored", note, actions }, show(first)), drift];
}

function volume({ rows, warnings, hours }, days) {
  const kinds = Object.entries(warnings).map(([code, times]) => [
    words(code),
    tally(times),
    times === 1 ? "warning" : "warnings",
  ]);
  return [
    figures([["Rows", tally(rows)], ...kinds]),
    chart("Rows over time", trafficFigure(hours, days)),
  ];
}
