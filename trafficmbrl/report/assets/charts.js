// Axes, marks and legends.

// After Okabe and Ito, with two of Tol's, so that they stay apart for colour-blind readers.
const COLOURS = {
  blue: "#0072b2", orange: "#e69f00", green: "#009e73", pink: "#cc79a7", sky: "#56b4e9",
  red: "#d55e00", wine: "#882255", olive: "#999933",
  ink: "#1c2229", grey: "#7b8590", rule: "#e3e7eb", road: "#d3d9df",
};
const FULL_WIDTH = 1040;
const HALF_WIDTH = 512;

function formatNumber(value, digits) {
  const form = digits === undefined
    ? { maximumSignificantDigits: 6 }
    : { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return value.toLocaleString("en", form).replace("-", "−");
}

function formatSigned(value, digits) {
  return (value > 0 ? "+" : "") + formatNumber(value, digits);
}

function formatClock(seconds) {
  const wholeSeconds = Math.floor(seconds);
  return `${Math.floor(wholeSeconds / 60)}:${String(wholeSeconds % 60).padStart(2, "0")}`;
}

function roundStep(minStep) {
  const power = 10 ** Math.floor(Math.log10(minStep));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= minStep * 0.999);
}

function axis(low, high, title, step = roundStep((high - low) / 7), format = formatNumber) {
  const ticks = [];
  for (let n = Math.ceil(low / step - 1e-9); n * step <= high + step * 1e-9; n++) {
    ticks.push(n * step || 0);
  }
  return { low, high, title, ticks, format };
}

// Returns an axis that includes zero and all `values`, with round limits.
function fitAxis(values, title) {
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 0) || (low ? 0 : 1);
  const step = roundStep((high - low) / 7);
  return axis(Math.floor(low / step) * step, Math.ceil(high / step) * step, title, step);
}

function createRowsAxis(count) {
  return { low: count - 0.5, high: -0.5, ticks: [] };
}

// Returns the SVG element with its axes, and the functions that map values to pixels.
function chart(xAxis, yAxis, { width = FULL_WIDTH, height = 320, left = 62, right = 20 } = {}) {
  const [top, bottom] = [10, height - 44];
  const fraction = ({ low, high }, value) => (value - low) / (high - low);
  const x = (value) => left + fraction(xAxis, value) * (width - left - right);
  const y = (value) => bottom - fraction(yAxis, value) * (bottom - top);
  const described = [yAxis.title, xAxis.title].filter(Boolean).join(" against ");
  const root = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": described });
  const rule = (points, tick) => line(points, { stroke: tick ? COLOURS.rule : COLOURS.grey }, 1);
  for (const tick of xAxis.ticks) {
    root.append(rule([[x(tick), top], [x(tick), bottom]], tick));
    root.append(label(x(tick), bottom + 12, xAxis.format(tick), "middle", "faint"));
  }
  for (const tick of yAxis.ticks) {
    root.append(rule([[left, y(tick)], [width - right, y(tick)]], tick));
    root.append(label(left - 6, y(tick), yAxis.format(tick), "end", "faint"));
  }
  root.append(label((left + width - right) / 2, height - 11, xAxis.title, "middle", "faint"));
  if (yAxis.title) {
    const turned = { transform: `translate(9 ${(top + bottom) / 2}) rotate(-90)` };
    root.append(svg("g", turned, label(0, 0, yAxis.title, "middle", "faint")));
  }
  return { root, x, y, toPixels: (points) => points.map(([a, b]) => [x(a), y(b)]) };
}

// A chart with one named row for each of `names`.
function createRowChart(names, xAxis, { rowHeight = 30, right = 20 } = {}) {
  const left = 20 + 8 * Math.max(...names.map((name) => shortenName(name).length));
  const height = 54 + rowHeight * names.length;
  const plot = chart(xAxis, createRowsAxis(names.length), { height, left, right });
  names.forEach((name, row) => {
    plot.root.append(addTitle(label(left - 10, plot.y(row), shortenName(name), "end"), name));
  });
  return plot;
}

function formatPath(points) {
  return `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;
}

function line(points, style, width = 2) {
  return svg("path", { d: formatPath(points), fill: "none", "stroke-width": width, ...style });
}

function bar(from, to, middle, height, fill) {
  const [x, width] = [Math.min(from, to), Math.abs(to - from)];
  return svg("rect", { x, y: middle - height / 2, width, height, fill });
}

function dot(cx, cy, r, style) {
  return svg("circle", { cx, cy, r, ...style });
}

// Each entry is a mark that fits 28 by 16, and its meaning.
function legend(entries) {
  const items = entries.map(([mark, meaning]) =>
    html("span", {}, svg("svg", { width: 28, height: 16 }, mark), meaning));
  return html("div", { class: "legend" }, ...items);
}

function createLineKey(style) {
  return line([[0, 8], [28, 8]], style);
}
