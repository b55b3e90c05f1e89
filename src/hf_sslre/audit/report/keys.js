// Shortcuts act on the queue or on the table: the one with the focus, or else the one in sight.

function inSight(id) {
  const { top, bottom } = byId(id).getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function commandsInUse() {
  const panes = [["queue", queueCommands], ["review", tableCommands]].filter(([id]) => !byId(id).hidden);
  const seen = panes.filter(([id]) => inSight(id));
  return (seen.find(([id]) => byId(id).contains(document.activeElement)) ?? seen[0])?.[1];
}

document.onkeydown = (event) => {
  if (byId("picker").open || event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const command = key === "u" ? undo : key.length === 1 && commandsInUse()?.[key];
  if (!command || (event.repeat && !"jk".includes(key))) return; // A key held down decides nothing unseen.
  event.preventDefault();
  command();
};

showDecisions();
