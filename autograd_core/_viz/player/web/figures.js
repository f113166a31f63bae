/* An array as a heat map with its channels apart, and a histogram. */

const ABOVE = [240, 140, 50],
  BELOW = [74, 144, 226],
  COMPLEX = [58, 168, 118],
  FAULT = [163, 13, 111];
const LONGEST_ROW = 64,
  SEAM = 3,
  FEW_CELLS = 36;

const colourOf = (array, place) => {
  const size = array.sizes[place];
  if (!isFinite(size)) return FAULT;
  const hue =
    array.isComplex && array.cells[place].endsWith("j") ? COMPLEX : size < 0 ? BELOW : ABOVE;
  return hue.map((x) => Math.round(255 - ((255 - x) * Math.abs(size)) / array.peak));
};

/* The rows and columns of a plane. A long vector wraps. */
const planeOf = ({ counts }) =>
  counts.length > 1
    ? counts.slice(-2)
    : [Math.ceil(counts[0] / LONGEST_ROW), Math.min(counts[0], LONGEST_ROW)];

const addNumbers = (parent, array, pick) => {
  const [rows, columns] = planeOf(array);
  const planes = add(parent, "div", "ag-planes");
  let grid;
  array.cells.forEach((text, place) => {
    if (place % (rows * columns) === 0) {
      grid = add(planes, "div", "ag-map");
      grid.style.gridTemplateColumns = `repeat(${columns},auto)`;
    }
    const cell = add(grid, "b", isFinite(array.sizes[place]) ? "" : "ag-fault", text);
    cell.style.background = `rgb(${colourOf(array, place)})`;
    cell.onclick = () => {
      planes.querySelector(".ag-picked")?.classList.remove("ag-picked");
      cell.classList.add("ag-picked");
      pick(place);
    };
  });
};

const addHeatMap = (parent, array, pick, [mostWide, mostHigh], mostCell) => {
  const [rows, columns] = planeOf(array);
  const count = Math.ceil(array.cells.length / (rows * columns));
  /* Planes stand in a grid of about the room's shape, and of four axes, one example to a row if they fit. */
  const even = clamp(
    Math.round(Math.sqrt((count * rows * mostWide) / (columns * mostHigh))),
    1,
    count,
  );
  const channels = array.counts.length > 3 ? array.counts.at(-3) : 0;
  const across =
    channels > 1 && channels <= 2 * even && even <= 2 * channels
      ? channels
      : Math.ceil(count / Math.ceil(count / even));
  const down = Math.ceil(count / across);
  const seam = Math.max(across, down) > 12 ? 1 : SEAM;
  const fitting = [(mostWide / across - seam) / columns, (mostHigh / down - seam) / rows].map((x) =>
    clamp(x, 0.05, mostCell),
  );
  /* Cells are square, unless that would leave a long, thin matrix as a line. */
  const [wide, high] = [columns, rows].map((n, axis) =>
    Math.max(
      smallest(fitting),
      Math.min(fitting[axis], (count > 1 ? 4 : mostCell * 2) / n, mostCell),
    ),
  );
  const [tileWide, tileHigh] = [columns * wide + seam, rows * high + seam];
  const holder = add(parent, "div", "ag-heat");
  const canvas = add(holder, "canvas");
  const size = [across * tileWide - seam, down * tileHigh - seam];
  const sharpness = Math.max(2, devicePixelRatio);
  [canvas.width, canvas.height] = size.map((n) => Math.ceil(n * sharpness));
  [canvas.style.width, canvas.style.height] = size.map((n) => n + "px");
  const boxOf = (place) => {
    const plane = Math.floor(place / (rows * columns));
    const [row, column] = [Math.floor(place / columns) % rows, place % columns];
    return [
      (plane % across) * tileWide + column * wide,
      Math.floor(plane / across) * tileHigh + row * high,
      wide,
      high,
    ];
  };
  const pen = canvas.getContext("2d");
  const paint = (place) => {
    const [x, y] = boxOf(place);
    const [left, top, right, bottom] = [x, y, x + wide, y + high].map((n) =>
      Math.round(n * sharpness),
    );
    pen.fillStyle = `rgb(${colourOf(array, place)})`;
    pen.fillRect(left, top, Math.max(right - left, 1), Math.max(bottom - top, 1));
  };
  array.cells.forEach((_, place) => paint(place));
  pen.strokeStyle = "#8792a288";
  for (let plane = 0; plane < count; plane++) {
    const [x, y] = boxOf(plane * rows * columns);
    pen.strokeRect(
      ...[x + 0.25, y + 0.25, tileWide - seam - 0.5, tileHigh - seam - 0.5].map(
        (n) => n * sharpness,
      ),
    );
  }
  /* A cell may be smaller than a pixel, and no other may cover a NaN. */
  array.sizes.forEach((x, place) => isFinite(x) || paint(place));

  const mark = add(holder, "i", "ag-mark");
  canvas.onclick = (event) => {
    const frame = canvas.getBoundingClientRect();
    const [x, y] = [event.clientX - frame.left, event.clientY - frame.top];
    const [tileX, tileY] = [
      clamp(Math.floor(x / tileWide), 0, across - 1),
      clamp(Math.floor(y / tileHigh), 0, down - 1),
    ];
    const column = clamp(Math.floor((x - tileX * tileWide) / wide), 0, columns - 1);
    const row = clamp(Math.floor((y - tileY * tileHigh) / high), 0, rows - 1);
    const place = ((tileY * across + tileX) * rows + row) * columns + column;
    if (place >= array.cells.length) return;
    ["left", "top", "width", "height"].forEach(
      (side, at) => (mark.style[side] = boxOf(place)[at] + "px"),
    );
    mark.style.display = "block";
    pick(place);
  };
};

/* Each letter is the height of a bar, from "a" for none to "z" for the tallest. */
const addHistogram = (parent, array) => {
  const line = add(parent, "div", "ag-histogram");
  line.title =
    "Histogram of " +
    (array.isComplex ? "the sizes of " : "") +
    (array.sample ? `${commas(array.sample)} elements, evenly spread` : "all elements");
  add(line, "small", "", array.range[0]);
  const svg = addSvg(line, "svg", {
    viewBox: `0 0 ${array.bars.length} 25`,
    preserveAspectRatio: "none",
  });
  addSvg(svg, "path", {
    d: [...array.bars].map((bar, x) => `M${x},25h.9v${97 - bar.charCodeAt(0)}h-.9z`).join(""),
  });
  add(line, "small", "", array.range[1]);
};

/* `picture` is an entry of the page's pictures, or the text of a scalar. `room` is in pixels. */
const addFigure = (parent, caption, picture, room, enlarge) => {
  const figure = add(parent, "div", "ag-figure");
  if (typeof picture === "string") {
    add(add(figure, "div", "ag-map"), "b", /NaN|inf/.test(picture) ? "ag-fault" : "", picture);
    add(figure, "div", "ag-caption", caption);
    return;
  }
  const array = (picture.read ??= readArray(picture));
  figure.style.setProperty("--room", room[0] + "px");
  const em = parseFloat(getComputedStyle(parent).fontSize) || 15;
  const [, columns] = planeOf(array);
  const longest = largest(
    array.cells.slice(0, 400).map((text) => text.length),
    1,
  );
  /* A few numbers are worth more room than a heat map gets. */
  const [wide, high] =
    array.cells.length <= FEW_CELLS
      ? [Math.max(room[0], 21 * em), Math.max(room[1], 12 * em)]
      : room;
  const hasRoom =
    columns * (longest * 0.45 + 0.6) * em <= wide &&
    (array.cells.length / columns) * 1.4 * em <= high;
  const pick = (place) => {
    readout.textContent = `[${array.indexOf(place).join(", ")}] = ${array.cells[place]}`;
    readout.classList.add("ag-picked");
  };
  if (!array.cells.length) add(figure, "small", "", "no elements");
  else if (hasRoom) addNumbers(figure, array, pick);
  else addHeatMap(figure, array, pick, room, enlarge ? 1.3 * em : 3 * em);
  const name = add(figure, "div", "ag-caption", caption);
  const isSmall = enlarge && array.cells.length <= 12;
  const facts = [
    shapeText(array.shape),
    array.faults || (!isSmall && array.norm && "norm\u00a0" + array.norm),
  ];
  const readout = add(figure, "small", "ag-readout", facts.filter(Boolean).join(", "));
  if (array.bars && !isSmall) addHistogram(figure, array);
  if (array.thinning)
    add(
      figure,
      "small",
      "ag-thinned",
      enlarge ? array.thinning.replace(/, [\d,]+ of .*/, "") : array.thinning,
    );
  if (array.sample && !enlarge)
    add(
      figure,
      "small",
      "",
      `The histogram is of ${commas(array.sample)} elements, evenly spread.`,
    );
  if (enlarge && array.cells.length > 1)
    addButton(name, "ag-enlarge", "full", "Enlarge " + caption, enlarge);
};
