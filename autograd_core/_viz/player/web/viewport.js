/* Zooming and panning, the overview, and keeping the lit part in view. */

const MARGIN = 14,
  LEAST_SCALE = 0.01,
  MOST_SCALE = 6,
  CARD_TEXT = 15,
  DRAG = 5;

const createViewport = (parent, takesWheel) => {
  const frame = add(parent, "div", "ag-picture");
  const canvas = add(frame, "div", "ag-canvas");
  const overview = addSvg(frame, "svg", {
    class: "ag-overview",
    role: "img",
    "aria-label": "Overview",
  });
  const tools = add(frame, "div", "ag-tools");
  const viewport = { canvas, frame };
  const offset = [0, 0];
  let whole = [0, 0, 1, 1],
    scale = 1,
    chosenScale = null,
    showsAll = false,
    target = null,
    lens = null;

  const room = () => [frame.clientWidth - tools.offsetWidth, frame.clientHeight];
  const scaleFor = (box) =>
    Math.max(LEAST_SCALE, smallest(room().map((n, axis) => (n - 2 * MARGIN) / box[axis + 2])));

  /* The picture's text follows the size of the page's. It may shrink a little to show all. */
  const readableScale = () => parseFloat(getComputedStyle(frame).fontSize) / CARD_TEXT;
  const usualScale = () => {
    const readable = readableScale();
    const fitting = scaleFor(whole);
    return showsAll
      ? fitting
      : (chosenScale ??
          (fitting >= 0.85 * readable ? Math.min(fitting, 1.5 * readable) : 0.95 * readable));
  };

  const apply = (isSmooth) => {
    const size = room();
    offset.forEach(
      (x, axis) =>
        (offset[axis] = clamp(x, size[axis] / 4 - whole[axis + 2] * scale, (size[axis] * 3) / 4)),
    );
    canvas.classList.toggle("ag-smooth", Boolean(isSmooth));
    canvas.style.transform = `translate(${offset[0]}px,${offset[1]}px) scale(${scale})`;
    const seen = [-offset[0], -offset[1], ...size].map((x) => x / scale);
    const isWhole = [0, 1].every(
      (axis) => seen[axis] <= 1 && seen[axis] + seen[axis + 2] >= whole[axis + 2] - 1,
    );
    overview.style.visibility = isWhole ? "hidden" : "";
    if (lens) setAttributes(lens, { x: seen[0], y: seen[1], width: seen[2], height: seen[3] });
  };

  const centre = (box, axis) =>
    (offset[axis] = room()[axis] / 2 - (box[axis] + box[axis + 2] / 2) * scale);

  const bringIntoView = (box, isSameScale) =>
    room().forEach((size, axis) => {
      const start = offset[axis] + box[axis] * scale;
      const isSeen =
        isSameScale && start >= MARGIN && start + box[axis + 2] * scale <= size - MARGIN;
      const spare = size - whole[axis + 2] * scale;
      if (spare >= 0) centre(whole, axis);
      else if (!isSeen) offset[axis] = clamp(centre(box, axis), spare - MARGIN, MARGIN);
    });

  /* Shows as much of `all` as keeps `box` in view, which leaves room on the side of the far ends. */
  const leanTowards = (all, box) =>
    room().forEach((size, axis) => {
      const [start, end] = [box[axis] * scale, (box[axis] + box[axis + 2]) * scale];
      offset[axis] = clamp(centre(all, axis), MARGIN - start, size - MARGIN - end);
    });

  /* Shrinks the picture a little, then pins what is far, and shrinks it more only if that fails. */
  viewport.follow = (isSmooth) => {
    if (!target || !frame.clientWidth) return;
    const [before, usual] = [scale, usualScale()];
    for (let least = Math.min(usual, 0.85 * readableScale()); ; least *= 0.85) {
      const fits = (box) => least < LEAST_SCALE || scaleFor(box) >= least;
      const [near, far] = splitEnds(target.ends, fits);
      const taken = near.map((end) => end.box);
      const withControl = target.control && union([target.control, ...taken]);
      const box = withControl && !far.length && fits(withControl) ? withControl : union(taken);
      scale = Math.min(far.length ? least : usual, scaleFor(box));
      bringIntoView(box, scale === before);
      if (far.length) leanTowards(union(target.ends.map((end) => end.box)), box);
      const seen = [...offset.map((x) => MARGIN - x), ...room().map((n) => n - 2 * MARGIN)].map(
        (x) => x / scale,
      );
      const pins = new Map();
      for (const end of far) {
        const place = pinnedPlace(end.box, seen, taken);
        if (place) taken.push(pins.set(end.item, place).get(end.item));
      }
      if (pins.size < far.length) continue;
      const control = box === withControl ? target.control : placeOfControl(target, seen, taken);
      target.pin(pins, control);
      apply(isSmooth && !pins.size);
      return moveOverview(control ? [...taken, control] : taken);
    }
  };

  /* It takes a corner where it covers no lit box, or else hides until the picture is moved. */
  const moveOverview = (boxes) => {
    const size = [overview.clientWidth + 8, overview.clientHeight + 8];
    const [right, bottom] = room().map((n, axis) => n - size[axis]);
    const covers = (corner) => {
      const covered = [...corner.map((x, axis) => x - offset[axis]), ...size].map((x) => x / scale);
      return boxes.some((box) => overlap(box, covered));
    };
    const free = [
      [4, bottom],
      [right, bottom],
      [4, 4],
    ].find((corner) => !covers(corner));
    [overview.style.left, overview.style.top] = (free || [4, bottom]).map((n) => n + "px");
    if (!free) overview.style.visibility = "hidden";
  };

  viewport.aim = (lit) => {
    target = lit;
    overview.querySelector(".ag-lit")?.remove();
    const [x, y, width, height] = union(lit.ends.map((end) => end.box));
    addSvg(overview, "rect", { class: "ag-lit", x, y, width, height });
  };

  /* `moved` is where something was and now is, which should stay in its place on the screen. */
  viewport.setScene = (scene, moved) => {
    whole = scene.root.box;
    if (moved)
      offset.forEach((x, axis) => (offset[axis] = x + (moved[0][axis] - moved[1][axis]) * scale));
    setAttributes(overview, {
      viewBox: whole.join(" "),
      preserveAspectRatio: "none",
    }).replaceChildren();
    const longest = Math.max(whole[2], whole[3]);
    ["width", "height"].forEach(
      (side, axis) =>
        (overview.style[side] = Math.max(2.4, (8 * whole[axis + 2]) / longest) + "em"),
    );
    for (const {
      box: [x, y, width, height],
      isOpen,
    } of scene.items.slice(1)) {
      addSvg(overview, "rect", { x, y, width, height, class: isOpen ? "ag-open" : "" });
    }
    lens = addSvg(overview, "rect", { class: "ag-lens" });
    if (showsAll && scale !== scaleFor(whole)) {
      scale = scaleFor(whole);
      [0, 1].forEach((axis) => centre(whole, axis));
    }
    apply();
  };

  const local = (event) => {
    const { left, top } = frame.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  const zoom = (factor, about = room().map((n) => n / 2), isSmooth = false) => {
    const next = clamp(scale * factor, Math.min(scaleFor(whole) / 2, 0.5), MOST_SCALE);
    offset.forEach((x, axis) => (offset[axis] = about[axis] - ((about[axis] - x) * next) / scale));
    chosenScale = scale = next;
    showsAll = false;
    target.pin(new Map());
    apply(isSmooth);
  };
  viewport.zoom = (factor) => zoom(factor, undefined, true);
  /* A second press goes back to the lit part, at the usual size. */
  viewport.fit = () => {
    [showsAll, chosenScale] = [!showsAll, null];
    scale = NaN;
    viewport.follow(true);
  };
  addButton(tools, "ag-zoom-in", "plus", "Zoom in (+)", () => viewport.zoom(1.3));
  addButton(tools, "ag-zoom-out", "minus", "Zoom out (−)", () => viewport.zoom(1 / 1.3));
  addButton(tools, "ag-fit", "fit", "Show all, or go back to the step (0)", viewport.fit);

  /* In a notebook the wheel belongs to the page, unless Ctrl is held, as it is in a pinch. */
  frame.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey && !takesWheel()) return;
      event.preventDefault();
      zoom(
        Math.exp(-clamp(event.deltaY * (event.deltaMode ? 30 : 1), -30, 30) / 150),
        local(event),
      );
    },
    { passive: false },
  );

  const pointers = new Map();
  let hasDragged = false;
  const panOverview = (event) => {
    const { left, top, width, height } = overview.getBoundingClientRect();
    const at = [
      ((event.clientX - left) / width) * whole[2],
      ((event.clientY - top) / height) * whole[3],
      0,
      0,
    ];
    [0, 1].forEach((axis) => centre(at, axis));
    target.pin(new Map());
    apply();
  };
  frame.onpointerdown = (event) => {
    hasDragged = false;
    if (event.isPrimary) pointers.clear();
    if (event.button || event.target.closest("button, input")) return;
    const isOverview = overview.contains(event.target);
    pointers.set(event.pointerId, { at: local(event), isOverview });
    if (isOverview) panOverview(event);
  };
  frame.onpointermove = (event) => {
    const pointer = pointers.get(event.pointerId);
    const now = local(event);
    const gap = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    if (!pointer || !event.buttons || (!hasDragged && gap(now, pointer.at) < DRAG)) return;
    hasDragged = true;
    target.pin(new Map());
    frame.setPointerCapture(event.pointerId);
    if (pointer.isOverview) return panOverview(event);
    const other = [...pointers.values()].find((x) => x !== pointer);
    offset.forEach(
      (x, axis) => (offset[axis] = x + (now[axis] - pointer.at[axis]) / pointers.size),
    );
    if (other)
      zoom(
        gap(now, other.at) / (gap(pointer.at, other.at) || 1),
        now.map((x, axis) => (x + other.at[axis]) / 2),
      );
    else apply();
    pointer.at = now;
  };
  frame.onpointerup = frame.onpointercancel = (event) => pointers.delete(event.pointerId);
  /* The end of a drag is no click. A key that presses a button has no `detail`. */
  frame.addEventListener(
    "click",
    (event) => hasDragged && event.detail && event.stopPropagation(),
    true,
  );
  /* The browser scrolls to a button that gets the focus, which would shift everything. */
  frame.onscroll = () => {
    [frame.scrollLeft, frame.scrollTop].forEach((x, axis) => (offset[axis] -= x));
    frame.scrollTo(0, 0);
    apply();
  };
  new ResizeObserver(() => viewport.follow()).observe(frame);
  return viewport;
};
