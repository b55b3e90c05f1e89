"use strict";

const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const { summary, labels, entries } = content;
const labelIds = new Map(labels.map((label, id) => [label, id]));

const count = (number) => number.toLocaleString("en");
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const labelName = (id) => labels[id] || "(no label)";

// Strings among the children become text nodes, never markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const relationIds = labels.map((_, id) => id).filter((id) => labels[id] && labels[id] !== summary.negative_label);
const colours = labels.map(() => "#98a1b0");
relationIds.forEach((id, turn) => {
  colours[id] = `oklch(${[0.62, 0.75, 0.53][turn % 3]} 0.15 ${(255 + 137.5 * turn) % 360})`;
});

// A long label may wrap after a slash, and before a bracket.
function labelNode(id) {
  const dot = element("i", { className: "dot", style: `background: ${colours[id]}` });
  const words = labelName(id).split(/(?<=\/)|(?=\()/).flatMap((word) => [word, element("wbr")]);
  return element("span", {}, dot, ...words);
}

function sentenceNode(entry) {
  const pieces = entry.pieces.map(([text, role]) => (role ? element("mark", { className: role }, text) : text));
  return element("div", { className: "sentence" }, ...pieces);
}

function entryNodes(entry) {
  const note = ` · #${entry.row}${entry.flagged ? " · flagged" : ""}`;
  return [sentenceNode(entry), element("div", { className: "muted" }, labelNode(entry.label), note)];
}
