import { call, get, session } from "../api.js";
import { factorMeters } from "../case.js";
import { fill, h } from "../dom.js";
import { ENGINES, words } from "../format.js";
import { actionPill, button, card, dial, empty, field, form } from "../parts.js";

// A start for each form, under the default field names.
const EXAMPLES = {
  card: { amount: 145000, channel: "online", country: "RO", ip_country: "NG", device_age_hours: 2 },
  laundering: { amount: 960000, channel: "cash_deposit", category: "other", monthly_income: 45000 },
  unauthorised: {
    amount: 88000,
    channel: "transfer",
    device_age_hours: 1,
    hours_since_sim_change: 5,
    hours_since_password_reset: 1,
    otp_failures: 2,
    otp_seconds: 70,
    login_failures: 0,
  },
  fake: {
    amount: 64000,
    channel: "online",
    category: "electronics",
    account_age_days: 90,
    monthly_income: 40000,
    identity_mismatches: 2,
    accounts_on_phone: 4,
    disputes_last_year: 1,
    credit_used: 0.92,
    merchant_age_days: 40,
    merchant_refund_share: 0.02,
  },
};

function outcome(result) {
  if (result.abstained) return empty(`The engine abstained. ${result.abstained}`);
  const reasons = result.factors.filter((factor) => factor.reason);
  return h(
    ".case",
    h(
      "header",
      dial(result),
      h("", h("h2", `${words(result.level)} risk`), actionPill(result.action)),
    ),
    h("h3", "Factor breakdown"),
    factorMeters(result),
    reasons.length > 0 && [
      h("h3", "Why"),
      h(
        "ul",
        reasons.map((factor) => h("li", factor.reason)),
      ),
    ],
    result.missing.length > 0 && [h("h3", "Not known"), h("p.soft", result.missing.join(", "))],
  );
}

export async function engines() {
  const described = await get("engines");
  const page = h(".stack");
  const choose = (name) => {
    const result = h("", empty("Score the payment to see its factors."));
    const score = async (payment) => {
      const shown = await call("POST", `engines/${name}`, payment).then(outcome, (error) =>
        h("p.empty.error", error.message),
      );
      fill(result, shown);
    };
    const example = {
      time: session.statistics.now.slice(0, 19) + "Z",
      account: "example",
      counterparty: "shop",
      ...EXAMPLES[name],
    };
    const names = new Set([...described[name].fields, "channel"]);
    const inputs = [...names].map((id) =>
      field(words(id), h("input", { name: id, value: example[id], autocomplete: "off" })),
    );
    const tabs = Object.keys(described).map((id) =>
      Object.assign(
        button("", ENGINES[id], () => choose(id)),
        { ariaPressed: id === name },
      ),
    );
    const payment = form("", score, h(".fields", inputs), h("button.primary", "Score payment"));
    return fill(
      page,
      h(".row", tabs),
      h(
        ".halves.top",
        card({ title: "Payment", note: "An account's own history counts too" }, payment),
        card({ title: ENGINES[name] }, result),
      ),
    );
  };
  return choose(Object.keys(described)[0]);
}
