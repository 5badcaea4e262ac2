// A name's versions and their aliases. No action goes ahead on a picture that has gone stale.

import { get, path, remove } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { listed } from "../../lib/format.js";
import { labelledScore, modelTitle, modelUrl, versionsOf } from "../../lib/models.js";
import { go } from "../../lib/router.js";
import { actionButton, deleteButton } from "../../ui/actions.js";
import { ask } from "../../ui/dialog.js";
import { badge, card } from "../../ui/panels.js";
import { CREATED, table } from "../../ui/table.js";
import { promote } from "./promotion.js";

// The page's address may name an alias that has just moved or gone.
const redraw = ({ id }) => go(path`#/models/${id}/deploy`);

export function versionsCard(model, versions) {
  const link = ({ id, version }) =>
    h(
      id === model.id ? "strong" : "a",
      { href: id !== model.id && path`#/models/${id}/deploy` },
      `Version ${version}`,
    );
  const columns = [
    { title: "Version", cell: link },
    {
      title: "Aliases",
      cell: (row) =>
        h(
          "div.row",
          row.candidate && badge("Candidate"),
          row.aliases.map((alias) => aliasBadge(model, row, alias)),
        ),
    },
    { title: "Score", minor: true, cell: labelledScore },
    CREATED,
    {
      title: "",
      numeric: true,
      cell: (row) => actionButton("Promote", () => promote(row, () => redraw(model))),
    },
  ];
  const note =
    "Callers name an alias, so promoting a version, or rolling back, needs no change on their side.";
  return card({ title: "Versions", note }, table(columns, versions, 10));
}

function aliasBadge(shown, model, alias) {
  const drop = async () => {
    const body = h(
      "p.muted",
      `Calls that name this alias will fail. Version ${model.version} stays.`,
    );
    if (
      !(await ask({
        title: `Remove ${model.name}@${alias}?`,
        action: "Remove",
        danger: true,
        body,
      }))
    )
      return;
    await remove(path`v1/aliases/${model.name}/${alias}?version=${model.version}`).finally(() =>
      redraw(shown),
    );
  };
  const button = Object.assign(actionButton("×", drop, "button.link"), {
    ariaLabel: `Remove ${alias}`,
  });
  return h("span", badge(alias, "alias"), " ", button);
}

/** The moves of the name's aliases, newest first, if there have been any. */
export async function historyCard({ name }, versions) {
  const names = versions.flatMap(({ aliases }) => aliases);
  const movesOf = async (alias) => {
    const page = await get(path`v1/aliases/${name}/${alias}/history`);
    return page.items.map((move) => ({ ...move, alias, created_at: move.moved_at }));
  };
  const moves = (await Promise.all(names.map(movesOf)))
    .flat()
    .sort((a, b) => new Date(b.moved_at) - new Date(a.moved_at));
  const what = ({ from_version: from, version, forced, reason }) => [
    version === null
      ? `Removed from version ${from}`
      : from
        ? `From version ${from} to ${version}`
        : `Put on version ${version}`,
    forced && [" ", badge("Forced", "failed")],
    reason && h("small", reason),
  ];
  const columns = [
    { title: "Alias", cell: ({ alias }) => badge(alias, "alias") },
    { title: "Move", cell: what },
    { ...CREATED, title: "When", minor: false },
  ];
  return moves.length > 0 && card({ title: "Alias history" }, table(columns, moves, 5));
}

/** Says which calls will stop answering, or get another version's answers, as things stand now. */
export const deleteVersionButton = (model) =>
  deleteButton(modelTitle(model), async () => {
    const versions = await versionsOf(model);
    const { aliases = [] } = versions.find(({ id }) => id === model.id) ?? {};
    const stopping = [...aliases, model.version].map((ref) => `${model.name}@${ref}`);
    const [newest, before] = versions.filter(({ candidate }) => !candidate);
    const isPlain = newest?.id === model.id;
    if (isPlain && !before) stopping.push(model.name);
    const consequences = [
      h(
        aliases.length > 0 ? "p.notice.bad" : "p.muted",
        `Calls to ${listed(stopping, 10)} will stop answering.`,
        aliases.length > 0 &&
          versions.length > 1 &&
          " To keep an alias answering, promote another version first.",
      ),
      versions.length > 1 &&
        h(
          "p.muted",
          isPlain && before
            ? `Calls to plain ${model.name} will go to version ${before.version}.`
            : "Other versions stay.",
        ),
    ];
    return { url: modelUrl(model) + (aliases.length > 0 ? "?force=true" : ""), consequences };
  });
