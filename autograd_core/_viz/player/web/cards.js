/* The element for each item of the picture, and the room that it takes. Sizes match picture.css. */

const FONT = "Helvetica, Arial, sans-serif";
const TITLE = "bold 15px",
  SMALL = "13px";
const LINE_HEIGHT = 18,
  HEAD = 28,
  BUTTON = 26;

const ruler = add(null, "canvas").getContext("2d");
const widths = new Map();
const widthOf = (text, font) => {
  const key = font + text;
  if (!widths.has(key)) {
    ruler.font = font + " " + FONT;
    widths.set(key, Math.ceil(ruler.measureText(text).width));
  }
  return widths.get(key);
};

/* A result is not told before its step, so that a class can work it out. */
const valueText = (node, index) =>
  node.kind === "operation" && node.born > index
    ? ""
    : node.update?.index <= index
      ? node.update.value
      : node.value;

const controlSize = (loop) => [
  220,
  110 + LINE_HEIGHT * (loop.plot[0].length - 1 + (loop.rounds.length < loop.count)),
];

const titleOf = ({ node, isOpen, isEcho }) =>
  isEcho
    ? [node.name || node.title, "from before"]
    : isOpen && node.frame
      ? [node.frame, ""]
      : [node.title, node.label || ""];

const headWidth = (item) => {
  const [title, label] = titleOf(item);
  const hasButton = item.node.canOpen && !item.isEcho;
  return widthOf(title, TITLE) + (label ? widthOf(label, SMALL) + 7 : 0) + (hasButton ? BUTTON : 0);
};

/* What one use of a scalar adds to its gradient. */
const shareOf = (line) => line.edges.length === 1 && line.edges[0].share;

const measurer = (view, isDown) => {
  const turned = (width, height) =>
    isDown ? { across: width, along: height } : { across: height, along: width };
  return {
    card(item) {
      const { node } = item;
      if (node.kind === "constant") return turned(widthOf(node.title, SMALL) + 22, 26);
      const figures =
        "value" in node
          ? [
              node.update?.value || node.value,
              ...(node.tracked ? [node.longest || node.same?.longest || ""] : []),
            ]
          : [];
      const lines = node.lines || [];
      const texts = [
        ...figures.map((x) => 42 + widthOf(x, SMALL)),
        ...lines.map((x) => widthOf(x, SMALL)),
      ];
      return turned(largest(texts, headWidth(item)) + 22, 32 + LINE_HEIGHT * texts.length);
    },
    label: (line) => (!shareOf(line) ? 0 : isDown ? 46 : widthOf(shareOf(line), SMALL) + 32),
    /* The room before and beside a frame's contents, its least size, and that of a loop's slider. */
    frame(item) {
      if (item.node.kind === "sheet") return { ...turned(0, 0), least: turned(0, 0) };
      const control = view.showsOneRound(item.node) && controlSize(item.node);
      const width = headWidth(item) + 24 + (item.node.rounds ? 76 : 0);
      const least = control
        ? turned(Math.max(width, control[0] + 24), control[1] + HEAD + 12)
        : turned(width, 0);
      const room = isDown ? { along: HEAD - 6, across: 0 } : { along: 0, across: HEAD - 6 };
      return { ...room, least, control: control && turned(...control) };
    },
  };
};

const makeCard = (item, actions) => {
  const { node, isOpen, isEcho } = item;
  const names = [isOpen ? "ag-frame" : "ag-card", "ag-is-" + node.kind];
  for (const flag of ["dashed", "result"]) if (node[flag]) names.push("ag-" + flag);
  const element = add(null, "div", names.join(" ") + (isEcho ? " ag-echo" : ""));
  const head = add(element, "div", "ag-head");
  const [title, label] = titleOf(item);
  if (node.canOpen && !isEcho) {
    const words = (isOpen ? "Close " : "Open ") + (node.frame || node.title);
    addButton(head, "ag-toggle", isOpen ? "minus" : "plus", words, () => actions.toggle(node));
  }
  add(head, "b", "ag-title", title);
  if (label) add(head, "small", "", label);
  (isOpen ? head : element).onclick = () => actions.visit(node);
  if (isOpen) return element;
  for (const line of node.lines || []) add(element, "div", "ag-line", line);
  const row = (name, text) => {
    const line = add(element, "div", "ag-line");
    add(line, "small", "", name);
    return add(line, "span", "ag-" + name, text);
  };
  if ("value" in node) element.figure = row("value", "");
  if (node.tracked) element.gradient = row("grad", "");
  return element;
};
