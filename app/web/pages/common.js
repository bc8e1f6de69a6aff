/* exported data, byId, element, shape, percent, copyText, bars, wdlBar */
"use strict";

/** What the program has put into this page. */
const data = JSON.parse(document.getElementById("data").textContent);

const byId = (id) => document.getElementById(id);
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;

/** Sets attributes and adds children. A string becomes text, and null is left out. */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function shape(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Copies a node's text. Where the browser forbids that, the text is left selected. */
async function copyText(button, node) {
  const label = button.textContent;
  if (node.select) node.select();
  else getSelection().selectAllChildren(node);
  try {
    await navigator.clipboard.writeText(node.value || node.textContent);
    button.textContent = "Copied";
  } catch (error) {
    button.textContent = "Selected";
  }
  button.disabled = true;
  setTimeout(() => Object.assign(button, {textContent: label, disabled: false}), 1200);
}

/** Draws rows of [label, share, isFaint]. */
function bars(rows) {
  return element("div", {class: "bars"}, rows.flatMap(([label, share, isFaint]) => [
    element("span", {}, label),
    element("div", {class: isFaint ? "track faint" : "track"},
      element("span", {style: `width: ${100 * share}%`})),
    element("span", {}, percent(share)),
  ]));
}

/** Draws the chances that White wins, draws and loses. */
function wdlBar(wdl) {
  const label = ["White wins", "draw", "Black wins"]
    .map((outcome, i) => `${outcome} ${percent(wdl[i], 0)}`).join(", ");
  return element("div", {class: "wdl", role: "img", title: label, "aria-label": label},
    wdl.map((share) => element("span", {style: `flex: ${1000 * share} 0 0`},
      share >= 0.12 ? percent(share, 0) : "")));
}
