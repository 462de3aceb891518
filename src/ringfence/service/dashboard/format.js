// Numbers, times and names as people read them.

import { session } from "./api.js";

export const ACTIONS = {
  approve: "Approve",
  review: "Review",
  block: "Block",
  block_and_alert: "Block and alert",
};
export const FLAGGED = ["review", "block", "block_and_alert"];
export const ENGINES = {
  card: "Card fraud",
  laundering: "Money laundering",
  unauthorised: "Unauthorised use",
  fake: "Fake transactions",
};
export const SOURCES = { model: "Model", ...ENGINES };
export const NONE = "–";

export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
export const total = (actions) => sum(Object.values(actions));
export const flagged = (actions) => total(actions) - actions.approve;

export const count = (number) => number.toLocaleString();
export const decimal = (number, digits = 3) => number?.toFixed(digits) ?? NONE;
export const percent = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : NONE);
export const bankName = (name) => name || "(not named)";

export function money(amount, { compact = false } = {}) {
  if (amount == null) return NONE;
  const style = compact
    ? { notation: "compact", maximumFractionDigits: 1 }
    : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return `${session.statistics.currency} ${amount.toLocaleString(undefined, style)}`;
}

export const clock = (time) => new Date(time).toLocaleTimeString(undefined, { hourCycle: "h23" });
export const hour = (time) =>
  new Date(time).toLocaleTimeString(undefined, { timeStyle: "short", hourCycle: "h23" });
export const date = (time) =>
  `${new Date(time).toLocaleDateString(undefined, { day: "numeric", month: "short" })}, ${clock(time)}`;

export function words(name) {
  const spaced = name
    .replaceAll("_", " ")
    .replace(/\b(otp|sim|ip)\b/g, (word) => word.toUpperCase());
  return spaced[0].toUpperCase() + spaced.slice(1);
}
