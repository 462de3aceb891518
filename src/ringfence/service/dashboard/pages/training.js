import { get, listen } from "../api.js";
import { lineChart } from "../charts.js";
import { fill, h } from "../dom.js";
import { count, date, decimal, percent, words } from "../format.js";
import { card, empty, key, pill, table, tile } from "../parts.js";

const CURVES = {
  shared: ["Federated", "shared"],
  pooled: ["Pooled", "pooled"],
  exact: ["Federated, no noise", "review"],
};
const STATES = {
  training: "Training",
  waiting: "Waiting",
  spent: "Budget spent",
  failed: "Stopped",
};

function convergenceCard(convergence, signal) {
  const lines = Object.entries(convergence).map(([id, points]) => {
    const [name, colour] = CURVES[id] ?? [words(id), "grey"];
    return { name, colour, points };
  });
  return card(
    {
      title: "Federated against pooled",
      note: "Pooled is one model on all banks' rows, with no privacy",
      aside: lines.map((l) => key(l.name, l.colour)),
    },
    lines.length
      ? lineChart(lines, { x: "Round", y: "Held-out AUC-PR" }, signal)
      : empty(
          "This appears when a model is served with the report.json of its training run beside it.",
        ),
  );
}

function roundsCard(rounds) {
  const columns = [
    ["Round", (round) => round.number],
    ["Stage", (round) => words(round.stage)],
    rounds.some((round) => round.loss != null)
      ? ["Log loss", (round) => decimal(round.loss, 4), ".number"]
      : ["Budget used", (round) => percent(round.spent, 1), ".number"],
  ];
  const list = h(
    ".tall",
    { style: { "max-height": "318px" } },
    table(columns, rounds, { none: "No shared training is on record." }),
  );
  return card({ title: "Rounds", note: "From the live model's own record" }, list);
}

function demoTiles({ state, runs, new_labels, labels_a_round }) {
  const notes = {
    waiting: `${new_labels} of ${labels_a_round} new labels`,
    training: "in a process of its own",
  };
  const last = runs.findLast((run) => run.published);
  return h(
    ".tiles",
    tile("Consortium", STATES[state], notes[state] ?? "serving goes on"),
    tile("Federated runs", count(runs.length), `one for every ${labels_a_round} new labels`),
    tile(
      "Swapped in",
      count(runs.filter((run) => run.published).length),
      "only if better than the live model",
    ),
    tile(
      "Latest swap's AUC-PR",
      decimal(last && Math.max(last.shared, last.blended)),
      "simulated, on held-out accounts",
    ),
  );
}

function runsCard({ runs }) {
  const columns = [
    ["Run", (run) => run.number],
    ["Ended", (run) => date(run.at)],
    ["Rows", (run) => count(run.rows), ".number"],
    ["ε", (run) => run.epsilon, ".number"],
    ["Shared model", (run) => decimal(run.shared), ".number"],
    ["Largest bank's blend", (run) => decimal(run.blended), ".number"],
    ["Model then live", (run) => decimal(run.incumbent), ".number"],
    [
      "Outcome",
      (run) => (run.published ? pill(`Swapped in ${run.published}`, "approve") : pill("No better")),
      ".free",
    ],
  ];
  const note =
    "Simulated. AUC-PR on accounts that no model trains on; the better new model is the candidate";
  return card(
    { title: "Runs", note },
    table(columns, runs.toReversed(), { none: "The first run is under way." }),
  );
}

export async function training(signal) {
  const [tiles, curves, runs] = [h(""), h(".split"), h("")];
  const showDemo = (demo) => (fill(tiles, demoTiles(demo)), fill(runs, runsCard(demo)));
  const load = async () => {
    const { rounds, convergence, demo } = await get("rounds");
    fill(curves, convergenceCard(convergence, signal), roundsCard(rounds));
    tiles.hidden = runs.hidden = !demo;
    if (demo) showDemo(demo);
  };
  await load();
  listen("round", signal, showDemo);
  listen("model", signal, load);
  return h(".stack", tiles, curves, runs);
}
