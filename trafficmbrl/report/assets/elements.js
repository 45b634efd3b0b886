"use strict";
// Builds elements. Strings always become text nodes, so no name is ever read as markup.

const DATA = JSON.parse(document.getElementById("data").textContent);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function html(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function label(x, y, text, anchor = "start", kind = "") {
  const alignment = { "text-anchor": anchor, "dominant-baseline": "central" };
  return svg("text", { x, y, ...alignment, class: kind }, text);
}

function addTitle(element, title) {
  element.append(svg("title", {}, title));
  return element;
}

function note(text) {
  return html("p", { class: "note" }, text);
}

function shortenName(name, length = 24) {
  return name.length > length ? `${name.slice(0, length - 9)}…${name.slice(-8)}` : name;
}

function createSelect(caption, names, selectedIndex, onChange) {
  const select = html("select", {}, ...names.map((name) => html("option", {}, name)));
  select.selectedIndex = selectedIndex;
  select.addEventListener("change", () => onChange(select.selectedIndex));
  return html("label", {}, `${caption} `, select);
}

function button(caption, onClick, attributes = {}) {
  const element = html("button", { type: "button", ...attributes }, caption);
  element.addEventListener("click", onClick);
  return element;
}

// Passes each element marked data-draw to its renderer. One failure does not stop the others.
async function drawAll(renderers) {
  const containers = [...document.querySelectorAll("[data-draw]")];
  await Promise.all(containers.map(async (container) => {
    try {
      await renderers[container.dataset.draw](container);
    } catch (error) {
      console.error(error);
      container.append(html("p", { class: "warning" }, `This browser couldn't draw it: ${error}`));
    }
  }));
  document.body.dataset.drawn = "";
}
