// The 2-D map: similar rows lie close, in the colour of their given label.

const MAP_MARGIN = 8;
const POINTER_REACH = 10;

const canvas = byId("map");
const points = content.map.map(([number, x, y]) => ({ row: rows.get(number), x, y }));
const isListed = (point) => point?.row.rank !== undefined && point.row.file_row !== null;

function pixelOf(point) {
  return [
    MAP_MARGIN + point.x * (canvas.clientWidth - 2 * MAP_MARGIN),
    MAP_MARGIN + point.y * (canvas.clientHeight - 2 * MAP_MARGIN),
  ];
}

function drawMap() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.strokeStyle = getComputedStyle(canvas).color;
  pen.lineWidth = 0.6;
  pen.globalAlpha = 0.8;
  for (const point of points) {
    pen.fillStyle = colourOf(point.row.given[0]);
    pen.beginPath();
    pen.arc(...point.pixel, points.length > 1500 ? 2.2 : 2.8, 0, 2 * Math.PI);
    pen.fill();
    if (point.row.flagged) pen.stroke();
  }
}

function pointAt(event) {
  const distance = ({ pixel: [x, y] }) => Math.hypot(x - event.offsetX, y - event.offsetY);
  const nearest = points.reduce((best, point) => (distance(point) <= distance(best) ? point : best), points[0]);
  return nearest && distance(nearest) <= POINTER_REACH ? nearest : null;
}

canvas.onpointermove = (event) => {
  const [point, tooltip] = [pointAt(event), byId("tooltip")];
  tooltip.hidden = !point;
  canvas.style.cursor = isListed(point) ? "pointer" : "";
  if (!point) return;
  tooltip.replaceChildren(...rowNodes(point.row));
  tooltip.style.left = `${Math.max(0, Math.min(event.offsetX, canvas.clientWidth - tooltip.offsetWidth + 16))}px`;
  tooltip.style.top = `${canvas.offsetTop + event.offsetY + 16}px`;
};
canvas.onpointerleave = () => (byId("tooltip").hidden = true);
canvas.onclick = (event) => {
  const point = pointAt(event);
  if (isListed(point)) jumpTo({ search: rowName(point.row), status: "all" });
};

const sampleNote = points.length < content.total ? `a sample of ${count(points.length)}; ` : "";
byId("map-note").textContent = `${sampleNote}similar rows lie close; flagged ones have a ring`;
new ResizeObserver(() => {
  for (const point of points) point.pixel = pixelOf(point);
  drawMap();
}).observe(canvas);
