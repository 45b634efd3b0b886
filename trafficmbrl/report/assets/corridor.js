// The time-space diagram.

async function createTimeSpaceDiagram(scene, replay) {
  const tracks = await getTracks(replay.corridor);
  const height = Math.min(300 + 28 * scene.corridor.length, 600);
  const yAxis = axis(0, scene.corridorLength, "Distance along the corridor, m");
  const { root, x, y } = chart(createTimeAxis(scene), yAxis, { height, right: 150 });
  const paths = tracks.map(([seconds, metres]) =>
    formatPath(Array.from(seconds, (second, row) => [x(second), y(metres[row])])));
  root.append(svg("path", {
    d: paths.join(""), class: "trajectories",
    fill: "none", stroke: "#33414f", "stroke-width": 0.7, "stroke-opacity": 0.7,
  }));
  let lastLabelY = Infinity;
  for (const { signal, at, links } of scene.corridor) {
    // Just past the stop line, so that the first vehicle in the queue stays visible.
    root.append(...createAspectBars(replay.switches[signal], scene.seconds, links, x, y(at) - 3, 8));
    lastLabelY = Math.min(y(at) - 3, lastLabelY - 13);
    const { name } = scene.signals[signal];
    root.append(addTitle(label(x(scene.seconds) + 6, lastLabelY, shortenName(name, 19), "start", "faint"), name));
  }
  return html("figure", {}, html("figcaption", {}, replay.controller), root);
}

async function drawCorridor(container, scene) {
  const figures = html("div");
  const { replays, menus } = selectReplayPair(scene, show);
  async function show() {
    figures.replaceChildren(...(await Promise.all(replays.map((replay) => createTimeSpaceDiagram(scene, replay)))));
  }
  container.append(html("div", { class: "controls" }, ...menus), figures, createAspectLegend());
  await show();
}
