// Uploading a table: a drop zone, and a second try with options when the file is refused.

import { fileForm, get, path } from "../lib/api.js";
import { datasetAddress } from "../lib/datasets.js";
import { fill, h } from "../lib/dom.js";
import { onward } from "../lib/router.js";
import { actionForm, refuse, submitButton, whileBusy } from "./actions.js";
import { dropZone } from "./fields.js";
import { fold } from "./panels.js";
import { readingFields } from "./reading.js";
import { withProgress } from "./tray.js";

/** Stores a file, read `like` a model's if one is named, and goes on to its dataset's `address`. */
export async function upload(file, { address = datasetAddress, like }, options = {}) {
  const arrive = onward();
  const body = fileForm(file, { options });
  const dataset = await withProgress(file, (watch) =>
    get(like ? path`v1/datasets?like=${like}` : "v1/datasets", { method: "POST", body, ...watch }),
  );
  arrive(address(dataset), `${file.name} is ready.`);
}

export function uploader(purpose = {}) {
  const refusal = h("div.stack.optional");
  const send = (file) => {
    const onError = (error) =>
      refuse(refusal, error, error.status === 422 && secondTry(file, purpose));
    fill(refusal);
    // A file dropped while another is on its way is sent too.
    zone.ariaBusy = null;
    whileBusy(zone, () => upload(file, purpose), onError);
  };
  const zone = dropZone("Drop a file here, or choose one", "CSV, Excel, Parquet or JSON", send);
  return [zone, refusal];
}

function secondTry(file, purpose) {
  const { element, read } = readingFields();
  const form = actionForm(() => upload(file, purpose, read()), element, submitButton("Read again"));
  return h("div.card", fold("Say how to read it", form));
}
