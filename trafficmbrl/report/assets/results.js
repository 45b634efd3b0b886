// The charts of delay, queues and learning.

const LINE_COLOURS = ["blue", "orange", "green", "pink", "sky", "red", "wine", "olive"]
  .map((name) => COLOURS[name]);
const LINE_DASHES = ["none", "8 3", "2 2", "10 3 2 3"];
const PLAN_LINE = { stroke: COLOURS.ink, "stroke-dasharray": "none" };

function getLineStyle(controller) {
  const index = DATA.controllers.indexOf(controller);
  if (index < 0) return PLAN_LINE;
  const cycle = Math.floor(index / LINE_COLOURS.length); // a reused colour gets another dash
  return {
    stroke: LINE_COLOURS[index % LINE_COLOURS.length],
    "stroke-dasharray": LINE_DASHES[(Math.floor(index / 2) + cycle) % LINE_DASHES.length],
  };
}

function drawDelays(container, { outcomes, hasIntervals }) {
  // An interval from two seeds can dwarf every bar, so it may run off the axis.
  const longest = Math.max(...outcomes.map(({ delay }) => delay?.[0] ?? 0));
  const ends = outcomes.map(({ delay }) => Math.min(delay?.[2] ?? 0, 1.6 * longest));
  const title = `Delay per vehicle, s${hasIntervals ? ", with 95% intervals" : ""}`;
  const xAxis = fitAxis([longest, ...ends], title);
  const names = outcomes.map((result) => result.controller);
  const { root, x, y } = createRowChart(names, xAxis, { right: 190 });
  outcomes.forEach(({ controller, delay, failures }, row) => {
    if (!delay) {
      root.append(label(x(0) + 8, y(row), failures ? "every episode failed" : "no vehicles"));
      return;
    }
    const [mean, low, high] = delay;
    const colour = failures ? COLOURS.road : controller === DATA.plan ? "#a4adb6" : COLOURS.sky;
    root.append(bar(x(0), x(mean), y(row), 18, colour));
    let text = formatNumber(mean, 1);
    if (low !== null) {
      const span = [[x(Math.max(low, 0)), y(row)], [x(Math.min(high, xAxis.high)), y(row)]];
      root.append(line(span, { stroke: COLOURS.ink }, 1.5));
      for (const end of [low, high].filter((bound) => bound >= 0 && bound <= xAxis.high)) {
        root.append(bar(x(end) - 0.75, x(end) + 0.75, y(row), 9, COLOURS.ink));
      }
      text += ` ± ${formatNumber(high - mean, 1)}`;
    }
    const after = x(Math.min(high ?? mean, xAxis.high)) + 8;
    root.append(label(after, y(row), failures ? `${text}, ${failures} failed` : text, "start", "halo"));
  });
  container.append(root);
}

function smoothPoints(points) {
  const radius = Math.round(points.length / 60);
  return points.map(([at], index) => {
    const near = points.slice(Math.max(index - radius, 0), index + radius + 1);
    return [at, near.reduce((sum, point) => sum + point[1], 0) / near.length];
  });
}

function drawQueues(container, { outcomes }) {
  const series = outcomes.filter((result) => result.queues.length).map((result) => ({
    name: result.controller,
    style: getLineStyle(result.controller),
    points: smoothPoints(result.queues.map(([second, halted, outside]) => [second / 60, halted + outside])),
  }));
  if (!series.length) return container.append(note("No episode finished."));
  const points = series.flatMap((curve) => curve.points);
  const { root, toPixels } = chart(
    fitAxis(points.map((point) => point[0]), "Minutes since the start"),
    fitAxis(points.map((point) => point[1]), "Queued vehicles"),
  );
  for (const curve of series.toReversed()) {
    root.append(addTitle(line(toPixels(curve.points), curve.style, 1.6), curve.name));
  }
  container.append(root, legend(series.map((curve) => [createLineKey(curve.style), curve.name])));
}

function createCurveChart(curve, values, title) {
  const seconds = [...curve.validations, ...curve.local_time_loss].map((point) => point[0]);
  return chart(fitAxis(seconds, "Seconds of training"), fitAxis(values, title), {
    width: HALF_WIDTH, height: 260,
  });
}

function drawValidations(container, curve) {
  const { validations, plan_delay_s: planDelay } = curve;
  if (!validations.length) return container.append(note("The run ended before any check in SUMO."));
  const delays = [planDelay ?? 0, ...validations.map((point) => point[1])];
  const { root, x, y, toPixels } = createCurveChart(curve, delays, "Delay per vehicle, s");
  const [start, policy] = [{ fill: "white", stroke: COLOURS.blue, "stroke-width": 2 }, { fill: COLOURS.blue }];
  const keys = [[dot(14, 8, 4, start), "heuristic or pretrained"], [dot(14, 8, 4, policy), "learned policy"]];
  if (planDelay !== null) {
    const style = { ...PLAN_LINE, "stroke-dasharray": "6 4" };
    root.append(line([[x(0), y(planDelay)], [HALF_WIDTH - 20, y(planDelay)]], style, 1.5));
    keys.push([createLineKey(style), DATA.plan]);
  }
  root.append(line(toPixels(validations), { stroke: COLOURS.blue }, 1.5));
  validations.forEach(([second, delay], index) => {
    const name = curve.candidate_names[index] ?? "policy";
    const style = name.startsWith("policy") ? policy : start;
    root.append(addTitle(dot(x(second), y(delay), 4, style), `${name}: ${formatNumber(delay, 1)} s`));
  });
  container.append(root, legend(keys));
}

function drawLocalLoss(container, curve) {
  const points = curve.local_time_loss.filter((point) => point[1] !== null);
  if (!points.length) return container.append(note("The run ended before its first round."));
  const losses = points.map((point) => point[1]);
  const { root, toPixels } = createCurveChart(curve, losses, "Estimated time loss per signal, s/s");
  root.append(line(toPixels(points), { stroke: COLOURS.orange }));
  container.append(root);
}
