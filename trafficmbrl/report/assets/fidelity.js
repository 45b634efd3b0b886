// The plots of a fidelity check.

const MAX_ERROR_ROWS = 25;
const LOCAL_RUNS = {
  replayed: { fill: "none", stroke: COLOURS.blue, "stroke-width": 2 },
  sampled: { fill: COLOURS.orange, "fill-opacity": 0.85 },
};

function createDiagonalChart(range, xTitle, yTitle) {
  const size = { width: HALF_WIDTH, height: 400 };
  const plot = chart({ ...range, title: xTitle }, { ...range, title: yTitle }, size);
  const ends = plot.toPixels([[range.low, range.low], [range.high, range.high]]);
  plot.root.append(line(ends, { stroke: COLOURS.grey, "stroke-dasharray": "5 4" }, 1));
  return plot;
}

function drawTotals(container) {
  const rows = [["sumo", "SUMO", COLOURS.grey], ["replayed", "Replayed", COLOURS.blue], ["sampled", "Sampled", COLOURS.orange]];
  const losses = rows.map(([run]) => DATA.network[run].time_loss);
  const xAxis = fitAxis(losses, "Total time loss, seconds a second");
  const { root, x, y } = createRowChart(rows.map((row) => row[1]), xAxis, { right: 70 });
  losses.forEach((loss, row) => {
    root.append(bar(x(0), x(loss), y(row), 18, rows[row][2]));
    root.append(label(x(loss) + 8, y(row), formatNumber(loss, 2), "start", "halo"));
  });
  container.append(root);
}

function drawAgreement(container) {
  const { measure } = container.dataset;
  const marks = Object.keys(LOCAL_RUNS)
    .flatMap((run) => DATA.regions.map((region) =>
      ({ run, signal: region.signal, actual: region.sumo[measure], local: region[run][measure] })))
    .filter(({ actual, local }) => actual !== null && local !== null);
  if (!marks.length) return container.append(note("Too few vehicles queued to measure it."));
  const range = fitAxis(marks.flatMap(({ actual, local }) => [actual, local]));
  const { root, x, y } = createDiagonalChart(range, "SUMO", "Local model");
  for (const { run, signal, actual, local } of marks) {
    const title = `${signal}: ${formatNumber(actual, 2)} in SUMO, ${formatNumber(local, 2)} ${run}`;
    root.append(addTitle(dot(x(actual), y(local), 4.5, { ...LOCAL_RUNS[run], "pointer-events": "all" }), title));
  }
  container.append(root, legend(Object.entries(LOCAL_RUNS).map(([run, style]) => [dot(14, 8, 4.5, style), run])));
}

function drawErrors(container) {
  const shown = DATA.regions.slice(0, MAX_ERROR_ROWS);
  const errors = shown.flatMap((region) => [region.vehicle_error, region.predictor_error]);
  const xAxis = fitAxis(errors, "Local time loss less SUMO's, seconds a second");
  const { root, x, y } = createRowChart(shown.map((region) => region.signal), xAxis, { right: 150 });
  shown.forEach(({ vehicle_error: vehicle, predictor_error: predictor, sumo }, row) => {
    root.append(addTitle(bar(x(0), x(vehicle), y(row) - 5.5, 10, COLOURS.blue), formatSigned(vehicle, 2)));
    root.append(addTitle(bar(x(0), x(predictor), y(row) + 5.5, 10, COLOURS.orange), formatSigned(predictor, 2)));
    if (!sumo.time_loss) return;
    const percent = formatSigned((100 * (vehicle + predictor)) / sumo.time_loss, 0);
    root.append(label(FULL_WIDTH - 4, y(row), `together ${percent}%`, "end"));
  });
  container.append(root, legend([
    [bar(0, 28, 8, 10, COLOURS.blue), "the vehicle model's"],
    [bar(0, 28, 8, 10, COLOURS.orange), "the predictor's"],
  ]));
  if (shown.length < DATA.regions.length) {
    container.append(note(`These are the worst ${shown.length} of ${DATA.regions.length} signals.`));
  }
}

function drawReliability(container) {
  const { bins } = DATA.network.calibration[container.dataset.kind];
  const { root, x, y, toPixels } = createDiagonalChart(axis(0, 1), "Predicted probability", "Observed frequency");
  const maxSteps = Math.max(...bins.map((bin) => bin[2]));
  if (bins.length) root.append(line(toPixels(bins), { stroke: COLOURS.blue }, 1));
  for (const [probability, frequency, steps] of bins) {
    const mark = dot(x(probability), y(frequency), 2.5 + 7 * Math.sqrt(steps / maxSteps), { fill: COLOURS.blue });
    root.append(addTitle(mark, `${formatNumber(steps)} steps`));
  }
  container.append(root);
}

function drawHorizon(container) {
  const { error } = container.dataset;
  const policies = Object.entries(DATA.horizons);
  const colours = [COLOURS.blue, COLOURS.orange, COLOURS.green];
  const curves = policies.map(([name, errors], index) => [name, errors[error], { stroke: colours[index] }]);
  if (error === "reward") {
    curves.push(["no change", policies[0][1].unchanged_reward, { stroke: COLOURS.grey, "stroke-dasharray": "5 4" }]);
  }
  const toPoints = (errors) => errors.map((value, step) => [(step + 1) * DATA.interval_s, 100 * value]);
  const all = curves.flatMap((curve) => toPoints(curve[1]));
  const axes = ["Seconds ahead", "Mean error, %"].map((title, side) => fitAxis(all.map((point) => point[side]), title));
  const { root, toPixels } = chart(...axes, { width: HALF_WIDTH });
  root.append(...curves.map(([, errors, style]) => line(toPixels(toPoints(errors)), style)));
  container.append(root, legend(curves.map(([name, , style]) => [createLineKey(style), name])));
}

drawAll({
  totals: drawTotals, horizon: drawHorizon, agreement: drawAgreement, errors: drawErrors, reliability: drawReliability,
});
