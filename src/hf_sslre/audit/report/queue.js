// The review queue: a random sample, one row at a time. Only answers given here count for the noise rate, as the
// rows that a person picks from the table are mostly suspects.

const queue = content.queue.map((item) => ({ ...rows.get(item.row), ...item }));
const isAnswered = (row) => isSampled(decisions.get(row.row));
const firstOpen = (from) => {
  const place = queue.findIndex((row, index) => index >= from && !isAnswered(row));
  return place < 0 ? queue.length : place;
};
let queuePlace = firstOpen(0); // `queue.length` stands for the end.

function goInQueue(place) {
  queuePlace = Math.max(0, Math.min(place, queue.length));
  showQueue();
  byId("queue").focus({ preventScroll: true });
  const isTall = byId("queue").offsetHeight > innerHeight - byId("decision-bar").offsetHeight;
  byId("queue").scrollIntoView({ block: isTall ? "start" : "nearest" });
}

function answerInQueue(choice) {
  const place = queuePlace;
  if (place === queue.length) return;
  decide(queue[place], choice, () => goInQueue(place));
  goInQueue(choice ? firstOpen(place + 1) : place);
}

const queueCommands = {
  j: () => goInQueue(queuePlace + 1),
  k: () => goInQueue(queuePlace - 1),
  s: () => answerInQueue({ action: "keep" }),
  a: () => hasSuggestion(queue[queuePlace] ?? {}) && answerInQueue(relabel(queue[queuePlace].suggested)),
  x: () => answerInQueue({ action: "drop" }),
  l: (typed) => queue[queuePlace] && pickLabel(queue[queuePlace], answerInQueue, () => byId("queue").focus(), typed),
  n: () => byId("queue").querySelector("details")?.toggleAttribute("open"),
};

function showQueue() {
  const [row, answered] = [queue[queuePlace], queue.filter(isAnswered).length];
  const key = (name) => element("kbd", { ariaHidden: true }, name);
  const back = Object.assign(button(queueCommands.k, key("k"), "Back"), { disabled: !queuePlace });
  Object.assign(byId("queue-bar"), { max: queue.length, value: answered });
  byId("queue-place").textContent = `${row ? `${queuePlace + 1} of ${count(queue.length)} · ` : ""}${count(answered)} answered`;
  if (!row) {
    const open = queue.length - answered;
    byId("queue-row").replaceChildren(element("p", { className: "sentence" }, "That was the last row. Download the decisions to get the noise rate."));
    byId("queue-actions").replaceChildren(
      button(() => byId("download").click(), "Download decisions"),
      ...(open ? [button(() => goInQueue(firstOpen(0)), `See the ${count(open)} skipped`)] : []),
      back,
    );
    return;
  }
  const decision = decisions.get(row.row);
  const elsewhere = decision && !isAnswered(row) ? " (in the table; answer here for it to count in the sample)" : "";
  byId("queue-row").replaceChildren(
    sentenceNode(row),
    element("p", { id: "queue-given" }, "Given: ", ...labelNodes(row.given)),
    element("p", { className: "outcome" }, ...outcomeNodes(decision), elsewhere),
    reasonNode(row),
  );
  byId("queue-actions").replaceChildren(
    Object.assign(button(queueCommands.s, key("s"), row.given.length > 1 ? "The labels are right" : "The label is right"), { id: "queue-keep" }),
    Object.assign(pickerButton(queueCommands.l, key("l"), "Another label…"), { id: "queue-pick" }),
    Object.assign(button(queueCommands.j, key("j"), "Cannot tell"), { id: "queue-skip" }),
    back,
    ...(hasSuggestion(row) ? [Object.assign(button(queueCommands.a, key("a"), "It is ", ...labelNodes(row.suggested)), { id: "queue-accept" })] : []),
  );
}

byId("queue").hidden = !queue.length;
onDecisions.push(showQueue);
// Loaded decisions may answer the row on show.
onLoaded.push(() => (queuePlace = firstOpen(queuePlace)));
