// Binds the renderers to their elements in the report.

function bindRenderer(renderer, kind, items) {
  return (container) => renderer(container, items[container.closest(`[data-${kind}]`).dataset[kind]]);
}

function showCase(selectedIndex) {
  for (const [kind, shown] of [["case", selectedIndex], ["scene", DATA.cases[selectedIndex].scene]]) {
    for (const block of document.querySelectorAll(`[data-${kind}]:not([data-always])`)) {
      block.classList.toggle("elsewhere", Number(block.dataset[kind]) !== shown);
    }
  }
}

const caseMenu = document.getElementById("case");
caseMenu?.addEventListener("change", () => showCase(caseMenu.selectedIndex));
showCase(caseMenu?.selectedIndex ?? 0);

drawAll({
  delays: bindRenderer(drawDelays, "case", DATA.cases),
  map: bindRenderer(drawMap, "case", DATA.cases),
  queues: bindRenderer(drawQueues, "case", DATA.cases),
  timelines: bindRenderer(drawTimelines, "scene", DATA.scenes),
  corridor: bindRenderer(drawCorridor, "scene", DATA.scenes),
  validations: bindRenderer(drawValidations, "curve", DATA.curves),
  localLoss: bindRenderer(drawLocalLoss, "curve", DATA.curves),
  replay: bindRenderer(drawReplay, "scene", DATA.scenes),
});
