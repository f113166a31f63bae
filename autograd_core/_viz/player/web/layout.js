/* A layered layout (Sugiyama's method), done for each open frame from the inside out.

   It works as if the graph ran downwards: `along` is the direction of the flow, and `across` the
   other one. All lines from one source share a lane, which enters and leaves frames at one point. */

const GAP_ALONG = 30,
  GAP_ACROSS = 18,
  LANE_GAP = 11,
  PADDING = 12,
  SWEEPS = 8;

/* Positions as near as can be to those wanted, in their order and without overlap. */
const spread = (row) => {
  const pools = [];
  let least = 0;
  row.forEach((cell, place) => {
    const before = row[place - 1];
    if (before)
      least +=
        (before.across + cell.across) / 2 + (before.item && cell.item ? GAP_ACROSS : LANE_GAP);
    cell.least = least;
    const pool = { cells: [cell], weight: cell.pull, x: cell.wanted - least };
    while (pools.length && pools.at(-1).x > pool.x) {
      const { cells, weight, x } = pools.pop();
      pool.x = (x * weight + pool.x * pool.weight) / (weight + pool.weight);
      pool.weight += weight;
      pool.cells = cells.concat(pool.cells);
    }
    pools.push(pool);
  });
  for (const pool of pools) for (const cell of pool.cells) cell.x = pool.x + cell.least;
};

/* Move each cell towards its neighbours in the row before, going down and up in turn. */
const balance = (rows) => {
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const side = sweep % 2 ? "above" : "below";
    for (const row of sweep % 2 ? rows : [...rows].reverse()) {
      for (const cell of row) {
        const ties = cell[side].length ? cell[side] : cell.above.concat(cell.below);
        const weight = largest(
          ties.map((tie) => tie.weight),
          0,
        );
        const strongest = ties.filter((tie) => tie.weight === weight);
        const total = strongest.reduce((sum, tie) => sum + tie.cell.x + tie.offset, 0);
        cell.wanted = weight ? total / strongest.length : cell.x;
        cell.pull = cell[side].length ? weight : 0.01;
      }
      if (sweep < SWEEPS - 2) row.sort((a, b) => Math.round(a.wanted) - Math.round(b.wanted));
      spread(row);
    }
  }
};

/* Each child as late as its uses allow. `links` join children, and null stands for the outside. */
const rankChildren = (children, links) => {
  const users = new Map();
  for (const { a, b } of links) if (a && b) listIn(users, a).push(b);
  const heights = new Map();
  for (const child of children) {
    const pending = [child];
    while (pending.length) {
      const item = pending.at(-1);
      if (!heights.has(item)) {
        heights.set(item, 0);
        for (const user of users.get(item) || []) if (!heights.has(user)) pending.push(user);
      } else {
        heights.set(
          item,
          largest(
            (users.get(item) || []).map((user) => heights.get(user) + 1),
            0,
          ),
        );
        pending.pop();
      }
    }
  }
  const top = largest([...heights.values()], 0);
  return new Map(children.map((child) => [child, 1 + top - heights.get(child)]));
};

const layOutFrame = (frame, linksIn, measure) => {
  for (const child of frame.children) {
    if (child.isOpen) layOutFrame(child, linksIn, measure);
    else Object.assign(child, measure.card(child));
  }
  const links = linksIn.get(frame) || [];
  const ranks = rankChildren(frame.children, links);
  const { along: head, across: side, least, control } = measure.frame(frame);
  const count = largest([...ranks.values()], 0);
  /* The first and last rows hold only the points where lanes cross the frame's border. */
  const rows = Array.from({ length: count + 2 }, () => []);
  const addCell = (rank, item) => {
    const cell = { rank, item, across: item ? item.across : 0, x: 0, above: [], below: [] };
    rows[rank].push(cell);
    return cell;
  };
  const tie = (upper, lower, offset, weight) => {
    upper.below.push({ cell: lower, offset, weight });
    lower.above.push({ cell: upper, offset: -offset, weight });
  };
  frame.hasControl = Boolean(control);
  for (const child of frame.children) child.cell = addCell(ranks.get(child), child);

  const lanes = new Map();
  const entries = new Map();
  const exits = new Map();
  for (const link of links) {
    const { a, b, line } = link;
    const source = line.from;
    if (!a && !entries.has(source)) entries.set(source, addCell(0));
    if (!lanes.has(source)) lanes.set(source, [a ? a.cell : entries.get(source)]);
    const lane = lanes.get(source);
    const weight =
      source.node.children.length || source.node.kind === "operation" || source.isEcho ? 4 : 1;
    const offsetOf = (cell) => (a && cell === a.cell ? (a.exits?.get(source) ?? 0) : 0);
    const stop = b ? Math.max(b.cell.rank - 1, lane[0].rank) : count + 1;
    while (lane.at(-1).rank < stop) {
      lane.push(addCell(lane.at(-1).rank + 1));
      tie(lane.at(-2), lane.at(-1), -offsetOf(lane.at(-2)), weight * 0.75);
    }
    link.cells = lane.slice(0, stop - lane[0].rank + 1);
    const end = link.cells.at(-1);
    if (b)
      tie(
        end,
        b.cell,
        (b.entries?.get(source) ?? 0) - offsetOf(end),
        end.item ? weight : weight * 0.75,
      );
    else exits.set(source, end);
    if (b === line.to) b.cell.label = Math.max(b.cell.label || 0, measure.label(line));
  }
  balance(rows);

  const cells = rows.flat();
  const left = smallest(cells.map((cell) => cell.x - cell.across / 2));
  const width = largest(cells.map((cell) => cell.x + cell.across / 2)) - left;
  const beside = control ? control.across + PADDING : 0;
  frame.across = Math.max(width + 2 * PADDING + side + beside, least.across);
  const shift = side + beside + (frame.across - side - beside - width) / 2 - left;
  let y = head;
  rows.forEach((row, rank) => {
    const height = largest(
      row.map((cell) => (cell.item ? cell.item.along : 0)),
      0,
    );
    /* Lines that go far sideways need more room to turn. */
    const turn = largest(
      row.flatMap((cell) => cell.above.map((t) => Math.abs(t.cell.x + t.offset - cell.x))),
      0,
    );
    const isBorder = rank <= 1 || rank > count;
    const labels = row.map((cell) => cell.label || 0);
    if (rank) y += largest(labels, (isBorder ? PADDING : GAP_ALONG) + Math.min(turn / 9, 50));
    for (const cell of row) Object.assign(cell, { x: cell.x + shift, top: y, bottom: y + height });
    y += height;
  });
  frame.along = Math.max(y, least.along);
  const offsets = (ports) =>
    new Map([...ports].map(([source, cell]) => [source, cell.x - frame.across / 2]));
  Object.assign(frame, { entries: offsets(entries), exits: offsets(exits) });
};

/* Gives each item a `box`, and each line its `points`, as [x, y] on the page. */
const layOut = (scene, isDown, measure) => {
  const linksIn = new Map();
  for (const line of scene.lines) {
    const [up, down] = [line.from.path, line.to.path];
    const fork = up.findIndex((item, depth) => item !== down[depth]);
    line.links = [];
    const link = (frame, a, b) => {
      line.links.push({ frame, a, b, line });
      listIn(linksIn, frame).push(line.links.at(-1));
    };
    for (let depth = up.length - 1; depth > fork; depth--) link(up[depth - 1], up[depth], null);
    link(up[fork - 1], up[fork], down[fork]);
    for (let depth = fork + 1; depth < down.length; depth++)
      link(down[depth - 1], null, down[depth]);
  }
  layOutFrame(scene.root, linksIn, measure);

  const turned = (x, y) => (isDown ? [x, y] : [y, x]);
  scene.items = [];
  const place = (item, x, y) => {
    Object.assign(item, { x, y, box: [...turned(x, y), ...turned(item.across, item.along)] });
    scene.items.push(item);
    for (const child of item.children) {
      const { cell } = child;
      /* Beside a tall frame, a source stands near its use. */
      const top = cell.above.length
        ? (cell.top + cell.bottom - child.along) / 2
        : cell.bottom - child.along;
      place(child, x + cell.x - child.across / 2, y + top);
    }
  };
  place(scene.root, 0, 0);

  const arriving = new Map();
  for (const line of scene.lines) {
    const { from } = line;
    line.points = [[from.x + from.across / 2, from.y + from.along]];
    for (const { frame, cells } of line.links) {
      for (const cell of cells) {
        const x = cell.item ? line.points.at(-1)[0] : frame.x + cell.x;
        if (!cell.item) line.points.push([x, cell.rank ? frame.y + cell.top : frame.y]);
        line.points.push([x, frame.y + cell.bottom]);
      }
    }
    listIn(arriving, line.to).push(line);
  }
  /* Lines reach a box side by side, in the order that they come from. */
  for (const [item, lines] of arriving) {
    const room = Math.min(18, (item.across - 16) / lines.length);
    lines.sort((a, b) => a.points.at(-1)[0] - b.points.at(-1)[0]);
    lines.forEach((line, order) => {
      const x = item.x + item.across / 2 + (order - (lines.length - 1) / 2) * room;
      line.points = [...line.points, [x, item.y]].map((point) => turned(...point));
    });
  }
  return scene;
};
