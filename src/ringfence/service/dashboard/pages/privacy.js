import { get, listen } from "../api.js";
import { fill, h } from "../dom.js";
import { NONE, count, words } from "../format.js";
import { bar, card, empty, facts, meters, tile } from "../parts.js";

function modelTiles({ mode, budget, unit, banks }) {
  return h(
    ".tiles",
    tile("Mode", words(mode), `${count(banks.length)} ${banks.length === 1 ? "bank" : "banks"}`),
    tile(
      "ε of the shared training",
      budget?.epsilon ?? NONE,
      budget ? "for the whole run" : "no noise was added",
    ),
    tile("δ", budget?.delta.toExponential() ?? NONE, "the chance that the bound fails"),
    tile("Protected unit", budget ? words(unit) : NONE, "whose presence the noise hides"),
  );
}

function record({ description, protection, owner }) {
  const details = protection && [
    ["Model", owner ? `${owner}'s own. It is confidential, and no ε covers it.` : "The shared one"],
    ["Banks", protection.banks.join(", ")],
    ["Aggregation", protection.aggregate],
    ["Banks that may collude", protection.colluders],
    ["Set aside", protection.set_aside.join(", ") || "None"],
    ["Stopped answering", protection.dropped.join(", ") || "None"],
  ];
  return card(
    { title: "What was applied", note: "From the live model's own record" },
    h("p.statement", description),
    details && facts(details),
  );
}

function ledger({ spent, cap, state }) {
  const full = state === "spent";
  const rows = Object.entries(spent).map(([bank, epsilon]) => [
    bank,
    bar([epsilon / cap, full ? "block" : "accent"]),
    `ε ${+epsilon.toFixed(3)} of ${cap}`,
  ]);
  const note = full
    ? "Simulated banks. The budget is spent: training has stopped, and serving goes on"
    : "Simulated banks. Every run is paid for, swapped in or not";
  return card(
    { title: "Privacy spent", note },
    rows.length ? meters(rows) : empty("The first run is under way."),
  );
}

export async function privacy(signal) {
  const page = h(".stack");
  const load = async () => {
    const found = await get("privacy");
    fill(
      page,
      found.protection && modelTiles(found.protection),
      found.demo ? h(".halves", ledger(found.demo), record(found)) : record(found),
    );
  };
  await load();
  listen("round", signal, load);
  listen("model", signal, load);
  return page;
}
