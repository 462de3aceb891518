// One decision in full: reasons, factors, inputs, and the buttons for a verdict.

import { call, get } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { ENGINES, SOURCES, date, money, percent, words } from "./format.js";
import {
  actionPill,
  bar,
  button,
  dial,
  facts,
  meters,
  pill,
  riskBar,
  statusPill,
} from "./parts.js";

export function factorMeters({ factors, action }) {
  const points = (f) => `${(f.weight * f.score).toFixed(1)} of ${Math.round(100 * f.weight)}`;
  return meters(factors.map((f) => [words(f.name), bar([f.score / 100, action]), points(f)]));
}

function engineBox(name, result, open) {
  return h(
    "details.engine",
    { open },
    h("summary", ENGINES[name], result.abstained ? pill("Abstained") : riskBar(result)),
    result.abstained ? h("p.soft", result.abstained) : factorMeters(result),
  );
}

function modelBox({ model, decided_by }) {
  const largest = Math.max(...model.reasons.map((r) => Math.abs(r.effect)));
  const effect = (r) => [
    r.feature,
    bar([Math.abs(r.effect) / largest, r.effect > 0 ? "block" : "approve"]),
    `odds × ${Math.exp(r.effect).toPrecision(3)}`,
  ];
  return h(
    "details.engine",
    { open: decided_by === "model" },
    h(
      "summary",
      "Model",
      h("span.soft", `Risk ${model.risk}, probability ${percent(model.probability, 1)}`),
    ),
    meters(model.reasons.map(effect)),
    model.scorecard && cardScore(model.scorecard),
  );
}

function cardScore({ points, reason_codes }) {
  const lost = (r) => [r.code, `${r.field}: ${r.points_lost} points below its best`];
  return facts([["Points", points.toString()], ...reason_codes.map(lost)]);
}

function verdictButtons(id, done) {
  const note = h("input.grow", {
    placeholder: "Note (optional)",
    "aria-label": "Note",
    maxlength: 2000,
  });
  const give = (label) => async () => {
    await call("POST", "labels", { id, label, note: note.value || null });
    toast(`Marked as ${label}.`);
    await done();
  };
  return h(
    ".row",
    note,
    button(".danger", "Confirm fraud", give("fraud")),
    button(".primary", "Mark genuine", give("genuine")),
  );
}

function audit(decision) {
  const replay = async () => {
    const { identical } = await get(`replays/${encodeURIComponent(decision.id)}`);
    toast(identical ? "Replayed: the decision is identical." : "Replayed: the decision differs.");
  };
  const values = (name, pairs) =>
    h("details.engine", h("summary", name, h("span.soft", `${pairs.length} values`)), facts(pairs));
  const history = Object.entries(decision.history).map(([name, value]) => [
    name,
    value.toLocaleString(),
  ]);
  const versions = `Model ${decision.model?.version ?? "none"}, engines ${decision.engines_version}`;
  return [
    h("h3", "Evidence"),
    values(
      "Payment",
      Object.entries(decision.inputs).map(([name, value]) => [name, value?.toString()]),
    ),
    values("History", history),
    decision.labels.length > 0 && [
      h("h3", "Verdicts"),
      h(
        "ul",
        decision.labels.map((l) =>
          h("li", `${words(l.verdict)}, by ${l.by} on ${date(l.at)}`, l.note && `: ${l.note}`),
        ),
      ),
    ],
    h("h3", "Audit"),
    h(".row", h("span.soft.grow", versions), button("", "Replay", replay)),
  ];
}

// `summary` is the decision's line in a list, which knows the amount and the parties.
export async function caseView(summary, afterVerdict) {
  const decision = await get(`decisions/${encodeURIComponent(summary.id)}`);
  const engines = Object.entries(decision.engines).sort(
    ([, a], [, b]) => (b.risk ?? -1) - (a.risk ?? -1),
  );
  const parties = [summary.account, summary.counterparty].filter(Boolean).join(" → ");
  return h(
    ".case",
    h(
      "header",
      dial(decision),
      h(
        "",
        h(
          ".row",
          h("h2", summary.amount == null ? "Payment" : money(summary.amount)),
          actionPill(decision.action),
          statusPill(decision.status),
        ),
        h("span.mono", parties),
        h(
          "span.soft",
          [decision.id, summary.bank, date(decision.decided_at), SOURCES[decision.decided_by]]
            .filter(Boolean)
            .join(" · "),
        ),
      ),
    ),
    verdictButtons(decision.id, afterVerdict),
    h("h3", "Why"),
    h(
      "ul",
      decision.reasons.map((reason) => h("li", reason)),
    ),
    h("h3", "Factor breakdown"),
    decision.model && modelBox(decision),
    engines.map(([name, result], rank) => engineBox(name, result, rank === 0 && !result.abstained)),
    audit(decision),
  );
}

export async function openCase(summary) {
  const body = h("");
  const drawer = h(
    "dialog",
    {
      "aria-label": "Decision",
      onclose: () => drawer.remove(),
      onclick: ({ target }) => target === drawer && drawer.close(),
    },
    body,
  );
  const show = async () =>
    fill(
      body,
      button("", "Close", () => drawer.close()),
      await caseView(summary, show),
    );
  await show();
  document.body.append(drawer);
  drawer.showModal();
}
