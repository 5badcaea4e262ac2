// Scoring a whole file, and what became of its rows.

import { fileForm, request, save } from "../../lib/api.js";
import { csvRecords } from "../../lib/csv.js";
import { fill, h } from "../../lib/dom.js";
import { count, tally, words } from "../../lib/format.js";
import { modelUrl } from "../../lib/models.js";
import { actionButton, whileBusy } from "../../ui/actions.js";
import { dropZone } from "../../ui/fields.js";
import { card } from "../../ui/panels.js";
import { problem, prose } from "../../ui/states.js";
import { announce, withProgress } from "../../ui/tray.js";

// These are about the row that carries them. Any other note is about the file.
const ROW_WARNINGS = [
  "unseen_category",
  "unseen_offset",
  "missing_value",
  "out_of_range",
  "rare_value",
];
const MOST_FILE_NOTES = 5;
const REASONS_FOR_A_ROW = 4;

const lastOutcomes = new Map();

/** `shared()` gives the options of the single prediction that apply to a file too. */
export function scoringCard(model, shared) {
  const outcome = h("div.stack.tight.optional", { role: "status" }, lastOutcomes.get(model.id));
  const report = (note) => {
    lastOutcomes.set(model.id, [...(lastOutcomes.get(model.id) ?? []), note]);
    if (!outcome.isConnected) return announce(note);
    fill(outcome, lastOutcomes.get(model.id)).scrollIntoView({ block: "nearest" });
  };
  const score = async (file, more) => {
    const filename = `${file.name.replace(/\.[^.]*$/, "")}-predictions.csv`;
    const options = { method: "POST", body: fileForm(file), headers: { Accept: "text/csv" } };
    const reasons = shared().reasons_direction && { reasons: REASONS_FOR_A_ROW };
    const query = new URLSearchParams({ ...shared(), ...reasons, ...more, clock: true });
    const response = await withProgress(file, (watch) =>
      request(modelUrl(model, `predict?${query}`), { ...options, ...watch }),
    );
    const answer = await response.blob();
    save(answer, filename);
    report(h("div.stack.tight", summary(filename, await tallyNotes(answer))));
  };
  const refuse = (file, error) => {
    if (error.name === "AbortError") return;
    const anyway = actionButton("Score it anyway", async () => {
      await score(file, { allow_missing: true });
      note.hidden = true;
    });
    const note = h(
      "div.stack.tight",
      h("small", file.name),
      problem(error),
      error.code === "missing_columns" && anyway,
    );
    report(note);
  };
  const onFiles = (files) => {
    lastOutcomes.delete(model.id);
    fill(outcome);
    // A file dropped while another is on its way is scored too.
    zone.ariaBusy = null;
    whileBusy(zone, async () => {
      for (const file of files) await score(file).catch((error) => refuse(file, error));
    });
  };
  const zone = dropZone(
    "Drop a file to score, or choose one",
    "It comes back as CSV with a prediction column, and any points or chosen reasons.",
    onFiles,
  );
  return card({ title: "Score a file" }, zone, outcome);
}

function summary(filename, { rows, warned, kinds, aboutFile }) {
  const line = (title, message) => h("li", h("strong", title), " ", prose(message));
  const notes = [
    ...aboutFile.slice(0, MOST_FILE_NOTES).map(({ code, message }) => line(words(code), message)),
    aboutFile.length > MOST_FILE_NOTES &&
      h("li", "The file's warnings column has more like these."),
    ...[...kinds].map(([code, { times, message }]) =>
      line(
        `${words(code)} in ${count(times, "row")}`,
        times > 1 ? `The first: ${message}` : message,
      ),
    ),
  ].filter(Boolean);
  return [
    h(
      "p",
      `Scored ${count(rows, "row")}, ${warned ? `${tally(warned)} with` : "with no"} warnings. Saved as `,
      h("strong", filename),
      ".",
    ),
    notes.length > 0 && h("ul.findings", { "aria-label": "Warnings" }, notes),
  ];
}

/** Counts the notes in an answer's last column, where each is written as `code: message`. */
async function tallyNotes(answer) {
  const found = { rows: -1, warned: 0, kinds: new Map(), aboutFile: [] };
  for await (const records of csvRecords(answer.stream())) {
    for (const cell of records.map((cells) => cells.at(-1))) {
      if (found.rows++ < 0 || !cell) continue;
      const notes = cell.split(/(?<=[.?…]) (?=[a-z]+_[a-z_]+: )/).map((note) => {
        const [code] = note.split(": ", 1);
        return { code, message: note.slice(code.length + 2) };
      });
      const own = notes.filter(({ code }) => ROW_WARNINGS.includes(code));
      found.aboutFile.push(...notes.filter((note) => !own.includes(note)));
      found.warned += own.length > 0;
      for (const [code, alike] of Map.groupBy(own, ({ code }) => code)) {
        if (!found.kinds.has(code))
          found.kinds.set(code, {
            times: 0,
            message: alike
              .map(({ message }) => message)
              .slice(0, 3)
              .join(" "),
          });
        found.kinds.get(code).times++;
      }
    }
  }
  return found;
}
