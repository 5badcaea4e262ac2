// Views live at hash URLs, such as #/models/mdl_1/effects?x=age.

import { failure, loading } from "../ui/states.js";
import { announce } from "../ui/tray.js";
import { ApiError } from "./api.js";
import { fill, h } from "./dom.js";

let routes = [];
let shownAt = null;
let leaving = new AbortController();

/**
 * Each route is a pattern and a view. A view takes `{params, query, signal}` and resolves to its
 * content; the signal fires when the user leaves it.
 */
export function start(table) {
  routes = table;
  addEventListener("hashchange", refresh);
  refresh();
}

export function go(hash) {
  if (location.hash === hash) refresh();
  else location.hash = hash;
}

/**
 * Call it before slow work, and call its result with the address that the work leads to. Someone
 * who has gone elsewhere in the meantime gets the `news` and a link, and stays where they are.
 */
export function onward() {
  const { signal } = leaving;
  return (hash, news, beforeLeaving) => {
    if (signal.aborted) return announce(h("span", news, " ", h("a", { href: hash }, "Open")));
    beforeLeaving?.();
    go(hash);
  };
}

/** Records a view's choices in the URL, without drawing it again. */
export function remember(query) {
  const hash = `${location.hash.split("?")[0]}?${new URLSearchParams(query)}`;
  history.replaceState(history.state, "", hash);
}

export async function refresh() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const main = document.querySelector("main");
  const wasInTabs = document.activeElement?.closest(".tabs");
  // The last view stays for a moment, out of reach, so that a quick one needs no spinner.
  main.inert = true;
  const show = (content) => (fill(main, content).inert = false);
  const slow = setTimeout(() => signal.aborted || show(loading()), 250);
  const content = await render(signal).catch((error) => failure(error, refresh));
  clearTimeout(slow);
  if (signal.aborted) return;
  show(content);
  document.title = [main.querySelector("h1")?.textContent, "Slopewise"].filter(Boolean).join(" · ");
  ((wasInTabs && main.querySelector(".tabs [aria-current]")) || main).focus({
    preventScroll: true,
  });
  if (shownAt !== location.hash) scrollTo(0, 0);
  shownAt = location.hash;
}

async function render(signal) {
  const [, place, search] = /^#?([^?]*)(.*)$/.exec(location.hash);
  for (const [pattern, view] of routes) {
    const match = pattern.exec(place);
    if (!match) continue;
    const params = match.slice(1).map((part) => part && decodeURIComponent(part));
    return view({ params, query: new URLSearchParams(search), signal });
  }
  throw new ApiError({ status: 404, detail: "There is no page at this address." });
}
