// The pieces that pages are made of.

import { h } from "./dom.js";
import { ACTIONS, NONE, SOURCES, clock, date, money } from "./format.js";

const tone = (name) => ({ "--tone": `var(--${name})` });

export const pill = (text, colour = "grey") => h("span.pill", { style: tone(colour) }, text);
export const actionPill = (action) => pill(ACTIONS[action], action);
export const key = (text, colour) => h("span.key", { style: tone(colour) }, text);
export const empty = (text) => h("p.empty", text);
export const tile = (name, value, note) =>
  h(".card.tile", h("span", name), h("b", value), h("span.soft", note));
export const facts = (pairs) =>
  h(
    "dl",
    pairs.map(([name, value]) => [h("dt", name), h("dd", value ?? NONE)]),
  );
export const field = (name, control) => h("label", name, control);

export function statusPill(status) {
  const [text, colour] =
    {
      open: ["Open", "grey"],
      fraud: ["Fraud", "block_and_alert"],
      genuine: ["Genuine", "approve"],
    }[status] ?? [];
  return text && pill(text, colour);
}

export function card({ title, note, aside }, ...content) {
  return h(
    "section.card",
    h("header", h("", h("h2", title), note && h("p.soft", note)), aside && h("", aside)),
    content,
  );
}

// It is disabled while its work runs, so that a double click does the work once.
export function button(spec, text, work) {
  const onclick = async ({ currentTarget }) => {
    currentTarget.disabled = true;
    try {
      await work();
    } finally {
      currentTarget.disabled = false;
    }
  };
  return h(`button${spec}`, { type: "button", onclick }, text);
}

export function form(spec, submit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    const filled = [...new FormData(event.target)].filter(([, value]) => value.trim() !== "");
    return submit(Object.fromEntries(filled.map(([name, value]) => [name, value.trim()])));
  };
  return h(`form${spec}`, { onsubmit }, content);
}

// Segments are [share from 0 to 1, colour].
export function bar(...segments) {
  return h(
    ".bar",
    segments.map(([share, colour]) =>
      h("i", { style: { width: `${100 * (share || 0)}%`, ...tone(colour) } }),
    ),
  );
}

// Rows are [name, bar, value].
export const meters = (rows) =>
  h(
    ".meters",
    rows.map(([name, drawn, value]) => [h("span", name), drawn, h("span", value)]),
  );
export const riskBar = ({ risk, action }) => h(".risk", h("span", risk), bar([risk / 100, action]));
export const dial = ({ risk, action }) =>
  h(".dial", { style: { "--risk": risk, ...tone(action) } }, h("b", risk));

// Columns are [heading, cell of a row, classes].
export function table(columns, rows, { open, current, none = "Nothing here yet." } = {}) {
  if (!rows.length) return empty(none);
  const opening = (row) => ({
    tabindex: 0,
    "aria-current": String(row === current),
    onclick: () => open(row),
    onkeydown: (event) => event.key === "Enter" && open(row),
  });
  const line = (row) =>
    h(
      "tr",
      open ? opening(row) : {},
      columns.map(([, cell, classes = ""]) => h(`td${classes}`, cell(row) ?? NONE)),
    );
  const headings = columns.map(([name, , classes]) =>
    h(classes === ".number" ? "th.number" : "th", name),
  );
  return h(".scroll", h("table", h("thead", h("tr", headings)), h("tbody", rows.map(line))));
}

const DECISION_COLUMNS = {
  time: ["Time", (d) => clock(d.decided_at)],
  date: ["Decided", (d) => date(d.decided_at)],
  bank: ["Bank", (d) => d.bank],
  account: ["Account", (d) => d.account, ".mono"],
  counterparty: ["Counterparty", (d) => d.counterparty, ".mono"],
  amount: ["Amount", (d) => money(d.amount), ".number"],
  risk: ["Risk", riskBar],
  action: ["Action", (d) => actionPill(d.action)],
  source: ["Raised by", (d) => (d.action === "approve" ? null : SOURCES[d.decided_by])],
  status: ["Verdict", (d) => statusPill(d.status)],
  reason: ["Main reason", (d) => d.reasons[0], ".wide"],
};

export function decisionTable(names, decisions, options) {
  return table(
    names.split(" ").map((name) => DECISION_COLUMNS[name]),
    decisions,
    options,
  );
}
