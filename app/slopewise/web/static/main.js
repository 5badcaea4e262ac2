import { adoptKey, storedKey } from "./lib/key.js";
import { start } from "./lib/router.js";
import { compareView } from "./views/compare.js";
import { datasetView } from "./views/dataset/index.js";
import { homeView } from "./views/home.js";
import { jobView } from "./views/job.js";
import { listView } from "./views/lists.js";
import { modelView, TAB_NAMES } from "./views/model/index.js";
import { retrainView } from "./views/retrain.js";

// If the key no longer works, the first view asks for another.
if (storedKey()) await adoptKey(storedKey()).catch(() => {});

start([
  [/^\/?$/, homeView],
  [/^\/(models|jobs|datasets)$/, listView],
  [/^\/datasets\/([^/]+)$/, datasetView],
  [/^\/jobs\/([^/]+)$/, jobView],
  [/^\/retrain$/, retrainView],
  [/^\/compare$/, compareView],
  [new RegExp(`^/models/([^/]+)(?:/(${TAB_NAMES.join("|")}))?$`), modelView],
]);

// A file dropped beside a drop zone would make the browser leave the page to show it.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}
