// Paints one frame of a replay. A view is a centre and the metres across the canvas.

const LANE_WIDTH_M = 3.2;
const VEHICLE = { length: 4.5, width: 1.9, haltedSpeed: 0.3 };
const VEHICLE_COLOURS = { moving: "#2b8fd6", halted: COLOURS.ink };
const MAX_METRES_FOR_STOP_LINES = 1500; // wider, a junction's lamps would hide its queues

// Returns the geometry that is the same in every frame.
function buildStaticLayers(scene) {
  const roads = [...Map.groupBy(scene.roads, (road) => road[0])].map(([lanes, group]) =>
    [lanes, new Path2D(group.map(([, shape]) => formatPath(shape)).join(""))]);
  const lamps = scene.signals.map((signal) =>
    [...Map.groupBy(signal.lines, ([, x, y]) => `${x} ${y}`).values()].map((lines) =>
      ({ x: lines[0][1], y: lines[0][2], links: lines.map(([link]) => link) })));
  return { roads, lamps };
}

// Uses the displacement nearest in time, so that a halted vehicle stays aligned with its lane.
function getHeading(xs, ys, row) {
  const moved = (from) => [xs[from + 1] - xs[from], ys[from + 1] - ys[from]];
  for (let offset = 0; offset < xs.length; offset++) {
    for (const [dx, dy] of [moved(row - offset), moved(row + offset)]) {
      const metres = Math.hypot(dx, dy);
      if (metres > 1.5) return [dx / metres, dy / metres];
    }
  }
  return [0, 0];
}

function paintVehicles(context, tracks, second, view, pixel) {
  const paths = { moving: new Path2D(), halted: new Path2D() };
  const counts = { moving: 0, halted: 0 };
  const isTiny = VEHICLE.length < 2 * pixel;
  for (const [seconds, xs, ys] of tracks) {
    if (second < seconds[0] || second > seconds.at(-1) || seconds.length < 2) continue;
    const row = Math.min(findRow(seconds, second), seconds.length - 2);
    const [dx, dy, dt] = [xs, ys, seconds].map((column) => column[row + 1] - column[row]);
    const fraction = (second - seconds[row]) / dt;
    const [x, y] = [xs[row] + fraction * dx, ys[row] + fraction * dy];
    const kind = Math.hypot(dx, dy) / dt < VEHICLE.haltedSpeed ? "halted" : "moving";
    counts[kind]++;
    if (Math.max(Math.abs(x - view.x), Math.abs(y - view.y)) > view.metres) continue;
    const [east, north] = isTiny ? [0, 0] : getHeading(xs, ys, row);
    // SUMO gives the front bumper, and the round ends add half a width each.
    const [front, back] = [VEHICLE.width / 2, VEHICLE.length - VEHICLE.width / 2];
    paths[kind].moveTo(x - east * front, y - north * front);
    paths[kind].lineTo(x - east * back + 0.01, y - north * back);
  }
  context.lineWidth = Math.max(VEHICLE.width, 2.5 * pixel);
  for (const [kind, path] of Object.entries(paths)) {
    context.strokeStyle = VEHICLE_COLOURS[kind];
    context.stroke(path);
  }
  return counts;
}

// Red is a square and the rest are discs, so that colour isn't needed to tell them apart.
function paintLamps(context, lamps, replay, second, pixel) {
  const radius = Math.max(1.4, 2 * pixel);
  replay.switches.forEach((switches, signal) => {
    const state = switches.findLast(([from]) => from <= second)?.[1];
    for (const { x, y, links } of state ? lamps[signal] : []) {
      const aspect = getAspect(state, links);
      context.fillStyle = (aspect === ASPECTS.yielding ? ASPECTS.green : aspect).colour;
      context.beginPath();
      if (aspect === ASPECTS.red) context.rect(x - radius, y - radius, 2 * radius, 2 * radius);
      else context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fill();
    }
  });
}

// Returns how many vehicles are moving and halted in the whole network.
function paintFrame(canvas, layers, replay, tracks, second, view) {
  const context = canvas.getContext("2d");
  const [scale, pixel] = [canvas.width / view.metres, view.metres / HALF_WIDTH];
  context.reset();
  context.setTransform(scale, 0, 0, -scale, canvas.width / 2 - view.x * scale, canvas.height / 2 + view.y * scale);
  context.lineJoin = "round";
  context.strokeStyle = COLOURS.road;
  for (const [lanes, path] of layers.roads) {
    context.lineWidth = Math.max(lanes * LANE_WIDTH_M, pixel);
    context.stroke(path);
  }
  context.lineCap = "round";
  const counts = paintVehicles(context, tracks, second, view, pixel);
  if (view.metres <= MAX_METRES_FOR_STOP_LINES) paintLamps(context, layers.lamps, replay, second, pixel);
  return counts;
}

function createFrameLegend() {
  const vehicle = (stroke) => line([[8, 8], [20, 8]], { stroke, "stroke-linecap": "round" }, 6);
  return legend([
    [vehicle(VEHICLE_COLOURS.moving), "moving"],
    [vehicle(VEHICLE_COLOURS.halted), "halted"],
    [dot(14, 8, 5, { fill: ASPECTS.green.colour }), "green for some turn from the lane"],
    [dot(14, 8, 5, { fill: ASPECTS.yellow.colour }), "yellow"],
    [bar(9, 19, 8, 10, ASPECTS.red.colour), "red (lamps show when zoomed in)"],
  ]);
}
