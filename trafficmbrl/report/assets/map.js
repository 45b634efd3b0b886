// The map of each signal's gain or loss against the plan.

const MAX_LABELLED_SIGNALS = 150;
const MAX_NAMED_SIGNALS = 30;
const MARK_SPACING = 24;
const LETTER_WIDTH = 8; // an overestimate, since text can't be measured in a hidden case
const GAIN_RGB = [0, 114, 178];
const LOSS_RGB = [213, 94, 0];

// A triangle points up if delay rose. `fraction` of the largest change sets its size and shade.
function createChangeMark(x, y, fraction, isHollow) {
  const size = 6 + 6 * Math.sqrt(Math.abs(fraction));
  const tip = fraction > 0 ? -size : size;
  const rgb = fraction > 0 ? LOSS_RGB : GAIN_RGB;
  const depth = isHollow ? 0 : 0.35 + 0.65 * Math.abs(fraction);
  return svg("path", {
    d: `${formatPath([[x, y + tip], [x - size, y - 0.7 * tip], [x + size, y - 0.7 * tip]])}Z`,
    fill: `rgb(${rgb.map((channel) => Math.round(255 + (channel - 255) * depth))})`,
    stroke: `rgb(${rgb})`,
    "stroke-width": 1.5,
  });
}

function createBaseMap(scene) {
  const [width, height] = scene.size.map((metres) => Math.max(metres, 1));
  const [margin, tallest] = [36, Math.min(300 + 25 * scene.signals.length, 760)];
  const scale = Math.min((FULL_WIDTH - 2 * margin) / width, (tallest - 2 * margin) / height);
  const tall = height * scale + 2 * margin;
  const toPixels = ([x, y]) => [FULL_WIDTH / 2 + (x - width / 2) * scale, tall - margin - y * scale];
  const root = svg("svg", { viewBox: `0 0 ${FULL_WIDTH} ${tall}`, class: "map", role: "img", "aria-label": "Map of the signals" });
  for (const [lanes, roads] of Map.groupBy(scene.roads, (road) => road[0])) {
    root.append(svg("path", {
      d: roads.map(([, shape]) => formatPath(shape.map(toPixels))).join(""),
      fill: "none", stroke: COLOURS.road, "stroke-linecap": "round",
      "stroke-width": Math.max(3.2 * lanes * scale, 1 + lanes / 2),
    }));
  }
  const metres = roundStep(60 / scale);
  root.append(bar(14, 14 + metres * scale, tall - 12, 2, COLOURS.ink));
  root.append(label(20 + metres * scale, tall - 12, `${formatNumber(metres)} m`, "start", "faint"));
  return { root, toPixels };
}

// Returns a position at or next to the signal where its mark overlaps no other.
function findFreePosition([x, y], spots) {
  const steps = [[0, 0], [0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, -1], [1, -1], [-1, 1]];
  const candidates = steps.map(([dx, dy]) => [x + dx * MARK_SPACING, y + dy * MARK_SPACING]);
  const isClear = ([a, b]) => spots.every((other) => Math.hypot(other.x - a, other.y - b) >= 0.75 * MARK_SPACING);
  return candidates.find(isClear) ?? [x, y];
}

// Positions values first, then names. A label that doesn't fit appears only in the tooltip.
function layOutLabels(spots, isDense, height) {
  const boxes = spots.map(({ x, y }) => [x - 9, y - 6, x + 9, y + 6]);
  const labels = [];
  function put({ x, y }, text, kind, candidates) {
    const width = LETTER_WIDTH * text.length;
    return candidates.find(([side, down]) => {
      const left = side > 0 ? x + 13 : x - 13 - width;
      const box = [left, y + down - 7, left + width, y + down + 7];
      const isInside = box[0] >= 0 && box[1] >= 0 && box[2] <= FULL_WIDTH && box[3] <= height;
      const hits = (other) => other[0] < box[2] && box[0] < other[2] && other[1] < box[3] && box[1] < other[3];
      if (!isInside || boxes.some(hits)) return false;
      boxes.push(box);
      return labels.push(label(x + 13 * side, y + down, text, side > 0 ? "start" : "end", kind));
    });
  }
  const [kind, lift] = isDense ? ["halo faint", -13] : ["halo", 0];
  const figured = spots.filter((spot) => spot.metrics).slice(0, MAX_LABELLED_SIGNALS)
    .map((spot) => [spot, put(spot, spot.figure, kind, [[1, lift], [-1, lift], [1, lift - 15], [1, lift + 15]])])
    .filter(([spot, offset]) => offset && (!isDense || spot.metrics.change > 0));
  for (const [spot, [side, down]] of figured.slice(0, MAX_NAMED_SIGNALS)) {
    put(spot, shortenName(spot.metrics.signal, 14), "halo faint", [[side, down + 15], [side, down - 15], [-side, 0]]);
  }
  return labels;
}

function createMap(scene, locations, hasIntervals) {
  const { root, toPixels } = createBaseMap(scene);
  const bySignal = new Map(locations.map((metrics) => [metrics.signal, metrics]));
  const largest = Math.max(1, ...locations.map((metrics) => Math.abs(metrics.change ?? 0)));
  const isCompared = locations.some((metrics) => metrics.change !== null);
  const weight = (signal) => Math.abs(bySignal.get(signal.name)?.change ?? 0);
  const isDense = scene.signals.length > MAX_NAMED_SIGNALS;
  const [marks, leaders, spots] = [[], [], []];
  for (const signal of scene.signals.toSorted((a, b) => weight(b) - weight(a))) {
    const [at, metrics] = [toPixels(getCentre(signal)), bySignal.get(signal.name)];
    const [x, y] = scene.signals.length > MAX_LABELLED_SIGNALS ? at : findFreePosition(at, spots);
    if (x !== at[0] || y !== at[1]) leaders.push(line([at, [x, y]], { stroke: COLOURS.grey }, 1));
    const mark = metrics?.change
      ? createChangeMark(x, y, metrics.change / largest, hasIntervals && metrics.isInsignificant)
      : dot(x, y, 5, { fill: COLOURS.grey });
    const change = metrics?.change == null ? "" : formatSigned(metrics.change, 1);
    const facts = metrics ? `${formatNumber(metrics.delay, 1)} s, level ${metrics.level}` : "no vehicles";
    marks.unshift(addTitle(mark, `${signal.name}: ${facts}${change && `, ${change} s against the plan`}`));
    spots.push({ x, y, metrics, figure: metrics && (isCompared ? change : `${formatNumber(metrics.delay, 0)} ${metrics.level}`) });
  }
  root.append(...leaders, ...marks, ...layOutLabels(spots, isDense, root.viewBox.baseVal.height));
  if (!isCompared) return [root, note("Each signal's delay per vehicle in seconds, and its level of service.")];
  const keys = [
    [createChangeMark(14, 7, -0.1, false), "less delay than the plan"],
    [createChangeMark(14, 9, 0.1, false), "more delay"],
  ];
  if (hasIntervals) keys.push([createChangeMark(14, 9, 0.1, true), "hollow: not significant"]);
  return [root, legend(keys), note("Figures are the change in delay, in seconds per vehicle.")];
}

function drawMap(container, { scene, maps, hasIntervals }) {
  const block = container.closest("[data-case]");
  const menu = block.querySelector("[data-choose]");
  function show() {
    const selectedIndex = menu?.selectedIndex ?? 0;
    container.replaceChildren(...createMap(DATA.scenes[scene], maps[selectedIndex], hasIntervals));
    block.querySelectorAll("[data-choice]").forEach((panel, index) => (panel.hidden = index !== selectedIndex));
  }
  menu?.addEventListener("change", show);
  show();
}
