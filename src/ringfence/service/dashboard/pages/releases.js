import { call, get, listen, session } from "../api.js";
import { fill, h, toast } from "../dom.js";
import { ACTIONS, count, date, percent, sum, total, words } from "../format.js";
import { actionPill, button, card, empty, facts, pill, table } from "../parts.js";

const isAdministrator = () => session.holder.role === "administrator";
const versions = ({ model, engines }) => [
  ["Model", h("span.mono", model ?? "none")],
  ["Engines", h("span.mono", engines)],
];

function agreementTable({ actions, unreadable }) {
  const ids = Object.keys(ACTIONS);
  const columns = [
    ["Live ↓  Candidate →", actionPill],
    ...ids.map((to) => [ACTIONS[to], (from) => count(actions[from][to]), ".number"]),
  ];
  const all = sum(ids.map((id) => total(actions[id])));
  const summary = `The same action for ${percent(sum(ids.map((id) => actions[id][id])), all)} of ${count(all)} payments.`;
  return [
    table(columns, ids),
    h("p.soft", summary, unreadable > 0 && ` It could not read ${count(unreadable)} more.`),
  ];
}

function backtestCard({ candidate, agreement, as_decided, with_candidate, notes }) {
  const rows = [
    ["As decided", as_decided],
    ["Candidate", with_candidate],
  ];
  const columns = [
    ["Labelled", ([name]) => name],
    ...["caught", "missed", "false_alarms"].map((n) => [
      words(n),
      ([, found]) => count(found[n]),
      ".number",
    ]),
  ];
  return card(
    {
      title: "Backtest",
      note: `Model ${candidate.model ?? "none"}, engines ${candidate.engines}, on the latest decisions`,
    },
    h(
      ".halves",
      h("", agreementTable(agreement)),
      h(
        "",
        table(columns, rows),
        notes.map((note) => h("p.soft", note)),
      ),
    ),
  );
}

function uploadButton(reload) {
  const onchange = async () => {
    const [file] = picker.files;
    const { version } = await call(
      "POST",
      file.name.endsWith(".toml") ? "files/engines" : "files/models",
      file,
    ).finally(() => (picker.value = ""));
    toast(`Stored as ${version}. It is not live.`);
    await reload();
  };
  const picker = h("input", { type: "file", accept: ".model,.toml", hidden: true, onchange });
  return [picker, button("", "Upload a file", () => picker.click())];
}

function filesCard(files, { live, shadow }, change, backtest, reload) {
  const controls = ({ kind, version }) => {
    if (live[kind] === version) return pill("Live", "approve");
    const candidate = { [kind]: version };
    return h(
      ".row",
      button("", "Backtest", () => backtest(candidate)),
      shadow?.[kind] === version
        ? pill("In shadow", "pooled")
        : isAdministrator() &&
            button("", "Shadow", () => change("PUT", "release/shadow", candidate)),
      isAdministrator() &&
        button(
          "",
          "Go live",
          () =>
            confirm(`Let ${version} decide all payments?`) && change("PUT", "release", candidate),
        ),
    );
  };
  const columns = [
    ["Version", (f) => f.version, ".mono"],
    ["Kind", (f) => words(f.kind)],
    ["Added", (f) => date(f.added_at)],
    ["", controls, ".free"],
  ];
  return card(
    { title: "Stored files", aside: isAdministrator() && uploadButton(reload) },
    table(columns, files),
  );
}

function logCard() {
  const result = h(
    "",
    h("p.soft", "Each decision, verdict, release and key change is sealed to the one before."),
  );
  const check = async () => {
    const { intact, entries, anchor, fault } = await get("log/verification");
    const found = intact ? pill("Intact", "approve") : h("span.error", fault);
    fill(
      result,
      facts([
        ["Result", found],
        ["Entries", count(entries)],
        ["Anchor", h("span.mono", anchor)],
      ]),
    );
  };
  return card({ title: "Audit log", aside: button("", "Verify", check) }, result);
}

export async function releases(signal) {
  const [state, tested, log] = [h(".stack"), h("", { hidden: true }), logCard()];
  const backtest = async (candidate) => {
    fill(tested, backtestCard(await call("POST", "backtests", candidate))).hidden = false;
    tested.scrollIntoView({ block: "nearest" });
  };
  const change = async (...request) => (await call(...request), load());
  const load = async () => {
    const [serving, files] = await Promise.all([get("release"), get("files")]);
    const { live, shadow, agreement, rollback_to } = serving;
    const rollBack = () =>
      confirm("Return to what was live before?") && change("POST", "release/rollback");
    const liveCard = card(
      {
        title: "Live",
        aside: rollback_to && isAdministrator() && button("", "Roll back", rollBack),
      },
      facts(versions(live)),
    );
    const shadowCard = card(
      {
        title: "Shadow",
        note: "Scores every payment, and decides none",
        aside:
          shadow &&
          isAdministrator() &&
          button("", "Stop", () => change("DELETE", "release/shadow")),
      },
      shadow
        ? [facts(versions(shadow)), agreementTable(agreement)]
        : empty("Nothing runs in shadow."),
    );
    fill(
      state,
      h(".halves", h(".stack", liveCard, log), shadowCard),
      filesCard(files, serving, change, backtest, load),
    );
  };
  await load();
  listen("model", signal, load);
  return h(".stack", state, tested);
}
