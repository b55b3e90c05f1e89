"use strict";

const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const { summary, labels } = content;

// By `row`, the line in scores.jsonl. A suspect is a row with its evidence.
const rows = new Map(content.rows.map((row) => [row.row, { ...row, text: content.texts[row.text] }]));
const suspects = content.suspects.map((suspect, rank) => Object.assign(rows.get(suspect.row), suspect, { rank }));

const count = (number) => number.toLocaleString("en");
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const interval = ({ low, high }) => `${percent(low)} to ${percent(high)}`;
const asList = (relation) => [relation ?? []].flat();
const sameLabels = (first, second) => first.length === second.length && first.every((label) => second.includes(label));
const rowName = (row) => (row.file_row === null ? "added" : `#${row.file_row}`);
const hasSuggestion = (row) => Boolean(row.suggested?.length) && row.flagged && !sameLabels(row.suggested, row.given);

// Strings among the children become text nodes, never markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// The second click of a double click would land on whatever took the button's place.
const onSingleClick = (action) => (event) => event.detail > 1 || action(event);
const button = (action, ...children) => element("button", { type: "button", onclick: onSingleClick(action) }, ...children);

const relations = labels.filter((label) => label !== summary.negative_label);
const colours = new Map(
  relations.map((label, turn) => [label, `oklch(${[0.62, 0.75, 0.53][turn % 3]} 0.15 ${(255 + 137.5 * turn) % 360})`]),
);
const colourOf = (label) => colours.get(label) ?? "#98a1b0";

// <bdi> keeps a right-to-left label from reordering its neighbours. A long one may wrap after a slash.
function labelNode(label) {
  const dot = element("i", { className: "dot", style: `background: ${colourOf(label)}` });
  const words = label.split(/(?<=\/)|(?=\()/).flatMap((word) => [word, element("wbr")]);
  return element("span", { className: "label" }, dot, element("bdi", {}, ...words));
}

const labelNodes = (given) => (given.length ? given.flatMap((label) => [" ", labelNode(label)]).slice(1) : ["(no label)"]);

// Offsets count code points, as Array.from does. A string's own indices count an emoji twice.
function sentenceNode({ text, h, t }) {
  if (!text) return element("div", { className: "sentence muted" }, "This report does not hold the row's text.");
  const characters = Array.from(text);
  const edges = [...new Set([0, ...h, ...t, characters.length])].sort((first, second) => first - second);
  const pieces = edges.slice(1).map((end, place) => {
    const covers = ([from, to]) => from <= edges[place] && edges[place] < to;
    const [piece, role] = [characters.slice(edges[place], end).join(""), (covers(h) ? "h" : "") + (covers(t) ? "t" : "")];
    return role ? element("mark", { className: role }, piece) : piece;
  });
  return element("div", { className: "sentence" }, ...pieces);
}

function rowNodes(row) {
  const note = ` · ${rowName(row)}${row.flagged ? " · flagged" : ""}`;
  return [sentenceNode(row), element("div", { className: "muted" }, ...labelNodes(row.given), note)];
}

const REASONS = new Map([
  ["neighbours", "similar rows favour another label"],
  ["classifier", "the classifier favours another label"],
  ["spans", "similar entities and words between them favour another label"],
  ["co-training", "the label fits the sentence, but the pair itself favours another"],
  ["model", "the trained model favours another label"],
  ["student", "a model trained on the corrected labels favours another"],
  ["checked", "the checked rows favour another label"],
  ["words", "the words near the entities favour another label"],
  ["wording", "the wording does not seem to state the label"],
  ["names", "the entities' names favour another label"],
  ["types", "the entity types favour another label"],
  ["entailment", "the descriptions favour another label"],
  ["votes", "the votes favour another label"],
]);

function reasonFor(row) {
  if (row.checked) return ["checked by a person"];
  if (summary.label_free) return [`more unusual than ${Math.floor(100 * row.score)}% of rows`];
  if (!row.flagged) return ["not flagged"];
  const [source, , against] = row.evidence[0] ?? [];
  const reason = against > 0 ? (REASONS.get(source) ?? `“${source}” favours another label`) : "the evidence as a whole";
  return ["flagged: ", reason, ...(row.given.length > 1 ? [" (on ", element("bdi", {}, row.worst), ")"] : [])];
}

function reasonNode(row) {
  if (!row.evidence) return element("div", { className: "note" }, rowName(row));
  const support = row.evidence.map(([source, probability, against]) => {
    const side = against > 0 ? "against it" : against < 0 ? "for it" : "no weight";
    return `${source} ${probability === null ? "" : `${percent(probability)} `}(${side})`;
  });
  return element(
    "details",
    {},
    element("summary", {}, `${rowName(row)} · `, ...reasonFor(row)),
    element("p", {}, ...(support.length ? ["Support for ", element("bdi", {}, row.worst), `: ${support.join(", ")}.`] : [])),
    element("ol", { ariaLabel: "Nearest rows" }, ...row.neighbours.map((other) => element("li", {}, ...rowNodes(rows.get(other))))),
  );
}
