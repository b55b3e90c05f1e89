// The table of suspects: search, filters, sorting, paging and decisions.

const PAGE_ROWS = 50;

const suspects = content.suspects.map((suspect, rank) => {
  const entry = entries[suspect.entry];
  const words = [entry.pieces.map(([text]) => text).join(""), labels[entry.label], labels[suspect.suggested]];
  return { ...entry, ...suspect, rank, searchable: words.join("\n").toLowerCase() };
});

const STATUSES = {
  flagged: (suspect) => suspect.flagged,
  open: (suspect) => suspect.flagged && !decisionOn(suspect),
  decided: (suspect) => decisionOn(suspect),
  all: () => true,
};
const SORT_KEYS = { score: "score", row: "row", given: "label", suggested: "suggested" };
const DEFAULT_STATUS = content.totalFlagged ? "flagged" : "all";

const view = { sort: "score", descending: true, bin: null, current: 0, matches: [], accepted: [] };
const firstOnPage = () => view.current - (view.current % PAGE_ROWS);
const hasSuggestion = (suspect) => suspect.suggested !== suspect.label;
const accept = (suspect) => ({ action: "relabel", relation: labels[suspect.suggested] });
const canAccept = (suspect) => hasSuggestion(suspect) && !decisionOn(suspect);

function setFilters({ search = "", given = "", suggested = "", status = DEFAULT_STATUS, bin = null }) {
  for (const [id, value] of Object.entries({ search, given, suggested, status })) byId(id).value = value;
  view.bin = bin;
  filter();
}

function jumpTo(filters) {
  setFilters(filters);
  byId("review").scrollIntoView({ behavior: "smooth" });
}

function filter() {
  const [search, given, suggested, status] = ["search", "given", "suggested", "status"].map((id) => byId(id).value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (suspect, word) => (/^#\d+$/.test(word) ? word === `#${suspect.row}` : suspect.searchable.includes(word));
  const [key, sign] = [SORT_KEYS[view.sort], view.descending ? -1 : 1];
  view.matches = suspects
    .filter(STATUSES[status])
    .filter((suspect) => given === "" || suspect.label === +given)
    .filter((suspect) => suggested === "" || suspect.suggested === +suggested)
    .filter((suspect) => view.bin === null || suspect.bin === view.bin)
    .filter((suspect) => words.every((word) => has(suspect, word)))
    .sort((first, second) => sign * (first[key] - second[key]) || first.rank - second.rank);
  Object.assign(view, { current: 0, accepted: [] });
  byId("clear").hidden = !(search || given || suggested || status !== DEFAULT_STATUS || view.bin !== null);
  byId("clear").textContent = view.bin === null ? "Clear filters" : `Clear filters (scores ${binRange(view.bin)})`;
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.parentNode.ariaSort = button.dataset.sort !== view.sort ? null : view.descending ? "descending" : "ascending";
  }
  showPage();
}

function binRange(bin) {
  return [bin, bin + 1].map((edge) => (edge / content.histogram.flagged.length).toFixed(2)).join(" to ");
}

function showPage() {
  const [first, total] = [firstOnPage(), view.matches.length];
  const page = view.matches.slice(first, first + PAGE_ROWS);
  byId("rows").replaceChildren(...page.map((suspect, offset) => rowNode(suspect, first + offset)));
  byId("range").textContent = total
    ? `${count(first + 1)}–${count(first + page.length)} of ${count(total)}`
    : "No listed row matches";
  byId("previous").disabled = !first;
  byId("next").disabled = first + PAGE_ROWS >= total;
  showDecisions();
}

function rowNode(suspect, index) {
  const cell = (...children) => element("td", {}, ...children);
  return element(
    "tr",
    { onpointerdown: () => moveTo(index), onclick: () => moveTo(index) },
    cell(element("span", { className: "score" }, suspect.score.toFixed(2))),
    cell(sentenceNode(suspect), reasonNode(suspect)),
    cell(labelNode(suspect.label)),
    cell(hasSuggestion(suspect) ? labelNode(suspect.suggested) : "–"),
    cell(actionsNode(suspect), element("div", { className: "outcome" })),
  );
}

function reasonNode(suspect) {
  const neighbours = suspect.neighbours.map((position) => entries[position]);
  const having = (label) => `${neighbours.filter((other) => other.label === label).length} of ${neighbours.length}`;
  let reason = `${having(suspect.label)} nearest rows have the given label`;
  if (hasSuggestion(suspect)) reason += `, ${having(suspect.suggested)} the suggested one`;
  if (summary.label_free) reason = `more unusual than ${Math.floor(100 * suspect.score)}% of rows; see the nearest`;
  const measures = { vote: "neighbour vote", probability: "classifier", entailment: "description entailed" };
  const support = Object.entries(measures)
    .filter(([key]) => suspect[key] !== null)
    .map(([key, name]) => `${name} ${percent(suspect[key])}`);
  return element(
    "details",
    {},
    element("summary", {}, `#${suspect.row} · ${reason}`),
    element("p", {}, support.length ? `Support for the given label: ${support.join(", ")}.` : ""),
    element("ol", {}, ...neighbours.map((other) => element("li", {}, ...entryNodes(other)))),
  );
}

function actionsNode(suspect) {
  const record = (choice) => {
    decide([suspect], () => choice);
    showDecisions();
  };
  // A second click takes the decision back.
  const button = (text, choice) => {
    const node = element("button", { onclick: () => record(isChosen(suspect, choice) ? null : choice) }, text);
    return Object.assign(node, { choice });
  };
  const choices = [
    ["More…", null],
    ["Remove the label", { action: "unlabel" }],
    ["Drop the row", { action: "drop" }],
    ...labels.filter((label, id) => label && id !== suspect.label).map((relation) => [relation, { action: "relabel", relation }]),
    ["Undecide", null],
  ];
  const select = element("select", { ariaLabel: "Another decision" }, ...choices.map(([text]) => new Option(text)));
  select.onchange = () => {
    record(choices[select.selectedIndex][1]);
    select.selectedIndex = 0;
    select.blur();
  };
  const first = hasSuggestion(suspect) ? button("Accept", accept(suspect)) : button("Drop", { action: "drop" });
  return element("div", { className: "actions" }, first, button("Keep", { action: "keep" }), select);
}

function isChosen(suspect, choice) {
  const decision = decisionOn(suspect);
  return decision?.action === choice.action && decision.relation === choice.relation;
}

// Rows change in place, so that one never jumps from under the pointer and open neighbours stay open.
function showDecisions() {
  [...byId("rows").rows].forEach((node, offset) => {
    const suspect = view.matches[firstOnPage() + offset];
    const { action, relation } = decisionOn(suspect) ?? {};
    const states = {
      current: firstOnPage() + offset === view.current,
      "is-flagged": suspect.flagged,
      decided: Boolean(action),
      rejected: Boolean(action) && action !== "keep",
      dropped: action === "drop",
    };
    for (const [name, on] of Object.entries(states)) node.classList.toggle(name, on);
    for (const button of node.querySelectorAll(".actions button")) button.ariaPressed = isChosen(suspect, button.choice);
    const outcomes = { relabel: `Now ${relation}`, keep: "Kept as given", unlabel: "Label removed", drop: "Dropped" };
    node.querySelector(".outcome").textContent = outcomes[action] ?? "";
  });
  const open = view.matches.filter(canAccept).length;
  byId("accept-all").disabled = !open && !view.accepted.length;
  byId("accept-all").textContent = view.accepted.length
    ? `Undo accepting ${count(view.accepted.length)}`
    : `Accept all ${count(open)}`;
}

function moveTo(index) {
  const before = firstOnPage();
  view.current = Math.max(0, Math.min(index, view.matches.length - 1));
  if (firstOnPage() === before) showDecisions();
  else showPage();
}

function onKey(event) {
  const suspect = view.matches[view.current];
  if (!suspect || event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const currentNode = () => byId("rows").querySelector(".current");
  const decideAndMove = (choice) => {
    decide([suspect], () => choice);
    moveTo(view.current + 1);
  };
  const command = {
    j: () => moveTo(view.current + 1),
    k: () => moveTo(view.current - 1),
    a: () => hasSuggestion(suspect) && decideAndMove(accept(suspect)),
    s: () => decideAndMove({ action: "keep" }),
    x: () => decideAndMove({ action: "drop" }),
    u: () => decideAndMove(null),
    n: () => currentNode().querySelector("details").toggleAttribute("open"),
  }[event.key];
  if (!command) return;
  command();
  currentNode().scrollIntoView({ block: "nearest" });
}

function setUpTable() {
  for (const [id, text] of [["given", "Any given label"], ["suggested", "Any suggestion"]]) {
    byId(id).append(new Option(text, ""), ...labels.map((_, label) => new Option(labelName(label), label)));
  }
  for (const id of ["search", "given", "suggested", "status"]) byId(id).oninput = filter;
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.onclick = () => {
      const { sort } = button.dataset;
      Object.assign(view, { sort, descending: sort === view.sort ? !view.descending : sort === "score" });
      filter();
    };
  }
  for (const [id, step] of [["previous", -PAGE_ROWS], ["next", PAGE_ROWS]]) {
    byId(id).onclick = () => {
      moveTo(firstOnPage() + step);
      byId("review").scrollIntoView();
    };
  }
  byId("clear").onclick = () => setFilters({});
  byId("accept-all").onclick = () => {
    const undone = view.accepted.filter((suspect) => isChosen(suspect, accept(suspect)));
    view.accepted = view.accepted.length ? [] : view.matches.filter(canAccept);
    decide(undone, () => null);
    decide(view.accepted, accept);
    showDecisions();
  };
  document.onkeydown = onKey;
  // Another tab on the same audit has decided something.
  window.onstorage = () => {
    recallDecisions();
    showProgress();
    showDecisions();
  };
  if (suspects.length < content.total) {
    const listed = suspects.filter(STATUSES.flagged).length;
    const flagged = listed < content.totalFlagged ? `${count(listed)} of the` : "all";
    byId("limit").textContent =
      `This table holds the worst ${count(suspects.length)} of ${count(content.total)} labels, with ${flagged} ` +
      `${count(content.totalFlagged)} flagged ones. The counts above cover every row, and so does scores.jsonl.`;
  }
  setFilters({});
}

setUpTable();
