// Signal indications, and the controls shared by the views of the replays.

// Indications differ in thickness and lightness too, for readers who confuse red and green.
const ASPECTS = {
  green: { meaning: "green", colour: "#19c295", thickness: 1 },
  yielding: { meaning: "permissive green", colour: "#a5e8d3", thickness: 1 },
  yellow: { meaning: "yellow", colour: "#f2c200", thickness: 0.65 },
  red: { meaning: "red", colour: "#b3200e", thickness: 0.3 },
  off: { meaning: "off", colour: COLOURS.grey, thickness: 0.15 },
};
const ASPECT_OF_LETTER = {
  G: "green", g: "yielding", s: "yielding", y: "yellow", Y: "yellow", r: "red", u: "red",
};

// Returns the most permissive indication among `links`.
function getAspect(state, links) {
  const shown = links.map((link) => ASPECT_OF_LETTER[state[link]]);
  return ASPECTS[Object.keys(ASPECTS).find((name) => shown.includes(name)) ?? "off"];
}

// Merges consecutive switches into spans with a constant `getValue(state)`.
function mergeSpans(switches, seconds, getValue) {
  const spans = [];
  switches.forEach(([from, state], index) => {
    const [to, value] = [switches[index + 1]?.[0] ?? seconds, getValue(state)];
    if (spans.length && spans.at(-1).value === value) spans.at(-1).to = to;
    else spans.push({ from, to, value });
  });
  return spans;
}

function createAspectBars(switches, seconds, links, x, middle, height) {
  return mergeSpans(switches, seconds, (state) => getAspect(state, links)).map(({ from, to, value }) =>
    bar(x(from), x(to), middle, height * value.thickness, value.colour));
}

function createAspectLegend() {
  const { off, ...lit } = ASPECTS;
  return legend(Object.values(lit).map((aspect) =>
    [bar(0, 28, 8, 12 * aspect.thickness, aspect.colour), aspect.meaning]));
}

function createTimeAxis(scene) {
  const step = scene.seconds > 90 ? 30 : 10;
  const title = "Time since the start, min:s";
  return axis(0, scene.seconds || 1, title, step, (second) => formatClock(scene.from + second));
}

function getCentre(signal) {
  const mean = (column) => signal.lines.reduce((sum, stopLine) => sum + stopLine[column], 0) / signal.lines.length;
  return [mean(1), mean(2)];
}

// Returns the replays of the plan and the best other controller, with menus that mutate `replays`.
function selectReplayPair(scene, onChange) {
  const plan = scene.replays.filter((replay) => replay.controller === DATA.plan);
  const replays = [...new Set([...plan, ...scene.replays])].slice(0, 2);
  const names = scene.replays.map((replay) => replay.controller);
  const menus = scene.replays.length < 3 ? [] : replays.map((replay, side) =>
    createSelect(side ? "with" : "Compare", names, scene.replays.indexOf(replay), (selectedIndex) => {
      replays[side] = scene.replays[selectedIndex];
      onChange();
    }));
  return { replays, menus };
}
