// Decisions, in the form that `hf-sslre clean` reads. The browser remembers them for these rows.

const storageKey = `hf-sslre-audit-${summary.fingerprint}`;
const decisionKey = (row, label) => `${row} ${label}`;
let decisions = new Map();
let remembered = true;

function recallDecisions() {
  try {
    const stored = JSON.parse(localStorage.getItem(storageKey) ?? "[]");
    decisions = new Map(stored.map((decision) => [decisionKey(decision.row, decision.label), decision]));
  } catch {
    remembered = false;
  }
}

const decisionOn = (suspect) => decisions.get(decisionKey(suspect.row, labels[suspect.label]));

// `choose` gives each suspect's {action, relation}, or null to undecide it.
function decide(chosen, choose) {
  for (const suspect of chosen) {
    const [row, label, choice] = [suspect.row, labels[suspect.label], choose(suspect)];
    if (choice) decisions.set(decisionKey(row, label), { row, label, ...choice });
    else decisions.delete(decisionKey(row, label));
  }
  try {
    localStorage.setItem(storageKey, JSON.stringify([...decisions.values()]));
  } catch {
    remembered = false;
  }
  showProgress();
}

function showProgress() {
  const place = remembered ? "saved in this browser" : "lost on leaving unless downloaded";
  byId("progress").textContent = decisions.size ? `${count(decisions.size)} decided, ${place}` : "Nothing decided yet";
  byId("download").disabled = !decisions.size;
}

byId("download").onclick = () => {
  const file = {
    format_version: content.formatVersion,
    fingerprint: summary.fingerprint,
    decisions: [...decisions.values()].sort((first, second) => first.row - second.row),
  };
  const href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 1)], { type: "application/json" }));
  element("a", { href, download: "decisions.json" }).click();
  byId("next-step").hidden = false;
};

byId("command").textContent = content.command;
recallDecisions();
showProgress();
