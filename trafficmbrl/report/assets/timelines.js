// The indications of one signal over time, under two controllers.

// Groups the indices of links whose indications are identical in every replay.
function groupLinks(switches) {
  const states = switches.map(([, state]) => state);
  const links = [...(states[0] ?? "")].map((_, link) => link);
  return [...Map.groupBy(links, (link) => states.map((state) => state[link]).join("")).values()];
}

function formatLinks(links) {
  const runs = [];
  for (const link of links) {
    if (runs.at(-1)?.[1] === link - 1) runs.at(-1)[1] = link;
    else runs.push([link, link]);
  }
  const ranges = runs.map(([first, last]) => (first === last ? first : `${first}–${last}`));
  return `${links.length > 1 ? "Links" : "Link"} ${ranges.join(", ")}`;
}

function createTimeline(scene, signal, replay, groups) {
  const switches = replay.switches[signal];
  const names = ["Phase", ...groups.map(formatLinks)];
  const { root, x, y } = createRowChart(names, createTimeAxis(scene), { rowHeight: 20 });
  const getPhaseIndex = (state) => scene.signals[signal].phases.indexOf(state);
  for (const { from, to, value } of mergeSpans(switches, scene.seconds, getPhaseIndex)) {
    if (value < 0) continue;
    root.append(addTitle(bar(x(from), x(to), y(0), 16, "#4a5561"), `Phase ${value}, ${formatNumber(to - from)} s`));
    if (x(to) - x(from) > 9) root.append(label(x((from + to) / 2), y(0), value, "middle", "inverse"));
  }
  groups.forEach((links, row) => {
    root.append(...createAspectBars(switches, scene.seconds, links, x, y(row + 1), 14));
  });
  return html("figure", {}, html("figcaption", {}, replay.controller), root);
}

function drawTimelines(container, scene) {
  const controlled = [...scene.signals.keys()].filter((index) => scene.replays[0].switches[index].length);
  if (!controlled.length) return container.append(note("No signal is under control."));
  const middle = scene.corridor[scene.corridor.length >> 1]?.signal;
  let signal = controlled.includes(middle) ? middle : controlled[0];
  const figures = html("div");
  const { replays, menus } = selectReplayPair(scene, show);
  function show() {
    const groups = groupLinks(replays.flatMap((replay) => replay.switches[signal]));
    figures.replaceChildren(...replays.map((replay) => createTimeline(scene, signal, replay, groups)));
  }
  const names = controlled.map((index) => scene.signals[index].name);
  const signals = createSelect("Signal", names, controlled.indexOf(signal), (selectedIndex) => {
    signal = controlled[selectedIndex];
    show();
  });
  container.append(html("div", { class: "controls" }, signals, ...menus), figures, createAspectLegend());
  show();
}
