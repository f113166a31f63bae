/* Draws the graph as it is opened, and lights it up for a step. */

const THINNEST = 1.4,
  THICKEST = 5;

const createPicture = (canvas, model, view, isDown, actions) => {
  const picture = {};
  const svg = addSvg(canvas, "svg", { class: "ag-lines" });
  /* Elements are used again, so that a slider is not replaced while it is being dragged. */
  let elements = new Map();

  const curve = (points) =>
    points
      .map(([x, y], place) => {
        if (!place) return `M${x},${y}`;
        const [a, b] = points[place - 1];
        return isDown
          ? `C${a},${(b + y) / 2} ${x},${(b + y) / 2} ${x},${y}`
          : `C${(a + x) / 2},${b} ${(a + x) / 2},${y} ${x},${y}`;
      })
      .join("");

  /* The line stops at the base of its arrowhead, which is at its start once a gradient runs back. */
  const drawLine = (line, route) => {
    const { isBack, width } = line;
    const [[a, b], [x, y]] = route.slice(-2);
    if (line.share) setAttributes(line.share, { x: (a + x) / 2, y: (b + y) / 2 + 4 });
    const points = route.map((point) => [...point]);
    const [axis, sign, size] = [Number(isDown), isBack ? -1 : 1, 6 + width];
    const base = points.at(isBack ? 0 : -1);
    const tip = [...base];
    base[axis] -= sign * size;
    const wing = (side) => base.map((x, i) => (i === axis ? x : x + side * size * 0.5));
    const kept = points.filter(
      (point, place) =>
        !place || place === points.length - 1 || (base[axis] - point[axis]) * sign > 0,
    );
    setAttributes(line.path, { d: curve(kept), "stroke-width": width });
    line.head.setAttribute("points", [tip, wing(1), wing(-1)].join(" "));
  };

  /* Logarithmic, since gradients span orders of magnitude; over at least 1.5 of them. */
  const widthFor = (size) => {
    const [least, most] = model.flow.map(Math.log10);
    return size < 0
      ? 4
      : !size
        ? THINNEST
        : THICKEST -
          ((THICKEST - THINNEST) * (most - Math.log10(size))) / Math.max(most - least, 1.5);
  };

  picture.draw = () => {
    const scene = (picture.scene = layOut(view.scene(), isDown, measurer(view, isDown)));
    const old = elements;
    elements = new Map();
    for (const item of scene.items.slice(1)) {
      const key = [item.id, item.isOpen, view.showsOneRound(item.node)].join();
      const element = (item.element = old.get(key) || canvas.appendChild(makeCard(item, actions)));
      if (!old.delete(key) && item.isOpen && item.node.rounds) {
        element.update = addLoopControls(element, item.node, view, actions);
      }
      elements.set(key, element);
      element.update?.();
      ["left", "top", "width", "height"].forEach(
        (side, at) => (element.style[side] = item.box[at] + "px"),
      );
    }
    for (const element of old.values()) element.remove();
    svg.replaceChildren();
    for (const line of scene.lines) {
      line.element = addSvg(svg, "g");
      line.path = addSvg(line.element, "path");
      line.head = addSvg(line.element, "polygon");
      if (shareOf(line)) {
        line.share = addSvg(line.element, "text");
        line.share.textContent = shareOf(line);
      }
    }
  };

  /* The middle of the side where lines enter a box (0) or leave it (1). */
  const sideOf = ([x, y, width, height], side) =>
    isDown ? [x + width / 2, y + side * height] : [x + side * width, y + height / 2];

  const shift = (element, box, place) => {
    const isMoved = Boolean(place) && distance(box, place) > 0;
    element.classList.toggle("ag-pinned", isMoved);
    element.style.translate = isMoved ? `${place[0] - box[0]}px ${place[1] - box[1]}px` : "";
  };

  /* Returns what should be in view, and the function that pins some of it; see pinning.js. */
  picture.light = (step) => {
    const { scene } = picture;
    const lit = new Set(step.edges.flatMap((edge) => scene.linesOf.get(edge) || []));
    const near = new Set([...lit].flatMap((line) => [line.from, line.to]));
    const focus = step.box.kind === "block" ? scene.frameFor(step.box) : scene.itemFor(step.box);
    for (const item of scene.items.slice(1)) {
      const { node, element } = item;
      const gradient = node.tracked ? view.gradientOf(node, step.index) : "";
      if (element.gradient) element.gradient.textContent = gradient;
      if (element.figure) element.figure.textContent = valueText(node, step.index);
      shift(element);
      const states = {
        waiting: node.born > step.index,
        lit: item === focus,
        near: near.has(item),
        dead: gradient.endsWith("(dead)"),
        fault: node.faulty <= step.index || node.same?.faulty <= step.index,
      };
      for (const name in states) element.classList.toggle("ag-" + name, states[name]);
    }
    for (const line of scene.lines) {
      const sizes = line.edges
        .filter((edge) => edge.carried <= step.index)
        .map((edge) => edge.size ?? 0);
      const isBack = sizes.length > 0 || (lit.has(line) && step.phase !== "forward");
      const size = sizes.includes(-1) ? -1 : largest(sizes, 0);
      const look = !isBack ? "plain" : size < 0 ? "fault" : size || !sizes.length ? "flow" : "dead";
      const state = lit.has(line) ? " ag-lit" : line.to.node.born > step.index ? " ag-waiting" : "";
      line.element.setAttribute("class", `ag-edge ag-${look}${state}`);
      line.isBack = isBack;
      line.width = Math.max(isBack ? widthFor(size) : THINNEST, lit.has(line) ? 2.6 : 0);
      drawLine(line, line.points);
      if (lit.has(line)) svg.append(line.element);
    }

    /* Of an open frame, only the place where a line ends has to show. */
    const ends = new Map();
    const addEnd = (item, [x, y] = item.box) =>
      ends.set(item, item.isOpen ? { box: [x - 30, y - 30, 60, 60] } : { box: item.box, item });
    const at = scene.itemFor(step.at);
    if (near.has(at)) addEnd(at);
    if (!focus.isOpen || !lit.size) addEnd(focus);
    for (const line of lit) {
      addEnd(line.from, line.points[0]);
      addEnd(line.to, line.points.at(-1));
    }
    const loop = (near.has(at) ? at : focus).path.findLast((item) => item.hasControl);
    const control = loop && [loop.box[0] + 10, loop.box[1] + 30, ...controlSize(loop.node)];
    const pinBoxes = (places) => {
      for (const { item } of ends.values())
        if (item) shift(item.element, item.box, places.get(item));
      for (const line of lit) {
        const isMoved = places.has(line.from) || places.has(line.to);
        const [from, to] = [line.from, line.to].map((item) => places.get(item) || item.box);
        const ownEnds = [line.from.isOpen && line.points[0], line.to.isOpen && line.points.at(-1)];
        const direct = [ownEnds[0] || sideOf(from, 1), ownEnds[1] || sideOf(to, 0)];
        drawLine(line, isMoved ? direct : line.points);
      }
    };
    const pin = (places, controlPlace) => {
      pinBoxes(places);
      for (const element of canvas.querySelectorAll(".ag-loop")) {
        shift(element, control, element.parentNode === loop?.element && controlPlace);
      }
    };
    const cards = scene.items.filter((item) => !item.isOpen).map((item) => item.box);
    const segments = [...lit].flatMap(({ points }) =>
      points.slice(1).map((point, place) => union([point, points[place]].map((x) => [...x, 0, 0]))),
    );
    return { ends: [...ends.values()], control, cards, segments, pin };
  };

  return picture;
};
