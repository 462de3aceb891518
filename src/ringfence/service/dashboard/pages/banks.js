import { get } from "../api.js";
import { h } from "../dom.js";
import {
  FLAGGED,
  bankName,
  count,
  decimal,
  flagged,
  money,
  percent,
  sum,
  total,
} from "../format.js";
import { bar, card, pill, table, tile } from "../parts.js";

function part({ owner, set_aside, trained }) {
  if (set_aside) return pill("Set aside", "block");
  if (owner) return pill("Owns the model", "pooled");
  return trained ? pill("Trained it", "approve") : pill("No part");
}

export async function banks() {
  const listed = await get("banks");
  const paying = listed.filter((bank) => bank.day);
  const highest = Math.max(...paying.map(({ day }) => flagged(day.actions) / total(day.actions)));
  const ofDay = (cell) => (bank) => bank.day && cell(bank.day, total(bank.day.actions));
  const columns = [
    ["Bank", (bank) => h("b", bankName(bank.name))],
    ["Part in the live model", part],
    ["Payments", ofDay((_, all) => count(all)), ".number"],
    ["Value", ofDay((day) => money(day.amount, { compact: true })), ".number"],
    ["Blocked", ofDay((day) => money(day.blocked_amount, { compact: true })), ".number"],
    ["Mean risk", ofDay((day, all) => decimal(day.risk_sum / all, 1)), ".number"],
    ["Flagged", ofDay((day, all) => percent(flagged(day.actions), all)), ".number"],
    [
      "Review, block, alert",
      ofDay((day, all) => bar(...FLAGGED.map((a) => [day.actions[a] / all / highest, a]))),
      ".wide",
    ],
  ];
  return h(
    ".stack",
    h(
      ".tiles",
      tile(
        "Trained the live model",
        count(listed.filter((bank) => bank.trained).length),
        "banks, by the model's own record",
      ),
      tile(
        "Sent payments",
        count(paying.filter((bank) => bank.name).length),
        "banks, by each payment's bank field",
      ),
      tile(
        "Payments",
        count(sum(paying.map(({ day }) => total(day.actions)))),
        "in the last 24 hours",
      ),
    ),
    card(
      { title: "Risk by bank", note: "The last 24 hours" },
      table(columns, listed, { none: "No model is live, and no payments have come." }),
    ),
  );
}
