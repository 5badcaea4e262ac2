import { chart } from "../charts/chart.js";
import { costFigure, readableAxes } from "../charts/cost.js";
import { fill, h } from "../lib/dom.js";
import { checkbox, labelled } from "./fields.js";
import { card } from "./panels.js";
import { empty } from "./states.js";

/** The cost curves of `runs`. Call `update` after they change, with what to say if all are empty. */
export function costCard(runs, actions) {
  // The axes suit the runs, until the user chooses.
  const chosen = {};
  const axes = () => ({ ...readableAxes(runs), ...chosen });
  const toggle = (key) =>
    checkbox(false, {
      onchange: ({ target }) => {
        chosen[key] = target.checked;
        curves.redraw();
      },
    });
  const [logCost, logIterations] = ["logCost", "logIterations"].map(toggle);
  const figure = (colours) => costFigure(runs, axes())(colours);
  const cut = h(
    "small",
    "A run that diverges leaves the top of the chart. Tick it alone to see it whole.",
  );
  const curves = chart("Cost by iteration", figure, "large");
  const body = h("div");
  const update = (whyEmpty = "No iteration was recorded.") => {
    const now = axes();
    [logCost.checked, logIterations.checked, cut.hidden] = [
      now.logCost,
      now.logIterations,
      now.ceiling === null,
    ];
    if (!runs.some(({ history }) => history.length > 0)) fill(body, empty(whyEmpty));
    else if (curves.parentNode) curves.redraw();
    else fill(body, curves);
  };
  update();
  const scales = [labelled(logCost, "Log cost"), labelled(logIterations, "Log iterations")];
  const note =
    "The cost says in one number how wrong the model is so far. Each step should lower it, until the curve levels off.";
  const element = card({ title: "Cost curve", note, actions: [scales, actions] }, body, cut);
  return { element, update };
}
