import { chart } from "../charts/chart.js";
import { costFigure } from "../charts/cost.js";
import { fill, h } from "../lib/dom.js";
import { checkbox, labelled } from "./fields.js";
import { card } from "./panels.js";
import { empty } from "./states.js";

/** The cost curves of `runs`. Call `update` after they change, with what to say if all are empty. */
export function costCard(runs, actions) {
  const logarithmic = checkbox(false, { onchange: () => curves.redraw() });
  const figure = (colours) => costFigure(runs, { logarithmic: logarithmic.checked })(colours);
  const curves = chart("Cost by iteration", figure, "large");
  const body = h("div");
  const update = (whyEmpty = "No iteration was recorded.") => {
    if (!runs.some(({ history }) => history.length > 0)) fill(body, empty(whyEmpty));
    else if (curves.parentNode) curves.redraw();
    else fill(body, curves);
  };
  update();
  const header = { title: "Cost curve", actions: [labelled(logarithmic, "Log scale"), actions] };
  return { element: card(header, body), update };
}
