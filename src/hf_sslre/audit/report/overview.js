// The headline and the charts. A click on a bar filters the table.

const CONFUSIONS_SHOWN = 200;

function showHeadline() {
  const strong = (text) => element("strong", {}, text);
  const flagged = `${count(summary.flagged_rows)} of ${count(summary.judged_rows)}`;
  let headline = ["Too few rows to judge"];
  let explanation = "No relation has enough rows, so nothing is flagged.";
  if (summary.label_free) {
    headline = ["The ", strong(count(summary.flagged_rows)), " most unusual rows"];
    explanation = `${flagged} rows are flagged. That share was chosen, and is no estimate of the noise.`;
  } else if (summary.noise_rate !== null) {
    headline = ["About ", strong(percent(summary.noise_rate, 1)), " of the labels look wrong"];
    explanation = `${flagged} rows are flagged. Click any bar to review its rows.`;
  }
  document.title = byId("source").textContent = ["Label audit", content.title].filter(Boolean).join(" · ");
  document.body.classList.toggle("label-free", summary.label_free);
  byId("headline").append(...headline);
  byId("explanation").textContent = explanation;
  const counts = [
    ["rows", summary.rows, "All rows of the file"],
    ["relations", relationIds.filter((id) => Object.hasOwn(summary.per_relation, labels[id])).length, "Without the negative label"],
    ["duplicates", summary.duplicate_rows, "Rows with the same text, entities and labels as an earlier one"],
    ["conflicts", summary.conflicts, "Entity pairs with more than one label in the same sentence"],
    ["unlabelled", summary.unlabelled_rows, "Rows without a label"],
  ];
  for (const [name, value, title] of counts) {
    byId("counts").append(element("div", { title }, element("dt", {}, name), element("dd", {}, count(value))));
  }
}

function barNode(name, share, figures, filters) {
  const fill = element("i", { className: "flagged", style: `width: ${percent(share, 1)}` });
  const parts = [element("span", { className: "name" }, ...name), element("span", { className: "track" }, fill)];
  return element("button", { onclick: () => jumpTo(filters) }, ...parts, ...figures);
}

function showRelations() {
  const judged = Object.entries(summary.per_relation).filter(([, entry]) => entry.noise_rate !== null);
  for (const [label, entry] of judged.sort(([, first], [, second]) => second.noise_rate - first.noise_rate)) {
    const given = labelIds.get(label);
    const figures = [
      element("b", {}, percent(entry.noise_rate)),
      element("span", { className: "muted" }, `${count(entry.flagged)} of ${count(entry.rows)}`),
    ];
    const filters = { given, status: entry.flagged ? "flagged" : "all" };
    byId("relations").append(barNode([labelNode(given)], entry.noise_rate, figures, filters));
  }
  if (summary.too_small.length) byId("too-small").textContent = `Too small to judge: ${summary.too_small.join(", ")}`;
}

function showConfusions() {
  const all = summary.confusions;
  for (const confusion of all.slice(0, CONFUSIONS_SHOWN)) {
    const [given, suggested] = [labelIds.get(confusion.given), labelIds.get(confusion.suggested)];
    const name = [labelNode(given), element("span", { className: "muted" }, " → "), labelNode(suggested)];
    const figures = [element("b", {}, count(confusion.rows))];
    byId("confusions").append(barNode(name, confusion.rows / all[0].rows, figures, { given, suggested }));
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
showConfusions();
showHistogram();
