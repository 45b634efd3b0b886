// Draws one signal's abstract MDP, and describes each of its states.

const TOP_STATE_COUNT = 12;
const PANEL = { width: HALF_WIDTH, height: 330 };

function describeState(mdp, state) {
  const [queued, coming, held, nearing, age] = mdp.traffic[state].map((value) => formatNumber(value, 1));
  return `Green for ${age} s, with ${queued} queued and ${coming} about to arrive. ` +
    `At red, ${held} queued and ${nearing} about to arrive.`;
}

function describeAction(mdp, state) {
  const action = mdp.action[state];
  if (action < 0) return "ask the policy";
  return action === mdp.phase[state] ? "keep" : `go to phase ${action}`;
}

function createStateMark(mdp, state, [x, y], shade) {
  const r = 2 + 45 * Math.sqrt(mdp.share[state]);
  const keeps = mdp.action[state] === mdp.phase[state];
  const fill = `hsl(${keeps ? 202 : 30} 90% ${72 - 48 * shade}%)`;
  if (mdp.action[state] < 0) return dot(x, y, r, { fill: "white", stroke: COLOURS.grey });
  if (keeps) return dot(x, y, r, { fill, stroke: "white" });
  return svg("rect", { x: x - r, y: y - r, width: 2 * r, height: 2 * r, fill, stroke: "white" });
}

function createDiagram(mdp, states) {
  // Square roots spread out the short queues, where most decisions are made.
  const positions = mdp.traffic.map(([a, b, c, d]) => [Math.sqrt(c + d), Math.sqrt(a + b)]);
  const sqrtAxis = (side, title) => {
    const high = Math.ceil(Math.max(1, ...positions.map((position) => position[side])));
    return axis(0, high, title, Math.ceil(high / 7), (root) => formatNumber(root * root));
  };
  const corners = mdp.phases.map((_, phase) => [(phase % 2) * (FULL_WIDTH - HALF_WIDTH), (phase >> 1) * (PANEL.height + 24) + 24]);
  const root = svg("svg", { viewBox: `0 0 ${FULL_WIDTH} ${corners.at(-1)[1] + PANEL.height}`, role: "img", "aria-label": "States and transitions" });
  const plots = corners.map(([left, top], phase) => {
    const plot = chart(sqrtAxis(0, "Vehicles at red"), sqrtAxis(1, "Vehicles at green"), PANEL);
    root.append(populateElement(plot.root, { x: left, y: top, ...PANEL }, []));
    root.append(label(left + 62, top - 6, `Phase ${phase}: ${shortenName(mdp.phases[phase], 48)}`));
    return plot;
  });
  const at = (state) => {
    const [phase, [rootX, rootY]] = [mdp.phase[state], positions[state]];
    return [corners[phase][0] + plots[phase].x(rootX), corners[phase][1] + plots[phase].y(rootY)];
  };
  const arrows = svg("g", { "pointer-events": "none" });
  const showArrows = (from) => arrows.replaceChildren(...from.flatMap((state) =>
    mdp.onward[state].flatMap(([next, probability]) => [
      line([at(state), at(next)], { stroke: COLOURS.ink, "stroke-opacity": 0.45 }, 0.5 + 4 * probability),
      dot(...at(next), 2, { fill: COLOURS.ink }),
    ])));
  const ranked = [...states].sort((a, b) => mdp.value[b] - mdp.value[a]);
  for (const state of states) {
    const mark = createStateMark(mdp, state, at(state), ranked.indexOf(state) / ranked.length);
    mark.addEventListener("click", () => showArrows([state]));
    const outcome = `${describeAction(mdp, state)}; ${formatNumber(-mdp.value[state], 0)} vehicle-seconds to come`;
    root.append(addTitle(mark, `State ${state}. ${describeState(mdp, state)} Action: ${outcome}.`));
  }
  showArrows(states.slice(0, TOP_STATE_COUNT));
  root.append(arrows);
  return root;
}

function createTables(mdp, states) {
  const titles = ["State", "Phase", "Traffic", "Action", "Delay to come", "% of decisions", "Next states"];
  const row = (state) => html("tr", {},
    html("td", {}, `${state}`),
    html("td", {}, `${mdp.phase[state]}`),
    html("td", { class: "name" }, describeState(mdp, state)),
    html("td", {}, describeAction(mdp, state)),
    html("td", {}, formatNumber(-mdp.value[state], 0)),
    html("td", {}, formatNumber(100 * mdp.share[state], 2)),
    html("td", {}, mdp.onward[state].map(([next, probability]) => `${next} (${formatNumber(100 * probability, 0)}%)`).join(", ")));
  const head = () => html("thead", {}, html("tr", {}, ...titles.map((title) => html("th", {}, title))));
  const table = (rows) => html("div", { class: "wide" }, html("table", {}, head(), html("tbody", {}, ...rows.map(row))));
  const rest = states.slice(TOP_STATE_COUNT);
  const more = html("details", {}, html("summary", {}, `The other ${rest.length} states`), table(rest));
  return [table(states.slice(0, TOP_STATE_COUNT)), ...(rest.length ? [more] : [])];
}

function drawMdp(container) {
  const shown = html("figure");
  const show = (index) => {
    const mdp = DATA[index];
    const states = mdp.phase.map((_, state) => state).sort((a, b) => mdp.share[b] - mdp.share[a]);
    shown.replaceChildren(createDiagram(mdp, states), ...createTables(mdp, states));
  };
  container.append(html("div", { class: "controls" }, createSelect("Signal", DATA.map((mdp) => mdp.signal), 0, show)), shown);
  show(0);
}

drawAll({ mdp: drawMdp });
