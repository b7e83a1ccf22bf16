// A chart with two axes, as inline SVG that is drawn again whenever its width changes.

import { fill, h, svg } from "../lib/dom.js";
import { axisNumber } from "../lib/format.js";
import { empty } from "../lib/states.js";
import { scale } from "./scales.js";

const MARGIN = { top: 28, right: 18, bottom: 42, left: 46 };

const trace = (points, x, y) => points.map((point) => `${x(point.x)},${y(point.y)}`).join(" ");
const dots = (radius) => (points, x, y) =>
  points.map((point) => svg("circle", { cx: x(point.x), cy: y(point.y), r: radius }));
const line = (points, x, y) =>
  points.length > 1 ? svg("polyline", { points: trace(points, x, y) }) : dots(3)(points, x, y);

const MARKS = {
  line,
  guide: line,
  cloud: dots(2.4),
  pin: dots(6),
  dotted: (...given) => [line(...given), dots(3)(...given)],
  bars: (points, x, y) =>
    points.map((point) =>
      svg("rect", {
        x: x(point.from),
        width: Math.max(x(point.to) - x(point.from) - 1, 1),
        y: y(point.y),
        height: y(0) - y(point.y),
      }),
    ),
};

/** The line on which both axes agree, up to `end`. */
export const diagonal = (end, name) => ({
  name,
  mark: "guide",
  tone: "grey",
  points: [
    { x: 0, y: 0 },
    { x: end, y: end },
  ],
});

/**
 * An axis is `{title, format, include, labels}`. A series is `{name, mark, tone, points}`, and a
 * point `{x, y, tip}`; a bar also has `from` and `to`.
 */
export function plot({ label, x, y, series, height = 270 }) {
  const points = series.flatMap((one) => one.points);
  if (!points.length) return empty("Nothing to draw", "There is no data for this chart.");
  const canvas = svg("svg", { height, role: "img", "aria-label": label });
  const frame = h("div.frame", {}, canvas);
  const scales = {};

  function draw(width) {
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const across = points.flatMap((point) => [point.from ?? point.x, point.to ?? point.x]);
    scales.x = scale(x, across, MARGIN.left, right, x.labels ? 84 : 52);
    scales.y = scale(
      y,
      points.map((point) => point.y),
      bottom,
      MARGIN.top,
      36,
    );
    const caption = (axis, tick) => axis.labels?.[tick] ?? (axis.format ?? axisNumber)(tick);
    const write = (left, top, anchor, words) =>
      svg("text", { x: left, y: top, "text-anchor": anchor }, words);
    fill(
      canvas,
      scales.y.ticks.map((tick) => [
        svg("line", { x1: MARGIN.left, x2: right, y1: scales.y(tick), y2: scales.y(tick) }),
        write(MARGIN.left - 8, scales.y(tick) + 4, "end", caption(y, tick)),
      ]),
      scales.x.ticks.map((tick) => write(scales.x(tick), bottom + 18, "middle", caption(x, tick))),
      write(0, 12, "start", y.title),
      write((MARGIN.left + right) / 2, height - 4, "middle", x.title),
      series.map(({ mark, tone, points: seriesPoints }) =>
        svg("g", { class: `${mark} tone-${tone}` }, MARKS[mark](seriesPoints, scales.x, scales.y)),
      ),
    );
  }

  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width) draw(contentRect.width);
  });
  observer.observe(frame);
  addReadout(
    frame,
    points.filter((point) => point.tip),
    scales,
  );
  return h("figure.plot", {}, frame, legend(series));
}

function legend(series) {
  const named = series.filter(({ name }) => name);
  return (
    named.length > 0 &&
    h(
      "figcaption",
      {},
      named.map(({ name, mark, tone }) =>
        h("span", {}, h(`span.swatch.${mark}.tone-${tone}`), name),
      ),
    )
  );
}

/** The figures of the point nearest to the pointer. Arrow keys walk the points too. */
function addReadout(frame, points, scales) {
  if (!points.length) return;
  const [marker, tip] = [h("span.marker", { hidden: true }), h("p.tip.slot", { role: "status" })];
  let current = -1;

  function show(index) {
    current = index;
    const point = points[index];
    marker.hidden = !point;
    fill(tip, point?.tip);
    if (!point) return;
    const [left, top] = [scales.x(point.x), scales.y(point.y)];
    const start = Math.min(left - tip.offsetWidth / 2, frame.clientWidth - tip.offsetWidth);
    Object.assign(marker.style, { left: `${left}px`, top: `${top}px` });
    Object.assign(tip.style, { left: `${Math.max(start, 0)}px`, top: `${top}px` });
  }

  frame.append(marker, tip);
  frame.tabIndex = 0;
  frame.addEventListener("pointermove", ({ clientX, clientY }) => {
    const { left, top } = frame.getBoundingClientRect();
    const distances = points.map((point) =>
      Math.hypot(left + scales.x(point.x) - clientX, top + scales.y(point.y) - clientY),
    );
    show(distances.indexOf(Math.min(...distances)));
  });
  frame.addEventListener("keydown", ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) show(Math.min(Math.max(current + step, 0), points.length - 1));
  });
  for (const event of ["pointerleave", "blur"]) frame.addEventListener(event, () => show(-1));
}
