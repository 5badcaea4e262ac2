// <slopewise-chart> draws a plotly.js figure once it scrolls into view, and follows the page's
// width and colour scheme.

import { fill } from "../lib/dom.js";
import { loading, problem } from "../ui/states.js";
import { palette, template } from "./theme.js";

const TEXT_KEYS = new Set(["name", "text", "hovertext", "ticktext"]);
const ESCAPES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": "<br>" };
const CONFIG = {
  displayModeBar: false,
  showSendToCloud: false,
  showTips: false,
  typesetMath: false,
};
const REST_MS = 200;
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
let plotly = null;

/** `figure(colours, width)` returns `{data, layout}`. Call `redraw()` when that has changed. */
export function chart(description, figure, size = "medium") {
  const element = Object.assign(document.createElement("slopewise-chart"), { figure });
  return Object.assign(element, { className: size, role: "img", ariaLabel: description });
}

class Chart extends HTMLElement {
  #plot = document.createElement("div");
  #isNear = false;
  #isQueued = false;
  #drawnAt = -REST_MS;
  #resizes = new ResizeObserver(() => this.redraw());
  #approaches = new IntersectionObserver(
    (entries) => {
      if (this.#isNear || !entries.some((entry) => entry.isIntersecting)) return;
      this.#isNear = true;
      this.#resizes.observe(this);
    },
    { rootMargin: "300px" },
  );

  connectedCallback() {
    fill(this, loading("Drawing…"));
    this.#approaches.observe(this);
    darkScheme.addEventListener("change", this.redraw);
  }

  disconnectedCallback() {
    this.#approaches.disconnect();
    this.#resizes.disconnect();
    darkScheme.removeEventListener("change", this.redraw);
  }

  /** However often this is called, the page gets a rest between one drawing and the next. */
  redraw = () => {
    if (this.#isQueued || !this.#isNear) return;
    this.#isQueued = true;
    const draw = () => this.#draw().catch((error) => fill(this, problem(error)));
    setTimeout(draw, this.#drawnAt + REST_MS - performance.now());
  };

  async #draw() {
    const Plotly = await loadPlotly().finally(() => (this.#isQueued = false));
    if (!this.clientWidth) return;
    if (!this.#plot.isConnected) fill(this, this.#plot);
    const colours = palette();
    const { data, layout } = asPlainText(this.figure(colours, this.clientWidth));
    const frame = {
      template: template(colours),
      width: this.clientWidth,
      height: this.clientHeight,
    };
    await Plotly.react(this.#plot, data, { ...frame, ...layout }, CONFIG);
    this.#drawnAt = performance.now();
  }
}

customElements.define("slopewise-chart", Chart);

// plotly.js reads labels as HTML. Escaping the whole figure here means that no chart can forget to.
function asPlainText(value, isText = false) {
  if (Array.isArray(value)) return value.map((item) => asPlainText(item, isText));
  if (value?.constructor === Object) {
    const escaped = ([key, item]) => [key, asPlainText(item, TEXT_KEYS.has(key))];
    return Object.fromEntries(Object.entries(value).map(escaped));
  }
  const isLabel = isText && typeof value === "string";
  return isLabel ? value.replace(/[&<>\n]/g, (mark) => ESCAPES[mark]) : value;
}

function loadPlotly() {
  plotly ??= new Promise((resolve, reject) => {
    const onload = () => resolve(window.Plotly);
    const onerror = () => {
      plotly = null;
      reject(new Error("The chart library could not be loaded. Reload the page to try again."));
    };
    const src = "static/plotly.min.js";
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
  return plotly;
}
