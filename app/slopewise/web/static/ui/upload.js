// Uploading tables: a drop zone, and a second try with options when a file is refused.

import { fileForm, get, path } from "../lib/api.js";
import { datasetAddress } from "../lib/datasets.js";
import { fill, h } from "../lib/dom.js";
import { listed } from "../lib/format.js";
import { onward } from "../lib/router.js";
import { actionForm, anywayButton, submitButton, whileBusy } from "./actions.js";
import { dropZone } from "./fields.js";
import { fold } from "./panels.js";
import { readingFields } from "./reading.js";
import { problem } from "./states.js";
import { announce, withProgress } from "./tray.js";

// A `purpose` may name the model that files are read `like`, give the `address` that a dataset
// leads to, and give the `list` to show when there are several.

function store(file, { like }, fields) {
  const body = fileForm(file, fields);
  return withProgress(file, (watch) =>
    get(like ? path`v1/datasets?like=${like}` : "v1/datasets", { method: "POST", body, ...watch }),
  );
}

/** Stores a file, and goes on to its dataset. */
export async function upload(file, purpose, fields) {
  const [arrive, { address = datasetAddress }] = [onward(), purpose];
  arrive(address(await store(file, purpose, fields)), `${file.name} is ready.`);
}

export function uploader(purpose = {}) {
  const outcome = h("div.stack.optional");
  const refuse = (file, error, isNamed) => {
    if (error.name === "AbortError") return;
    const notice = problem(error);
    if (isNamed) notice.prepend(h("strong", file.name), " ");
    if (!outcome.isConnected) return announce(notice);
    const insist = () => upload(file, purpose, { force: true });
    const answer =
      anywayButton(error, insist) || (error.status === 422 && secondTry(file, purpose));
    outcome.append(h("div.stack.tight", notice, answer));
    outcome.scrollIntoView({ block: "nearest" });
  };
  const sendOne = (file) => upload(file, purpose).catch((error) => refuse(file, error, false));
  // One at a time, so that they are stored in the order in which they were given.
  const sendAll = async (files) => {
    const [arrive, stored] = [onward(), []];
    for (const file of files) {
      await store(file, purpose).then(
        () => stored.push(file.name),
        (error) => refuse(file, error, true),
      );
    }
    if (stored.length === 0) return;
    const [news, list] = [`Stored ${listed(stored)}.`, purpose.list ?? "#/datasets"];
    if (stored.length === files.length) arrive(list, news, () => announce(h("span", news)));
    else announce(h("span", news, " ", h("a", { href: "#/datasets" }, "Open")));
  };
  const send = (files) => {
    fill(outcome);
    // A file dropped while another is on its way is sent too.
    zone.ariaBusy = null;
    whileBusy(zone, () => (files.length > 1 ? sendAll(files) : sendOne(files[0])));
  };
  const zone = dropZone("Drop a file here, or choose one", "CSV, Excel, Parquet or JSON", send);
  return [zone, outcome];
}

function secondTry(file, purpose) {
  const { element, read } = readingFields();
  const send = (force = false) => upload(file, purpose, { options: read(), force });
  return h(
    "div.card",
    fold("Say how to read it", actionForm(send, element, submitButton("Read again"))),
  );
}
