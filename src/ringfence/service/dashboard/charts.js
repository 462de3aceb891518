// Charts, drawn by uPlot. Each follows its container's width until the signal aborts.

import { h } from "./dom.js";
import { ACTIONS, count, decimal, hour } from "./format.js";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const axis = (more) => ({
  font: "11.5px Inter, sans-serif",
  labelFont: "12px Inter, sans-serif",
  stroke: colour("soft"),
  ticks: { show: false },
  grid: { stroke: colour("track"), width: 1 },
  ...more,
});

function chart({ height, describe, label, ...options }, data, signal) {
  const [frame, readout] = [h(".chart", { role: "img", "aria-label": label }), h("p.soft")];
  const setCursor = ({ cursor }) =>
    (readout.textContent = cursor.idx == null ? "" : describe(cursor.idx));
  const cursor = { y: false, drag: { x: false }, points: { show: false } };
  const plot = new uPlot(
    {
      width: 600,
      height,
      legend: { show: false },
      cursor,
      hooks: { setCursor: [setCursor] },
      ...options,
    },
    data,
    frame,
  );
  const watcher = new ResizeObserver(
    () => frame.clientWidth && plot.setSize({ width: frame.clientWidth, height }),
  );
  watcher.observe(frame);
  signal.addEventListener("abort", () => (watcher.disconnect(), plot.destroy()));
  return { element: h("", frame, readout), plot };
}

export function volumeChart(signal) {
  let hours = [];
  const actions = Object.keys(ACTIONS);
  const paths = uPlot.paths.bars({ size: [0.68, 40] });
  const { element, plot } = chart(
    {
      height: 256,
      label: "Decisions in each of the last 24 hours",
      describe: (i) =>
        `${hour(hours[i].start)}: ${actions.map((a) => `${count(hours[i].actions[a])} ${ACTIONS[a].toLowerCase()}`).join(", ")}`,
      scales: {
        x: { time: false, range: [-0.6, 23.6] },
        y: { range: (_, __, most) => [0, Math.max(4, most * 1.08)] },
      },
      axes: [
        axis({
          size: 28,
          grid: { show: false },
          splits: () => [2, 5, 8, 11, 14, 17, 20, 23],
          values: (_, at) => at.map((i) => hours[i] && hour(hours[i].start)),
        }),
        axis({ size: 52, space: 36 }),
      ],
      series: [
        {},
        ...actions.map((a) => ({
          fill: colour(a === "approve" ? "calm" : a),
          width: 0,
          paths,
          points: { show: false },
        })),
      ],
    },
    [[], ...actions.map(() => [])],
    signal,
  );
  const show = (latest) => {
    hours = latest;
    // Each series is drawn over the one before, so it holds its own count and all that follow.
    const stacked = actions.map((_, i) =>
      hours.map((one) => actions.slice(i).reduce((n, a) => n + one.actions[a], 0)),
    );
    plot.setData([hours.map((_, i) => i), ...stacked]);
  };
  return { element, show };
}

// Lines are {name, colour, points}, and points are [x, y].
export function lineChart(lines, { x, y, height = 304 }, signal) {
  const data = uPlot.join(
    lines.map(({ points }) => [points.map((p) => p[0]), points.map((p) => p[1])]),
  );
  const at = (i) =>
    lines.flatMap(({ name }, n) =>
      data[n + 1][i] == null ? [] : `${name} ${decimal(data[n + 1][i])}`,
    );
  const options = {
    height,
    label: `${y} by ${x}`,
    describe: (i) => `${x} ${data[0][i]}: ${at(i).join(", ")}`,
    scales: { x: { time: false } },
    axes: [
      axis({
        label: x,
        size: 28,
        grid: { show: false },
        incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000],
      }),
      axis({ label: y, size: 46 }),
    ],
    series: [
      {},
      ...lines.map((line) => ({
        stroke: colour(line.colour),
        width: 2.2,
        spanGaps: true,
        points: { size: 5, fill: colour(line.colour) },
      })),
    ],
  };
  return chart(options, data, signal).element;
}
