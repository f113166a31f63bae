/* A box that is too far from the rest to be seen with it at a readable size is brought to the edge
   of the view for that step. Boxes are [x, y, width, height]. */

const MOST_PINNED = 8,
  PLACES = 12,
  CLEARANCE = 22;

const union = (boxes) => {
  const [x, y] = [0, 1].map((axis) => smallest(boxes.map((box) => box[axis])));
  const [right, bottom] = [0, 1].map((axis) =>
    largest(boxes.map((box) => box[axis] + box[axis + 2])),
  );
  return [x, y, right - x, bottom - y];
};

const overlap = (a, b, gap = 0) =>
  [0, 1].every(
    (axis) => a[axis] < b[axis] + b[axis + 2] + gap && b[axis] < a[axis] + a[axis + 2] + gap,
  );

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/* The place inside `seen` that is nearest to the box's own and clear of those `taken`, if any. */
const pinnedPlace = (box, seen, taken, gap = CLEARANCE) => {
  const spare = [0, 1].map((axis) => seen[axis + 2] - box[axis + 2]);
  if (smallest(spare) < 0) return undefined;
  const [xs, ys] = [0, 1].map((axis) => [
    clamp(box[axis], seen[axis], seen[axis] + spare[axis]),
    ...Array.from({ length: PLACES + 1 }, (_, n) => seen[axis] + (spare[axis] * n) / PLACES),
  ]);
  const places = xs.flatMap((x) => ys.map((y) => [x, y, box[2], box[3]]));
  const free = places.filter((place) => !taken.some((other) => overlap(place, other, gap)));
  return free.sort((a, b) => distance(a, box) - distance(b, box))[0];
};

/* The ends that stay where they are: the first, those that cannot move, and the nearest that fit. */
const splitEnds = (ends, fits) => {
  const near = ends.filter((end, place) => !place || !end.item);
  const far = [];
  const others = ends.filter((end) => !near.includes(end));
  for (const end of others.sort(
    (a, b) => distance(a.box, ends[0].box) - distance(b.box, ends[0].box),
  )) {
    (fits(union([...near, end].map((x) => x.box))) ? near : far).push(end);
  }
  return far.length > MOST_PINNED ? [ends, []] : [near, far];
};

/* A loop's slider may cover boxes that are not lit if it must, but no lit box or line. */
const placeOfControl = ({ control, cards, segments }, seen, taken) => {
  if (!control) return undefined;
  const [lit, others] = [[...taken, ...segments], cards].map((boxes) =>
    boxes.filter((box) => overlap(box, seen)),
  );
  return pinnedPlace(control, seen, [...lit, ...others], 4) || pinnedPlace(control, seen, lit, 4);
};
