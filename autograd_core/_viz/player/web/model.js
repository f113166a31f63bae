/* The data that script.py wrote, with references in place of numbers.

   A node is a box, or holds others: a sheet (one forward and backward pass), a frame, a fold, a
   block, a loop with its steps, or a gap for what was left out. An operation that can be opened is
   both, and its `out` is the same value inside it.

   A step happens `at` a node and is about its `box`. It lights `edges`, and sets the text of
   `gradients`. One with `ifClosed` is told by the steps inside its node when that is open. */

const readModel = (data) => {
  const { nodes, steps, notes } = data;
  nodes.forEach((node, id) => {
    const parent = node.parent === null ? null : nodes[node.parent];
    Object.assign(node, { id, parent, children: [], born: Infinity });
    node.path = [...(parent ? parent.path : []), node];
    if (parent) parent.children.push(node);
  });
  /* Nodes with the same key open and close together: those in each step of a loop, and each sheet. */
  const keys = new Map();
  const openAtFirst = new Set();
  for (const node of nodes) {
    node.key ??= 0;
    node.canOpen = node.children.length > 0 && !["sheet", "step", "gap"].includes(node.kind);
    if (node.open) openAtFirst.add(node.key);
    if ("out" in node) (node.out = nodes[node.out]).same = node;
    if (node.plot) {
      node.rounds = node.children
        .filter((x) => x.kind === "step")
        .sort((a, b) => a.number - b.number);
    }
    node.children
      .filter((x) => x.children.length)
      .forEach((child, place) => {
        const name = node.key + "/" + (child.kind === "step" ? "step" : place);
        child.key = keys.get(name) || keys.set(name, keys.size + 1).get(name);
      });
  }

  /* `size` is the norm of the gradient along an edge, or -1 if that is not finite. */
  const edges = data.edges.map(([from, to, size, share]) => ({
    from: nodes[from],
    to: nodes[to],
    size,
    share,
  }));
  steps.forEach((step, index) => {
    Object.assign(step, {
      index,
      at: nodes[step.at],
      box: nodes[step.box],
      note: notes[step.note],
    });
    step.edges = (step.edges || []).map((edge) => edges[edge]);
    step.gradients = (step.gradients || []).map(([node, text]) => [nodes[node], text]);
    if (step.value) step.box.update = step;
    if (step.phase === "forward") {
      for (const node of [...step.box.path, ...step.edges.flatMap((edge) => edge.from.path)]) {
        node.born = Math.min(node.born, index);
      }
    } else for (const edge of step.edges) edge.carried ??= index;
    if (step.fault) {
      for (const node of step.box.path) node.faulty ??= index;
    }
    for (const [node, text] of step.gradients) {
      if (text.length > (node.longest || "").length) node.longest = text;
    }
  });
  const sizes = edges.map((edge) => edge.size).filter((size) => size > 0);
  const sheets = nodes.filter((node) => !node.parent);
  return { ...data, edges, sheets, openAtFirst, flow: [smallest(sizes), largest(sizes)] };
};

const isInside = (node, group) => node.path[group.path.length - 1] === group;

/* Such as "blocks.0 › step 3". */
const placeOf = (node) =>
  node.path
    .slice(1, -1)
    .map((x) => x.name || x.title)
    .filter((name, depth, names) => !names[depth + 1]?.startsWith(name + "."))
    .join(" › ");
