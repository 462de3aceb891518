import { get, listen, subscribe } from "../api.js";
import { openCase } from "../case.js";
import { fill, h } from "../dom.js";
import { button, card, decisionTable } from "../parts.js";

const ROWS = 50;
const REDRAW_MS = 400;

export async function live(signal) {
  const [list, controls] = [h(""), h(".row")];
  const view = { flaggedOnly: false, paused: false };
  const all = (await get("decisions", { limit: ROWS })).decisions;
  const flagged = (await get("reviews", { limit: ROWS })).decisions;
  let changed = false;

  const draw = () => {
    const options = { open: openCase, none: "Waiting for payments." };
    fill(
      list,
      decisionTable(
        "time bank account counterparty amount risk action reason",
        view.flaggedOnly ? flagged : all,
        options,
      ),
    );
    changed = false;
  };
  const toggle = (name, text) => {
    const control = button(
      "",
      text,
      () => ((control.ariaPressed = view[name] = !view[name]), draw()),
    );
    control.ariaPressed = false;
    return control;
  };
  listen("decision", signal, (decision) => {
    for (const rows of decision.action === "approve" ? [all] : [all, flagged]) {
      rows.unshift(decision);
      rows.splice(ROWS);
    }
    changed = true;
  });
  subscribe("decision", signal);
  // Rows stand still under the pointer, so that a click opens the one that was aimed at.
  const timer = setInterval(
    () => changed && !view.paused && !list.matches(":hover") && draw(),
    REDRAW_MS,
  );
  signal.addEventListener("abort", () => clearInterval(timer));

  draw();
  fill(controls, toggle("flaggedOnly", "Flagged only"), toggle("paused", "Pause"));
  return card(
    {
      title: `The latest ${ROWS} decisions`,
      note: "The list holds still while you point at it",
      aside: controls,
    },
    list,
  );
}
