// The headline and the charts. A click on a bar filters the table.

const CONFUSIONS_SHOWN = 200;
const VOTERS_SHOWN = 200;

function showHeadline() {
  const strong = (text) => element("strong", {}, text);
  const flagged = `${count(summary.flagged_rows)} of ${count(summary.judged_rows)}`;
  const estimate = summary.estimated_noise;
  const nextStep = "Flags miss consistent mistakes, so they do not tell how many labels are wrong. To find out, answer the review queue.";
  let [headline, explanation] = [["Too few rows to judge"], "No relation has enough rows, so nothing is flagged."];
  if (estimate) {
    headline = ["About ", strong(percent(estimate.rate, 1)), " of the rows were mislabelled"];
    explanation = `95% interval ${interval(estimate)}, from a checked sample of ${count(summary.sampled_rows)}. ${flagged} rows are flagged.`;
  } else if (summary.label_free) {
    headline = ["The ", strong(count(summary.flagged_rows)), " most unusual rows"];
    explanation = `${flagged} rows are flagged. That share was chosen, and is no estimate of the noise.`;
  } else if (summary.judged_rows) {
    [headline, explanation] = [[strong(count(summary.flagged_rows)), ` of ${count(summary.judged_rows)} rows are flagged`], nextStep];
  }
  document.title = byId("source").textContent = ["Label audit", content.title].filter(Boolean).join(" · ");
  document.body.classList.toggle("label-free", summary.label_free);
  document.body.classList.toggle("long-labels", labels.some((label) => label.length > 10));
  byId("headline").append(...headline);
  byId("explanation").textContent = explanation;
  const counts = [
    ["rows", summary.rows, "All rows of the file"],
    ["relations", relations.filter((label) => Object.hasOwn(summary.per_relation, label)).length, "Without the negative label"],
    ["checked", summary.checked_rows, "Rows that a person has checked"],
    ["duplicates", summary.duplicate_rows, "Rows with the same text, entities and labels as an earlier one"],
    ["conflicts", summary.conflicts, "Entity pairs with more than one label in the same sentence"],
    ["unlabelled", summary.unlabelled_rows, "Rows without a label"],
  ];
  for (const [name, value, title] of counts) {
    byId("counts").append(element("div", { title }, element("dt", {}, name), element("dd", {}, count(value))));
  }
}

// Without `filters`, the bar is no button.
function barNode(name, share, figure, note, filters, fill = "flagged") {
  return element(
    filters ? "button" : "div",
    { className: "bar", onclick: filters && (() => jumpTo(filters)) },
    element("span", { className: "name" }, ...name),
    element("span", { className: "track" }, element("i", { className: fill, style: `width: ${percent(share, 1)}` })),
    element("b", {}, figure),
    element("span", { className: "muted" }, note),
  );
}

function showRelations() {
  const judged = Object.entries(summary.per_relation).filter(([, entry]) => entry.noise_rate !== null);
  for (const [given, entry] of judged.sort(([, first], [, second]) => second.noise_rate - first.noise_rate)) {
    const filters = { given, status: entry.flagged ? "flagged" : "all" };
    const note = `${count(entry.flagged)} of ${count(entry.rows)}`;
    byId("relations").append(barNode(labelNodes(given ? [given] : []), entry.noise_rate, percent(entry.noise_rate), note, filters));
  }
  if (summary.too_small.length) byId("too-small").append("Too small to judge: ", ...labelNodes(summary.too_small));
}

function showEstimates() {
  const kinds = [["By relation", summary.estimated_noise_by_relation, labelNode], ["By source", summary.estimated_noise_by_source, (name) => element("bdi", {}, name)]];
  for (const [heading, estimates, nameNode] of kinds) {
    const worstFirst = Object.entries(estimates).sort(([, first], [, second]) => second.rate - first.rate);
    const bars = worstFirst.map(([name, it]) => barNode([nameNode(name)], it.rate, percent(it.rate), interval(it)));
    if (bars.length) byId("estimates").append(element("h3", {}, heading), ...bars);
  }
  byId("estimates-card").hidden = !byId("estimates").children.length;
}

function showSources() {
  const voters = Object.entries(summary.voters).sort(([, first], [, second]) => second.votes - first.votes);
  const weights = Object.entries(summary.weights).sort(([, first], [, second]) => second - first);
  const bar = (name, ...figures) => barNode([element("bdi", {}, name)], ...figures, undefined, "reliable");
  if (weights.length) byId("sources").append(element("h3", {}, "Evidence, by its weight on this file"));
  for (const [name, weight] of weights) byId("sources").append(bar(name, Math.max(weight, 0) / (weights[0][1] || 1), weight.toFixed(2), ""));
  if (voters.length) byId("sources").append(element("h3", {}, "Voters, by the share of their votes that the audit believes"));
  for (const [name, voter] of voters.slice(0, VOTERS_SHOWN)) {
    const title = Object.entries(voter.labels ?? {}).map(([label, it]) => `${label}: ${percent(it.accuracy)} of ${count(it.votes)}`).join("\n");
    byId("sources").append(Object.assign(bar(name, voter.accuracy, percent(voter.accuracy), `${count(voter.votes)} votes`), { title }));
  }
  const rest = voters.length - VOTERS_SHOWN;
  if (rest > 0) byId("sources").append(element("p", { className: "note" }, `${count(rest)} smaller ones are in summary.json.`));
  byId("sources-card").hidden = !byId("sources").children.length;
}

function showConfusions() {
  const all = summary.confusions;
  for (const { given, suggested, rows: times } of all.slice(0, CONFUSIONS_SHOWN)) {
    const name = [labelNode(given), element("span", { className: "muted" }, " → "), labelNode(suggested)];
    byId("confusions").append(barNode(name, times / all[0].rows, count(times), "", { given, suggested }));
  }
  const rest = all.length - CONFUSIONS_SHOWN;
  const note = rest > 0 ? `${count(rest)} rarer ones are in summary.json.` : all.length ? "" : "No correction is suggested.";
  byId("confusions").append(element("p", { className: "note" }, note));
}

function showHistogram() {
  const { flagged, trusted } = content.histogram;
  const totals = flagged.map((rows, bin) => rows + trusted[bin]);
  totals.forEach((total, bin) => {
    const height = Math.sqrt(total / Math.max(...totals));
    const part = (className, rows) => element("i", { className, style: `height: ${percent((height * rows) / (total || 1), 2)}` });
    const title = `Scores ${binRange(bin)}: ${count(total)} rows, ${count(flagged[bin])} flagged`;
    const properties = { title, ariaLabel: title, onclick: () => jumpTo({ bin, status: "all" }) };
    byId("histogram").append(element("button", properties, part("flagged", flagged[bin]), part("trusted", trusted[bin])));
  });
}

showHeadline();
showRelations();
showEstimates();
showSources();
showConfusions();
showHistogram();
