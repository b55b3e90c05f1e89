// Decisions, one a row, in the form that `--checked` and `clean` read. The browser remembers them for these rows.

const ACTIONS = ["keep", "relabel", "unlabel", "drop"];
const storageKey = `hf-sslre-audit-${summary.fingerprint}`;
const onDecisions = []; // What to redraw after a change.
const onLoaded = [];
const undoStack = [];
let decisions = new Map();
let conflicts = [];
let remembered = true;

const relabel = (chosen) => ({ action: "relabel", relation: chosen.length === 1 ? chosen[0] : chosen });
const isSampled = (decision) => decision?.sampling_probability > 0;
const answerOf = ({ action, given, relation }) => (action === "keep" ? given : action === "relabel" ? asList(relation) : []);

function agree(first, second) {
  if (!first || !second) return !first && !second;
  return (first.action === "drop") === (second.action === "drop") && sameLabels(answerOf(first), answerOf(second));
}

function outcomeNodes(decision) {
  if (decision?.action === "relabel") return ["Now ", ...labelNodes(asList(decision.relation))];
  return [{ keep: "Kept as given", unlabel: "Label removed", drop: "Row dropped" }[decision?.action] ?? ""];
}

// A decision holds its row, so that it finds it in any file and shows in any report.
function decisionFor(row, choice) {
  if (choice.action === "relabel" && sameLabels(asList(choice.relation), row.given)) choice = { action: "keep" };
  const { sampling_probability, checked_before } = row.design ?? decisions.get(row.row) ?? {};
  const shown = { row: row.row, file_row: row.file_row, text: row.text, h: { pos: row.h }, t: { pos: row.t }, given: row.given };
  return { ...shown, ...choice, sampling_probability, checked_before };
}

// Format 1 decided on each label alone, and held no text. For a row that this report lacks, `parts` keeps those.
function fromFormat1(number, parts) {
  const row = rows.get(number);
  const given = row?.given ?? parts.map(({ label }) => label).filter(Boolean);
  const answers = (given.length ? given : [""]).flatMap((label) => {
    const part = parts.find((it) => (it.label ?? "") === label) ?? { action: "keep" };
    return answerOf({ ...part, given: label ? [label] : [] });
  });
  const distinct = [...new Set(answers)];
  const real = distinct.filter((label) => label !== summary.negative_label);
  const removal = parts.some(({ action }) => action === "drop") ? "drop" : given.length ? "unlabel" : "keep";
  const kept = distinct.length && sameLabels(distinct, given);
  const choice = kept ? { action: "keep" } : distinct.length ? relabel(real.length ? real : distinct) : { action: removal };
  return row ? decisionFor({ ...row, design: {} }, choice) : { row: number, file_row: number, given, ...choice, parts };
}

function parseDecisions(listed) {
  const isLabel = (label) => typeof label === "string" && label.trim();
  listed.forEach((it, place) => {
    const relation = asList(it?.relation);
    const hasAnswer = ACTIONS.includes(it?.action) && (it.action !== "relabel" || (relation.length && relation.every(isLabel)));
    const hasRow = it?.text === undefined || (isLabel(it.text) && [it.h?.pos, it.t?.pos, it.given].every(Array.isArray) && it.given.every(isLabel));
    if (!(hasAnswer && hasRow && Number.isInteger(it.row) && it.row >= 1 && it.row <= summary.rows)) {
      throw new Error(`its decision ${place + 1} is damaged`);
    }
  });
  const whole = listed.filter((it) => it.text !== undefined).map((it) => [it.row, { file_row: it.row, ...it }]);
  const old = [...Map.groupBy(listed.filter((it) => it.text === undefined), (it) => it.row)];
  return new Map([...old.map(([number, parts]) => [number, fromFormat1(number, parts)]), ...whole]);
}

function listDecisions() {
  return [...decisions.values()].sort((first, second) => first.row - second.row).flatMap((it) => it.parts ?? [it]);
}

function recallDecisions() {
  try {
    if (remembered) decisions = parseDecisions(JSON.parse(localStorage.getItem(storageKey) ?? "[]"));
  } catch {
    remembered = false;
  }
}

// `changes` are pairs of a row's number and its decision, or null for none.
function store(changes) {
  for (const [number, decision] of changes) decision ? decisions.set(number, decision) : decisions.delete(number);
  try {
    localStorage.setItem(storageKey, JSON.stringify(listDecisions()));
  } catch {
    remembered = false;
  }
  showDecisions();
}

// `goBack` shows the place where the change was made.
function change(changes, name, goBack) {
  recallDecisions();
  const earlier = changes.map(([number, decision]) => [number, decision, decisions.get(number) ?? null]);
  if (earlier.every(([, now, before]) => agree(now, before) && isSampled(now) === isSampled(before))) return;
  undoStack.push({ earlier, name, goBack });
  store(changes);
}

function decide(row, choice, goBack) {
  if (row.checked || (choice && !row.text)) return;
  change([[row.row, choice && decisionFor(row, choice)]], rowName(row), goBack);
}

function undo() {
  if (!undoStack.length) return;
  const { earlier, goBack } = undoStack.pop();
  recallDecisions();
  // What another tab has decided since stays.
  store(earlier.filter(([number, now]) => agree(now, decisions.get(number))).map(([number, , before]) => [number, before]));
  goBack?.();
}

function merge(name, text) {
  const file = JSON.parse(text);
  if (!Array.isArray(file?.decisions)) throw new Error("it is not a file of decisions");
  if (!(file.format_version <= content.formatVersion)) throw new Error("a later hf_sslre wrote it");
  if (file.fingerprint !== summary.fingerprint) throw new Error("it was made for other rows");
  recallDecisions();
  const theirs = [...parseDecisions(file.decisions).values()];
  const mine = (decision) => decisions.get(decision.row);
  const differing = theirs.filter((it) => mine(it) && !agree(it, mine(it)));
  const added = theirs.filter((it) => !mine(it) || (agree(it, mine(it)) && isSampled(it) && !isSampled(mine(it))));
  conflicts = [...conflicts.filter((it) => it.name !== name), ...differing.map((decision) => ({ name, decision }))];
  change(added.map((it) => [it.row, it]), `loading ${name}`);
  const same = theirs.length - added.length - differing.length;
  return `${name}: ${count(added.length)} added, ${count(same)} already here, ${count(differing.length)} in conflict.`;
}

function rowOf(decision) {
  return rows.get(decision.row) ?? { ...decision, h: decision.h?.pos, t: decision.t?.pos };
}

function conflictNode(conflict) {
  const { name, decision } = conflict;
  const mine = decisions.get(decision.row);
  const choose = (chosen) => () => {
    conflicts = conflicts.filter((other) => other !== conflict);
    const { sampling_probability, checked_before } = isSampled(decision) || !mine ? decision : mine;
    change([[decision.row, { ...chosen, sampling_probability, checked_before }]], rowName(decision), () => {
      conflicts.unshift(conflict);
      showDecisions();
    });
    showDecisions();
  };
  const here = mine ? [button(choose(mine), "Here: ", ...outcomeNodes(mine))] : [];
  const there = button(choose(decision), element("bdi", {}, name), ": ", ...outcomeNodes(decision));
  return element("li", {}, ...rowNodes(rowOf(decision)), element("div", { className: "toolbar" }, ...here, there));
}

function showDecisions() {
  const onWideScreens = (text) => element("span", { className: "wide" }, text);
  const place = remembered ? onWideScreens(", saved in this browser") : ", lost on leaving unless downloaded";
  byId("progress").replaceChildren(...(decisions.size ? [`${count(decisions.size)} decided`, place] : ["Nothing decided yet"]));
  byId("download").disabled = !decisions.size;
  byId("undo").disabled = !undoStack.length;
  byId("undo").replaceChildren("Undo", onWideScreens(undoStack.length ? ` ${undoStack.at(-1).name}` : ""));
  conflicts = conflicts.filter(({ decision }) => !agree(decision, decisions.get(decision.row)));
  byId("conflicts").hidden = !conflicts.length;
  byId("conflict-count").textContent = `${count(conflicts.length)} left; until you choose, the decision made here stands`;
  byId("conflict-list").replaceChildren(...conflicts.slice(0, 20).map(conflictNode));
  for (const redraw of onDecisions) redraw();
}

byId("download").onclick = () => {
  const file = { format_version: content.formatVersion, fingerprint: summary.fingerprint, decisions: listDecisions() };
  const href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 1)], { type: "application/json" }));
  element("a", { href, download: "decisions.json" }).click();
  byId("next-step").hidden = false;
  byId("next-step").scrollIntoView({ block: "nearest" });
};
byId("load").onclick = () => byId("files").click();
byId("files").onchange = async () => {
  const notes = [];
  for (const file of byId("files").files) {
    try {
      notes.push(merge(file.name, await file.text()));
    } catch (error) {
      notes.push(`${file.name} was not loaded: ${error instanceof SyntaxError ? "it is not JSON" : error.message}.`);
    }
  }
  byId("files").value = "";
  byId("loaded").textContent = notes.join(" ");
  for (const update of onLoaded) update();
  showDecisions();
  byId("loaded").scrollIntoView({ block: "nearest" });
};
byId("undo").onclick = onSingleClick(undo);
// Another tab on the same audit has decided something.
window.onstorage = () => {
  recallDecisions();
  showDecisions();
};
window.onbeforeunload = (event) => void (!remembered && decisions.size && event.preventDefault());

for (const [name, command] of Object.entries(content.commands)) byId(`command-${name}`).textContent = command;
byId("earlier-rounds").hidden = !summary.checked_rows;
recallDecisions();
