// The dialog that chooses another label by typing or tapping. While it is open, no key is a shortcut.

const CHOICES_SHOWN = 200;

// `done` gets the choice, or null to undecide. `after` runs when the dialog closes, with or without a choice.
function pickLabel(row, done, after, typed = "") {
  const [dialog, search] = [byId("picker"), byId("picker-search")];
  const decision = decisions.get(row.row);
  const current = decision && answerOf(decision).length ? answerOf(decision) : row.given;
  const invented = [...decisions.values()].flatMap((it) => asList(it.relation));
  const known = [...new Set([...content.choices, ...invented])];
  const close = () => {
    dialog.close();
    after();
  };
  const finish = (choice) => {
    close();
    done(choice);
  };
  const choose = (label) => {
    const beside = byId("picker-add").checked && label !== summary.negative_label;
    const others = beside ? current.filter((other) => other !== label && other !== summary.negative_label) : [];
    finish(relabel([...others, label]));
  };

  const plain = (text) => text.toLowerCase().replace(/[\s_]+/g, " ").trim();
  let onlyMatch = null;
  search.oninput = () => {
    const query = plain(search.value);
    const matches = known.filter((label) => plain(label).includes(query));
    const exact = matches.find((label) => plain(label) === query);
    onlyMatch = query && (exact ?? (matches.length === 1 ? matches[0] : null));
    const options = matches.slice(0, CHOICES_SHOWN).map((label) => {
      return Object.assign(button(() => choose(label), labelNode(label)), { className: label === onlyMatch ? "match" : "" });
    });
    const fresh = search.value.trim();
    if (query && !exact) options.push(button(() => choose(fresh), "New label: ", element("bdi", {}, fresh)));
    byId("picker-labels").replaceChildren(...options);
  };
  // Enter never guesses between labels, and never makes a new one of a typing error.
  search.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (onlyMatch) choose(onlyMatch);
    else byId("picker-labels").firstChild.focus();
  };
  dialog.oncancel = (event) => {
    event.preventDefault();
    close();
  };

  const without = (label) => button(() => finish(relabel(current.filter((other) => other !== label))), "Remove ", labelNode(label));
  byId("picker-actions").replaceChildren(
    ...(current.length > 1 ? current.map(without) : []),
    ...(row.given.length ? [button(() => finish({ action: "unlabel" }), current.length > 1 ? "Remove all labels" : "Remove the label")] : []),
    button(() => finish({ action: "drop" }), "Drop the row"),
    ...(decision ? [button(() => finish(null), "Undecide")] : []),
    button(close, "Cancel"),
  );
  byId("picker-row").replaceChildren(...rowNodes(row));
  byId("picker-add").checked = false;
  search.value = typed;
  search.oninput();
  dialog.showModal();
  // On a phone, the keyboard would cover the labels.
  (typed || !matchMedia("(pointer: coarse)").matches ? search : byId("picker-row")).focus();
}

// Typing on such a button starts the search, as it would in a list.
function pickerButton(open, ...children) {
  const node = Object.assign(button(() => open(""), ...children), { ariaHasPopup: "dialog" });
  node.onkeydown = (event) => {
    if (!/^\S$/u.test(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    open(event.key);
  };
  return node;
}
