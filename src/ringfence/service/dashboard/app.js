// Signing in, the frame around the pages, and moving between them.

import { get, listen, session, signOut, storeKey, storedKey, subscribe } from "./api.js";
import { fill, h, icon, toast } from "./dom.js";
import { count, date } from "./format.js";
import { banks } from "./pages/banks.js";
import { engines } from "./pages/engines.js";
import { live } from "./pages/live.js";
import { overview } from "./pages/overview.js";
import { privacy } from "./pages/privacy.js";
import { releases } from "./pages/releases.js";
import { review } from "./pages/review.js";
import { search } from "./pages/search.js";
import { training } from "./pages/training.js";
import { button, field, form, pill } from "./parts.js";

// Each page is [name, what it shows, function, icon].
const SECTIONS = {
  Operations: {
    overview: [
      "Overview",
      "The last 24 hours at a glance",
      overview,
      "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
    ],
    live: ["Live stream", "Decisions as they are made", live, "M3 12h4l3-8 4 16 3-8h4"],
    review: [
      "Review queue",
      "Flagged payments that wait for a verdict",
      review,
      "M4 13l3-8h10l3 8v6H4zM4 13h5l1 2h4l1-2h5",
    ],
    search: [
      "Search",
      "Every stored decision",
      search,
      "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0zM15.5 15.5L20 20",
    ],
  },
  Detection: {
    engines: [
      "Engines",
      "Try a payment on one engine. Nothing is stored",
      engines,
      "M4 7h9M17 7h3M4 17h3M11 17h9M15 4v6M9 14v6",
    ],
    releases: [
      "Releases",
      "Test, swap and roll back models and engine files",
      releases,
      "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
    ],
  },
  Consortium: {
    banks: [
      "Banks",
      "Who trained the live model, and whose payments it judges",
      banks,
      "M3 9l9-5 9 5zM6 12v5M12 12v5M18 12v5M3 20h18",
    ],
    training: [
      "Training",
      "How the live model was learned",
      training,
      "M4 4v16h16M8 16c2-6 5-8 12-9",
    ],
    privacy: [
      "Privacy",
      "What training has cost the banks' customers",
      privacy,
      "M12 3l8 3v6c0 5-4 8-8 9-4-1-8-4-8-9V6zM9 12l2 2 4-4",
    ],
  },
};
const PAGES = new Map(Object.values(SECTIONS).flatMap(Object.entries));

const brand = () => h(".brand", h("img", { src: "dashboard/logo.svg", alt: "" }), "Ringfence");

function askForKey(problem) {
  const key = h("input", { name: "key", type: "password", autocomplete: "off", required: true });
  const submit = (given) => (storeKey(given.key), start());
  const fields = [
    field("API key of an analyst or administrator", key),
    problem && h("p.error", { role: "alert" }, problem),
  ];
  fill(
    document.body,
    h(".sign-in", form(".card", submit, brand(), fields, h("button.primary", "Sign in"))),
  );
  key.focus();
}

function sidebar() {
  const waiting = h("span.count");
  const showWaiting = ({ open_reviews }) => fill(waiting, open_reviews > 0 && count(open_reviews));
  showWaiting(session.statistics);
  listen("statistics", undefined, showWaiting);
  const link = ([id, [name, , , path]]) =>
    h("a", { href: `#${id}` }, icon(path), name, id === "review" && waiting);
  const links = Object.entries(SECTIONS).map(([name, pages]) => [
    h("h3", name),
    Object.entries(pages).map(link),
  ]);
  const footer = h(
    "footer",
    h("b", session.holder.name),
    h("a", { href: "docs" }, "API reference"),
    button("", "Sign out", signOut),
  );
  return h("aside.side", h("", brand(), h("nav", links), footer));
}

function statusPills() {
  const [source, connection] = [h("span"), h("span")];
  const showSource = ({ simulated, now }) =>
    fill(source, simulated && pill(`Simulated data · ${date(now)}`, "review"));
  showSource(session.statistics);
  listen("statistics", undefined, showSource);
  subscribe("statistics,round,model", undefined, (up) =>
    fill(connection, up ? pill("● Live", "approve") : pill("Reconnecting", "block")),
  );
  return [source, connection];
}

function showFrame() {
  const [heading, content] = [h(""), h("")];
  fill(
    document.body,
    h(".shell", sidebar(), h("main", h("header", heading, statusPills()), content)),
  );
  let visit = new AbortController();
  const route = async () => {
    visit.abort();
    const { signal } = (visit = new AbortController());
    const id = PAGES.has(location.hash.slice(1)) ? location.hash.slice(1) : "overview";
    const [name, about, page] = PAGES.get(id);
    for (const link of document.querySelectorAll("nav a"))
      link.ariaCurrent = link.hash === `#${id}` ? "page" : null;
    document.title = `${name} · Ringfence`;
    const body = await page(signal).catch((error) => h("p.empty.error", error.message));
    if (signal.aborted) return;
    fill(heading, h("h1", name), h("p.soft", about));
    fill(content, body);
  };
  addEventListener("hashchange", route);
  return route();
}

async function start() {
  if (!storedKey()) return askForKey();
  try {
    session.statistics = await get("statistics");
    session.holder = await get("me");
  } catch (error) {
    return askForKey(
      error.message.startsWith("Send a valid key") ? "This key is not valid." : error.message,
    );
  }
  return showFrame();
}

addEventListener("unhandledrejection", ({ reason }) => toast(reason.message));
// The demo's link carries its key in the fragment, which a browser never sends.
if (location.hash.startsWith("#key=")) {
  storeKey(location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname);
}
start();
