// The table of suspects: search, filters, sorting, paging and decisions.

const PAGE_ROWS = 50;
const FILTERS = ["search", "given", "suggested", "status"];
const STATUSES = {
  flagged: (row) => row.flagged,
  open: (row) => row.flagged && !decisions.has(row.row),
  decided: (row) => decisions.has(row.row),
  all: () => true,
};
const SORT_KEYS = {
  score: (row) => row.score ?? -1,
  row: (row) => row.row,
  given: (row) => labels.indexOf(row.given[0]),
  suggested: (row) => labels.indexOf(row.suggested?.[0]),
};
const DEFAULT_STATUS = summary.flagged_rows ? "flagged" : "all";

const view = { sort: "score", descending: true, bin: null, current: 0, matches: [] };
const firstOnPage = () => view.current - (view.current % PAGE_ROWS);
const currentNode = () => byId("rows").rows[view.current - firstOnPage()];
const canAccept = (row) => hasSuggestion(row) && !row.checked && !decisions.has(row.row);

function setFilters({ search = "", given = "", suggested = "", status = DEFAULT_STATUS, bin = null }) {
  for (const [id, value] of Object.entries({ search, given, suggested, status })) byId(id).value = value;
  view.bin = bin;
  filter();
}

function jumpTo(filters) {
  setFilters(filters);
  byId("review").focus({ preventScroll: true });
  byId("review").scrollIntoView();
}

function filter() {
  const [search, given, suggested, status] = FILTERS.map((id) => byId(id).value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (row, word) => {
    row.searchable ??= [row.text ?? "", ...row.given, ...(row.suggested ?? [])].join("\n").toLowerCase();
    return /^#\d+$/.test(word) ? word === rowName(row) : row.searchable.includes(word);
  };
  // A decision may come from another audit of these rows, which listed others.
  const unlisted = [...decisions.values()].map(rowOf).filter((row) => row.rank === undefined);
  const [key, sign] = [SORT_KEYS[view.sort], view.descending ? -1 : 1];
  view.matches = [...suspects, ...unlisted]
    .filter(STATUSES[status])
    .filter((row) => given === "" || row.given.includes(given))
    .filter((row) => suggested === "" || row.byLabel?.includes(suggested))
    .filter((row) => view.bin === null || row.bin === view.bin)
    .filter((row) => words.every((word) => has(row, word)))
    .sort((first, second) => sign * (key(first) - key(second)));
  view.current = 0;
  byId("clear").hidden = !(search || given || suggested || status !== DEFAULT_STATUS || view.bin !== null);
  byId("clear").textContent = view.bin === null ? "Clear filters" : `Clear filters (scores ${binRange(view.bin)})`;
  for (const node of document.querySelectorAll("[data-sort]")) {
    node.parentNode.ariaSort = node.dataset.sort !== view.sort ? null : view.descending ? "descending" : "ascending";
  }
  showPage();
}

function binRange(bin) {
  return [bin, bin + 1].map((edge) => (edge / content.histogram.flagged.length).toFixed(2)).join(" to ");
}

function showPage() {
  const [first, total] = [firstOnPage(), view.matches.length];
  const page = view.matches.slice(first, first + PAGE_ROWS);
  byId("rows").replaceChildren(...page.map((row, offset) => tableRowNode(row, first + offset)));
  byId("range").textContent = total
    ? `${count(first + 1)}–${count(first + page.length)} of ${count(total)}`
    : "No listed row matches";
  byId("previous").disabled = !first;
  byId("next").disabled = first + PAGE_ROWS >= total;
  showTableDecisions();
}

function tableRowNode(row, index) {
  const cell = (...children) => element("td", {}, ...children);
  const node = element(
    "tr",
    { tabIndex: -1 },
    cell(element("span", { className: "score" }, row.score?.toFixed(2) ?? "–")),
    cell(sentenceNode(row), reasonNode(row)),
    cell(...labelNodes(row.given)),
    cell(...(hasSuggestion(row) ? labelNodes(row.suggested) : ["–"])),
    cell(element("div", { className: "actions" }, ...actionNodes(row)), element("div", { className: "outcome" })),
  );
  for (const type of ["focusin", "pointerdown"]) node.addEventListener(type, () => moveTo(index));
  return node;
}

function actionNodes(row) {
  if (row.checked) return ["Checked"];
  if (!row.text) return [button(() => decideInTable(row, null), "Undecide")];
  const choiceButton = (text, choice) => Object.assign(button(() => decideInTable(row, choice), text), { choice });
  return [
    hasSuggestion(row) ? choiceButton("Accept", relabel(row.suggested)) : choiceButton("Drop", { action: "drop" }),
    choiceButton("Keep", { action: "keep" }),
    pickerButton((typed) => pickInTable(row, typed), "More…"),
  ];
}

function decideInTable(row, choice) {
  decide(row, choice, () => view.matches.includes(row) && focusRow(view.matches.indexOf(row)));
}

function pickInTable(row, typed) {
  if (row.text && !row.checked) pickLabel(row, (choice) => decideInTable(row, choice), () => currentNode().focus(), typed);
}

// Rows change in place, so that one never jumps from under the pointer and open neighbours stay open.
function showTableDecisions() {
  [...byId("rows").rows].forEach((node, offset) => {
    const row = view.matches[firstOnPage() + offset];
    const decision = decisions.get(row.row);
    const states = {
      current: firstOnPage() + offset === view.current,
      "is-flagged": Boolean(row.flagged),
      decided: Boolean(decision),
      rejected: Boolean(decision) && decision.action !== "keep",
      dropped: decision?.action === "drop",
    };
    for (const [name, on] of Object.entries(states)) node.classList.toggle(name, on);
    for (const control of node.querySelectorAll(".actions button")) {
      if (control.choice) control.ariaPressed = agree(decision, { given: row.given, ...control.choice });
    }
    node.querySelector(".outcome").replaceChildren(...outcomeNodes(decision));
  });
  const open = view.matches.filter(canAccept).length;
  Object.assign(byId("accept-all"), { disabled: !open, textContent: `Accept all ${count(open)}` });
}

function moveTo(index) {
  const before = firstOnPage();
  view.current = Math.max(0, Math.min(index, view.matches.length - 1));
  if (firstOnPage() === before) showTableDecisions();
  else showPage();
}

function focusRow(index) {
  moveTo(index);
  currentNode()?.focus({ preventScroll: true });
  currentNode()?.scrollIntoView({ block: "nearest" });
}

function decideAndMove(choose) {
  const row = view.matches[view.current];
  if (!row || !choose(row)) return;
  decideInTable(row, choose(row));
  focusRow(view.current + 1);
}

const tableCommands = {
  j: () => focusRow(view.current + 1),
  k: () => focusRow(view.current - 1),
  s: () => decideAndMove(() => ({ action: "keep" })),
  a: () => decideAndMove((row) => hasSuggestion(row) && relabel(row.suggested)),
  x: () => decideAndMove(() => ({ action: "drop" })),
  l: () => view.matches.length && pickInTable(view.matches[view.current], ""),
  n: () => currentNode()?.querySelector("details")?.toggleAttribute("open"),
};

function setUpTable() {
  for (const [id, text] of [["given", "Any given label"], ["suggested", "Any suggestion"]]) {
    byId(id).append(new Option(text, ""), ...labels.map((label) => new Option(label, label)));
  }
  for (const id of FILTERS) byId(id).oninput = filter;
  for (const node of document.querySelectorAll("[data-sort]")) {
    node.onclick = () => {
      const { sort } = node.dataset;
      Object.assign(view, { sort, descending: sort === view.sort ? !view.descending : sort === "score" });
      filter();
    };
  }
  for (const [id, step] of [["previous", -PAGE_ROWS], ["next", PAGE_ROWS]]) {
    byId(id).onclick = () => {
      focusRow(firstOnPage() + step);
      byId("review").scrollIntoView();
    };
  }
  byId("clear").onclick = () => setFilters({});
  byId("accept-all").onclick = () => {
    recallDecisions();
    const open = view.matches.filter(canAccept);
    change(open.map((row) => [row.row, decisionFor(row, relabel(row.suggested))]), `accepting ${count(open.length)}`);
  };
  // After Back, a browser may put earlier values into the filters without telling them.
  window.onpageshow = () => {
    recallDecisions();
    filter();
    showDecisions();
  };
  if (suspects.length < content.total) {
    const listed = suspects.filter(STATUSES.flagged).length;
    const flagged = listed < summary.flagged_rows ? `${count(listed)} of the` : "all";
    byId("limit").textContent =
      `This table holds ${count(suspects.length)} of ${count(content.total)} rows, with ${flagged} ` +
      `${count(summary.flagged_rows)} flagged ones, and every decided row. The counts above cover every row, and so does scores.jsonl.`;
  }
  onDecisions.push(showTableDecisions);
  onLoaded.push(filter);
  setFilters({});
}

setUpTable();
