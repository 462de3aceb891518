import { get, request } from "../api.js";
import { caseView } from "../case.js";
import { fill, h } from "../dom.js";
import { button, card, decisionTable, empty } from "../parts.js";

const PAGE = 100;

async function download() {
  const file = await (await request("GET", "reviews/export")).blob();
  const link = h("a", { href: URL.createObjectURL(file), download: "reviewed.csv" });
  link.click();
  URL.revokeObjectURL(link.href);
}

export async function review() {
  const [list, detail] = [h(".tall"), h("section.card")];
  let queue = [];
  let chosen;

  const open = async (decision) => {
    chosen = decision;
    fill(
      list,
      decisionTable("time bank amount risk source", queue, {
        open,
        current: decision,
        none: "The queue is empty.",
      }),
    );
    detail.inert = true; // the buttons still shown belong to the case before
    try {
      const view = decision
        ? await caseView(decision, () => advance(decision))
        : empty("Nothing waits for a verdict.");
      if (chosen === decision) fill(detail, view);
    } finally {
      if (chosen === decision) detail.inert = false;
    }
  };
  const load = async () => {
    queue = (await get("reviews", { limit: PAGE })).decisions;
    await open(queue[0]);
  };
  const advance = (judged) => {
    const place = queue.indexOf(judged);
    queue = queue.filter((decision) => decision !== judged);
    return queue.length ? open(queue[place] ?? queue[0]) : load();
  };

  await load();
  const aside = h(".row", button("", "Refresh", load), button("", "Export reviewed", download));
  return h(".halves.top", card({ title: "Open cases", note: "Newest first", aside }, list), detail);
}
