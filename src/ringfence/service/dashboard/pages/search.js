import { get } from "../api.js";
import { openCase } from "../case.js";
import { fill, h } from "../dom.js";
import { ACTIONS } from "../format.js";
import { button, decisionTable, field, form } from "../parts.js";

const STATUSES = { open: "Open", fraud: "Fraud", genuine: "Genuine" };

const input = (name, more) => h("input", { name, autocomplete: "off", ...more });
const choice = (name, options) =>
  h(
    "select",
    { name },
    Object.entries({ "": "Any", ...options }).map(([value, text]) => h("option", { value }, text)),
  );

export async function search() {
  const results = h("");
  const find = async (filters, earlier = [], before = undefined) => {
    const { decisions, next } = await get("decisions", before ? { ...filters, before } : filters);
    const found = [...earlier, ...decisions];
    const none = next ? "No match among the latest decisions." : "No decision matches.";
    fill(
      results,
      decisionTable("date bank account counterparty amount risk action status source", found, {
        open: openCase,
        none,
      }),
      next &&
        h(
          "p.empty",
          button("", "Look further back", () => find(filters, found, next)),
        ),
    );
  };
  await find({});
  const filters = form(
    ".fields.filters",
    (given) => find(given),
    field("Id", input("id")),
    field("Account or card", input("account")),
    field("Counterparty", input("counterparty")),
    field("Bank", input("bank")),
    field("Action", choice("action", ACTIONS)),
    field("Verdict", choice("status", STATUSES)),
    field("Lowest risk", input("min_risk", { type: "number", min: 0, max: 100 })),
    h("button.primary", "Search"),
  );
  return h("section.card", filters, results);
}
