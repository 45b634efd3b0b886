// Two replays side by side, with one clock and one view.

const REPLAY_SPEEDS = [1, 2, 5, 10, 20];
const JUNCTION_VIEW_M = 260;
const CLOSEST_VIEW_M = 40;

function enablePanAndZoom(canvas, view, zoom, onChange) {
  const metresPerPixel = () => view.metres / canvas.clientWidth;
  const toWorld = (event) => [
    view.x + (event.offsetX - canvas.clientWidth / 2) * metresPerPixel(),
    view.y - (event.offsetY - canvas.clientHeight / 2) * metresPerPixel(),
  ];
  let dragOrigin = null;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    dragOrigin = toWorld(event);
  });
  canvas.addEventListener("lostpointercapture", () => (dragOrigin = null));
  canvas.addEventListener("pointermove", (event) => {
    if (!dragOrigin) return;
    const [x, y] = toWorld(event);
    view.x += dragOrigin[0] - x;
    view.y += dragOrigin[1] - y;
    onChange();
  });
  canvas.addEventListener("dblclick", (event) => zoom(0.5, ...toWorld(event)));
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the page
    event.preventDefault();
    zoom(Math.exp(Math.max(-30, Math.min(event.deltaY, 30)) / 100), ...toWorld(event));
  }, { passive: false });
}

// Returns the controls. `onTime` gets the second of the replay whenever it changes.
function createPlaybackControls(scene, onTime) {
  const slider = html("input", {
    type: "range", min: 0, max: scene.seconds, step: "any", value: 0, "aria-label": "Time",
  });
  const time = html("output", {}, formatClock(scene.from));
  let [speed, request] = [5, null];
  function seek(second) {
    slider.value = second;
    time.textContent = formatClock(scene.from + slider.valueAsNumber);
    onTime(slider.valueAsNumber);
  }
  function advance(now, before = now) {
    // A hidden tab gets no frames, and shouldn't skip ahead on its return.
    seek(slider.valueAsNumber + (speed * Math.min(now - before, 250)) / 1000);
    request = requestAnimationFrame((next) => advance(next, now));
    if (slider.valueAsNumber >= scene.seconds) pause();
  }
  function pause() {
    cancelAnimationFrame(request);
    [request, toggle.textContent] = [null, "Play"];
  }
  function play() {
    if (slider.valueAsNumber >= scene.seconds) seek(0);
    [request, toggle.textContent] = [requestAnimationFrame(advance), "Pause"];
  }
  const toggle = button("Play", () => (request === null ? play() : pause()), { class: "play" });
  slider.addEventListener("input", () => seek(slider.valueAsNumber));
  const names = REPLAY_SPEEDS.map((factor) => `${factor}×`);
  const speeds = createSelect("Speed", names, REPLAY_SPEEDS.indexOf(speed), (selectedIndex) => {
    speed = REPLAY_SPEEDS[selectedIndex];
  });
  return html("div", { class: "controls" }, toggle, slider, time, speeds);
}

async function drawReplay(container, scene) {
  const [width, height] = scene.size;
  const fullView = { x: width / 2, y: height / 2, metres: 1.06 * Math.max(width, height, CLOSEST_VIEW_M) };
  const views = [fullView, ...scene.signals.map(getCentre).map(([x, y]) => ({ x, y, metres: JUNCTION_VIEW_M }))];
  const first = 1 + (scene.corridor[scene.corridor.length >> 1]?.signal ?? -1);
  const [view, layers] = [{ ...views[first] }, buildStaticLayers(scene)];
  let second = 0;

  const { replays, menus } = selectReplayPair(scene, load);
  const screens = replays.map(() => {
    const pixels = Math.round(HALF_WIDTH * Math.min(devicePixelRatio, 2));
    const canvas = html("canvas", { width: pixels, height: pixels, role: "img", "aria-label": "Replay" });
    enablePanAndZoom(canvas, view, zoom, paint);
    return { canvas, caption: html("figcaption") };
  });
  async function load() {
    const shown = await Promise.all(replays.map(async (replay) => ({ replay, tracks: await getTracks(replay.map) })));
    shown.forEach((loaded, side) => Object.assign(screens[side], loaded));
    paint();
  }
  function paint() {
    for (const { canvas, caption, replay, tracks } of screens.filter((screen) => screen.replay)) {
      const { moving, halted } = paintFrame(canvas, layers, replay, tracks, second, view);
      const countText = `${formatNumber(halted)} of ${formatNumber(moving + halted)} vehicles in the network are halted`;
      caption.replaceChildren(replay.controller, html("small", {}, countText));
    }
  }
  function zoom(factor, x = view.x, y = view.y) {
    const metres = Math.min(Math.max(view.metres * factor, CLOSEST_VIEW_M), 2 * fullView.metres);
    const ratio = metres / view.metres;
    Object.assign(view, { x: x + (view.x - x) * ratio, y: y + (view.y - y) * ratio, metres });
    paint();
  }
  function goTo(selectedIndex) {
    Object.assign(view, views[selectedIndex]);
    paint();
  }

  container.append(
    html("div", { class: "controls" },
      ...menus,
      createSelect("Go to", ["Whole network", ...scene.signals.map((signal) => signal.name)], first, goTo),
      button("+", () => zoom(1 / 1.6), { "aria-label": "Zoom in" }),
      button("−", () => zoom(1.6), { "aria-label": "Zoom out" })),
    html("div", { class: "pair" }, ...screens.map((screen) => html("figure", {}, screen.caption, screen.canvas))),
    createPlaybackControls(scene, (now) => {
      second = now;
      paint();
    }),
    createFrameLegend(),
  );
  await load();
}
