/* What is open, and so which steps there are, and which nodes and edges are drawn. */

const MOST_SUMMED_UP = 4;

const createView = (model) => {
  const opened = new Set(model.openAtFirst);
  const unrolled = new Set();
  const chosen = new Map();
  const view = { opened, unrolled, sheet: model.sheets[0], steps: [] };
  let gradients = new Map();

  view.isOpen = (node) =>
    node.canOpen ? opened.has(node.key) : node.kind === "sheet" || node.kind === "step";
  view.roundOf = (loop) => chosen.get(loop) || loop.rounds[0];
  view.showsOneRound = (node) => node.rounds && !unrolled.has(node.key);

  /* The closed node that hides this one, if any. */
  const coverOf = (node) => node.path.find((x) => x !== node && !view.isOpen(x));

  /* The steps of a closed group become one, which stands where the last of them does. Going
     forward it shows the last, and going back, the gradients that have reached its inputs. */
  const summary = (group, members) => {
    const last = members.at(-1);
    const crosses = (edge) => !isInside(edge.from, group);
    const name =
      group.label && group.kind === "frame" ? `${group.title} (${group.label})` : group.title;
    const count = members.length > 1 ? `${commas(members.length)} steps` : "one step";
    const edges = members.flatMap((step) => step.edges.filter(crosses));
    const whole = { index: last.index, phase: last.phase, at: group, box: group, edges };
    if (last.phase === "forward") {
      return { ...last, ...whole, summary: "Run " + name, lead: `That is ${count}, up to:` };
    }
    const isInput = (node) => !isInside(node, group) || ["parameter", "input"].includes(node.kind);
    const reached = new Map();
    for (const step of members) {
      for (const [node, text] of step.gradients) if (isInput(node)) reached.set(node, [text, step]);
    }
    const shown = [...reached].slice(-MOST_SUMMED_UP);
    const symbol = (node) => `∂${group.path[0].title}/∂${node.name}`;
    const arrays = shown
      .filter(([, [, step]]) => step.rows)
      .map(([node, [, step]]) => [symbol(node), step.rows.at(-1).at(-1)[1]]);
    const which =
      reached.size > shown.length ? `the last ${shown.length} of ${commas(reached.size)}` : "the";
    return {
      ...whole,
      summary: "Back through " + name,
      lead:
        `That is ${count}.` +
        (shown.length ? ` So far, ${which} gradients that it adds to are:` : ""),
      lines: shown.map(([node, [text]]) => `${symbol(node)}: ${text}`),
      rows: arrays.length ? [arrays] : [],
      note: "",
    };
  };

  view.listSteps = () => {
    const groups = new Map();
    gradients = new Map();
    view.steps = [];
    for (const step of model.steps) {
      const cover = coverOf(step.at);
      const isToldOutside = step.at.path.some(
        (x) => x !== step.at && x.canOpen && (x.out || x.kind === "block") && !view.isOpen(x),
      );
      if (isToldOutside || (step.ifClosed && view.isOpen(step.at))) continue;
      for (const [node, text] of step.gradients) listIn(gradients, node).push([step.index, text]);
      if (cover && step.phase !== "update" && step.phase !== "seed") {
        listIn(groups, cover.id + step.phase).push(step);
      } else view.steps.push(step);
    }
    for (const members of groups.values())
      view.steps.push(summary(coverOf(members[0].at), members));
    view.steps.sort((a, b) => a.index - b.index);
  };

  /* The gradient that has reached a box by the step with this index. */
  view.gradientOf = (node, index) => {
    const own = (gradients.get(node) || []).findLast(([at]) => at <= index);
    return own ? own[1] : node.same ? view.gradientOf(node.same, index) : "";
  };

  /* Turn to the sheet and the steps of loops that hold these nodes. The last one counts most. */
  view.turnTo = (...nodes) => {
    let hasChanged = false;
    for (const node of nodes.flatMap((x) => x.path)) {
      if (node.kind === "sheet" && view.sheet !== node) [view.sheet, hasChanged] = [node, true];
      if (node.kind === "step" && view.roundOf(node.parent) !== node) {
        chosen.set(node.parent, node);
        hasChanged = true;
      }
    }
    return hasChanged;
  };

  view.reveal = (node) => {
    for (const outer of node.path) if (outer !== node && outer.canOpen) opened.add(outer.key);
  };

  /* The node that is drawn for this one: itself, or what hides it. */
  view.drawnFor = (node) => {
    for (const x of node.path) {
      if (x.parent && view.showsOneRound(x.parent) && view.roundOf(x.parent) !== x) return x.parent;
      if (!view.isOpen(x)) return x;
    }
    return node;
  };
  view.valueOf = (node) => {
    let drawn = view.drawnFor(node);
    while (drawn.out && view.isOpen(drawn)) drawn = drawn.out;
    return drawn;
  };

  /* The tree of items to draw, and the lines between them. Edges with the same ends share a line. */
  view.scene = () => {
    const items = new Map();
    const grow = (node, parent) => {
      const item = { node, id: node.id, children: [], isOpen: view.isOpen(node) };
      item.path = [...(parent ? parent.path : []), item];
      items.set(node, item);
      if (item.isOpen) {
        const isOne = view.showsOneRound(node);
        const children = isOne
          ? view.roundOf(node).children
          : node.rounds
            ? [...node.children].sort((a, b) => a.born - b.born)
            : node.children;
        if (isOne) items.set(view.roundOf(node), item);
        item.children = children.map((child) => grow(child, item));
      }
      return item;
    };
    const root = grow(view.sheet, null);
    const holds = (outer, item) => item.path[outer.path.length - 1] === outer;

    /* A value from an earlier step of a loop is drawn again in the step that reads it. */
    const echoes = new Map();
    const echo = (node, loop) => {
      if (!echoes.has(node)) {
        const item = { node, id: "echo" + node.id, children: [], isEcho: true };
        item.path = [...loop.path, item];
        loop.children.unshift(item);
        echoes.set(node, item);
      }
      return echoes.get(node);
    };

    const lines = new Map();
    for (const edge of model.edges) {
      if (edge.to.path[0] !== view.sheet) continue;
      const to = items.get(view.drawnFor(edge.to));
      let from = items.get(view.valueOf(edge.from));
      const isHidden =
        to.node !== edge.to && (to.isOpen || to.node.out || to.node.kind === "block");
      if (from === to || holds(to, from) || (isHidden && !to.isOpen)) continue;
      if (holds(from, to)) {
        if (isHidden) continue;
        from = echo(edge.from, from);
      }
      const key = from.id + ">" + to.id;
      if (!lines.has(key)) lines.set(key, { key, from, to, edges: [] });
      lines.get(key).edges.push(edge);
    }

    /* A line that ends at an open frame gives way to one that goes on inside it. */
    const inward = new Map();
    for (const line of lines.values()) {
      for (const outer of line.to.path.slice(0, -1))
        listIn(inward, line.from.id + ">" + outer.id).push(line);
      for (const outer of line.from.path.slice(0, -1))
        listIn(inward, outer.id + ">" + line.to.id).push(line);
    }
    const linesOf = new Map();
    const kept = [...lines.values()].filter((line) => !inward.has(line.key));
    for (const line of lines.values()) {
      const drawn = inward.has(line.key)
        ? inward.get(line.key).filter((x) => !inward.has(x.key))
        : [line];
      for (const edge of line.edges) linesOf.set(edge, drawn);
    }
    return {
      root,
      lines: kept,
      linesOf,
      itemFor: (node) => echoes.get(node) || items.get(view.valueOf(node)),
      frameFor: (node) => items.get(view.drawnFor(node)),
    };
  };

  view.listSteps();
  return view;
};
