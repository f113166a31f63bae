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
  const drawLine = (line, isBack, width) => {
    const points = line.points.map((point) => [...point]);
    const [axis, sign, size] = [Number(isDown), isBack ? -1 : 1, 6 + width];
    const base = points.at(isBack ? 0 : -1);
    const tip = [...base];
    base[axis] -= sign * size;
    const wing = (side) => base.map((x, i) => (i === axis ? x : x + side * size * 0.5));
    const kept = points.filter((point) => point === base || (base[axis] - point[axis]) * sign > 0);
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
        const [[a, b], [x, y]] = line.points.slice(-2);
        addSvg(line.element, "text", { x: (a + x) / 2, y: (b + y) / 2 + 4 }).textContent =
          shareOf(line);
      }
    }
  };

  /* Returns the boxes that must be in view, as [x, y, width, height]. */
  picture.light = (step) => {
    const { scene } = picture;
    const lit = new Set(step.edges.flatMap((edge) => scene.linesOf.get(edge) || []));
    const near = new Set([...lit].flatMap((line) => [line.from, line.to]));
    const focus = step.box.kind === "block" ? scene.frameFor(step.box) : scene.itemFor(step.box);
    for (const item of scene.items.slice(1)) {
      const { node, element } = item;
      const gradient = node.tracked ? view.gradientOf(node, step.index) : "";
      if (element.gradient) element.gradient.textContent = gradient;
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
      drawLine(line, isBack, Math.max(isBack ? widthFor(size) : THINNEST, lit.has(line) ? 2.6 : 0));
      if (lit.has(line)) svg.append(line.element);
    }
    /* Of an open frame, only the place where the line ends has to show. */
    const around = ([x, y]) => [x - 30, y - 30, 60, 60];
    const ends = [...lit].flatMap((line) => [
      line.from.isOpen ? around(line.points[0]) : line.from.box,
      line.to.isOpen ? around(line.points.at(-1)) : line.to.box,
    ]);
    const needed = focus.isOpen && ends.length ? ends : [focus.box, ...ends];
    /* A loop's slider should be in view too, if there is room. */
    const loop = focus.path.findLast((item) => item.hasControl);
    return {
      needed,
      wished: loop && [...loop.box.slice(0, 2), CONTROL[0] + 24, CONTROL[1] + HEAD],
    };
  };

  return picture;
};
