import { get, listen, session, subscribe } from "../api.js";
import { openCase } from "../case.js";
import { volumeChart } from "../charts.js";
import { fill, h } from "../dom.js";
import {
  ACTIONS,
  FLAGGED,
  SOURCES,
  bankName,
  count,
  flagged,
  money,
  percent,
  total,
} from "../format.js";
import { bar, card, decisionTable, empty, key, meters, tile } from "../parts.js";

const ALERTS_SHOWN = 6;
const BANKS_SHOWN = 10;

function headlines({ day, decisions, open_reviews, outcomes: { caught, false_alarms } }) {
  const [all, blocked] = [total(day.actions), day.actions.block + day.actions.block_and_alert];
  return [
    tile("Decisions", count(all), `${count(decisions)} in the store`),
    tile(
      "Flagged",
      percent(flagged(day.actions), all),
      `${count(day.actions.review)} to review, ${count(blocked)} blocked`,
    ),
    tile(
      "Value blocked",
      money(day.blocked_amount, { compact: true }),
      `of ${money(day.amount, { compact: true })} screened`,
    ),
    tile("Open reviews", count(open_reviews), "waiting for a verdict"),
    tile(
      "Confirmed as fraud",
      percent(caught, caught + false_alarms),
      `of ${count(caught + false_alarms)} judged flags`,
    ),
  ];
}

function riskByBank(banks) {
  const share = ({ actions }) => flagged(actions) / total(actions);
  const ranked = Object.entries(banks)
    .sort(([, a], [, b]) => share(b) - share(a))
    .slice(0, BANKS_SHOWN);
  if (!ranked.length) return empty("No payments in the last 24 hours.");
  const scale = share(ranked[0][1]);
  const drawn = ({ actions }) =>
    bar(...FLAGGED.map((a) => [actions[a] / total(actions) / scale, a]));
  return meters(
    ranked.map(([name, volume]) => [bankName(name), drawn(volume), percent(share(volume), 1)]),
  );
}

function flagsBySource({ flagged_by }) {
  const most = Math.max(...Object.values(flagged_by));
  const flags = (id) => flagged_by[id] ?? 0;
  return meters(
    Object.entries(SOURCES).map(([id, name]) => [
      name,
      bar([flags(id) / most, "accent"]),
      count(flags(id)),
    ]),
  );
}

function verdicts({ caught, false_alarms, missed }) {
  const rows = [
    ["Frauds flagged", caught, "approve"],
    ["Frauds missed", missed, "block_and_alert"],
    ["False alarms", false_alarms, "review"],
  ];
  return meters(
    rows.map(([name, n, colour]) => [
      name,
      bar([n / (caught + false_alarms + missed), colour]),
      count(n),
    ]),
  );
}

async function latestAlerts(signal) {
  const list = h("");
  let { decisions: alerts } = await get("alerts", { limit: ALERTS_SHOWN });
  const show = () =>
    fill(
      list,
      decisionTable("time bank amount risk source reason", alerts, {
        open: openCase,
        none: "No alerts.",
      }),
    );
  listen(
    "alert",
    signal,
    (alert) => ((alerts = [alert, ...alerts].slice(0, ALERTS_SHOWN)), show()),
  );
  subscribe("alert", signal);
  return show();
}

export async function overview(signal) {
  const [tiles, banks, sources, judged, volume] = [
    h(".tiles"),
    h(""),
    h(""),
    h(""),
    volumeChart(signal),
  ];
  const show = (statistics) => {
    fill(tiles, headlines(statistics));
    fill(banks, riskByBank(statistics.banks));
    fill(sources, flagsBySource(statistics.day));
    fill(judged, verdicts(statistics.outcomes));
    volume.show(statistics.hours);
  };
  show(session.statistics);
  listen("statistics", signal, show);
  const legend = Object.entries(ACTIONS).map(([id, name]) =>
    key(name, id === "approve" ? "calm" : id),
  );
  return h(
    ".stack",
    tiles,
    h(
      ".split",
      card({ title: "24-hour volume", note: "Decisions an hour", aside: legend }, volume.element),
      card({ title: "Risk by bank", note: "Share of payments flagged" }, banks),
    ),
    h(
      ".split",
      card(
        {
          title: "Latest alerts",
          note: "Risk of 80 or more",
          aside: h("a", { href: "#review" }, "Review queue"),
        },
        await latestAlerts(signal),
      ),
      card(
        { title: "What raised the flags", note: "The highest risk stands" },
        sources,
        h("h3", "All verdicts so far"),
        judged,
      ),
    ),
  );
}
