/* Brings every stepper on the page to life, once. Line breaks are stripped when this file is
   inlined, so statements end in semicolons and comments are of this kind. */
document.querySelectorAll(".ag-stepper[data-script]:not(.ag-live)").forEach((root) => {
  const { steps, ends, maps, calm, tracked } = JSON.parse(root.dataset.script);
  const items = root.querySelectorAll("li");
  const picture = root.querySelector(".ag-picture");
  const last = steps.length - 1;
  const forwards = steps.filter((step) => !step.back).length;
  let current = 0;
  let timer = null;

  const add = (parent, tag, name, text) => {
    const element = parent.appendChild(document.createElement(tag));
    element.className = name;
    element.textContent = text || "";
    return element;
  };

  const image = picture.querySelector("img");
  if (image) {
    const bytes = Uint8Array.from(atob(image.src.split(",")[1]), (c) => c.charCodeAt(0));
    const source = new TextDecoder().decode(bytes);
    image.replaceWith(new DOMParser().parseFromString(source, "image/svg+xml").documentElement);
  }
  const svg = picture.querySelector("svg");
  for (const side of svg ? ["width", "height"] : []) svg.style.setProperty("--" + side, svg.getAttribute(side));
  const find = (name) => picture.querySelector("." + name);

  const bar = add(root, "div", "ag-bar");
  const stage = add(root, "div", "ag-stage");
  stage.append(picture);
  const panel = add(stage, "div", "ag-panel");
  panel.setAttribute("aria-live", "polite");

  const button = (name, label, path, action) => {
    const element = add(bar, "button", name);
    element.type = "button";
    element.title = element.ariaLabel = label;
    element.innerHTML = '<svg viewBox="0 0 16 16"><path d="' + path + '"/></svg>';
    element.onclick = action;
    return element;
  };
  const PLAY = "M4 2l10 6-10 6z";
  const PAUSE = "M3 2h4v12H3zM9 2h4v12H9z";
  button("ag-first", "First step (Home)", "M2 3h2v10H2zM14 3v10L5 8z", () => go(0));
  button("ag-back", "Previous step (←)", "M10 2l1.5 1.5L7 8l4.5 4.5L10 14 4 8z", () => go(current - 1));
  const player = button("ag-play", "Play or pause (space)", PLAY, () => play(!timer));
  button("ag-next", "Next step (→)", "M6 2L4.5 3.5 9 8l-4.5 4.5L6 14l6-6z", () => go(current + 1));
  button("ag-last", "Last step (End)", "M12 3h2v10h-2zM2 3v10l9-5z", () => go(last));
  const slider = Object.assign(add(bar, "input", "ag-slider"), { type: "range", max: last });
  slider.ariaLabel = "Step";
  slider.oninput = () => go(slider.valueAsNumber);
  slider.style.setProperty("--turn", (100 * (forwards - 0.5)) / Math.max(last, 0.5) + "%");
  const counter = add(bar, "span", "ag-counter");
  button("ag-full", "Full screen", "M2 2h5v2H4v3H2zM14 14H9v-2h3V9h2z", () =>
    document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen());

  const heatMap = (parent, caption, [shape, columns, text]) => {
    const figure = add(parent, "div", "ag-figure");
    const grid = add(figure, "div", columns ? "ag-map" : "ag-large", columns ? "" : text);
    if (columns) {
      const cells = text.split(" ");
      const size = (cell) => Math.hypot(...cell.replace("j", "").split(/(?<!e)(?=[-+])/));
      const peak = Math.max(...cells.map(size).filter(isFinite), 1e-300);
      const hasRoom = text.includes("j") ? columns <= 3 : columns <= 5 || cells.length <= 8;
      grid.style.gridTemplateColumns = "repeat(" + columns + ",auto)";
      for (const cell of cells) {
        const box = add(grid, "b", isFinite(size(cell)) ? "" : "ag-fault", hasRoom ? cell : "");
        box.title = cell;
        const hue = cell.endsWith("j") ? "58,168,118" : cell < 0 ? "74,144,226" : "240,140,50";
        box.style.setProperty("--hue", hue);
        box.style.setProperty("--share", (0.85 * size(cell)) / peak);
      }
    }
    add(figure, "div", "", caption);
    add(figure, "small", "", shape || " ");
  };

  /* Each edge as drawn, and turned round for when a gradient has run back along it. */
  const arrows = svg && ends.map((_, index) => {
    const [line, head] = find("e" + index).children;
    const ahead = [line.getAttribute("d"), head.getAttribute("points")];
    const [curve, corners] = ahead.map((text) => text.match(/[-\d.]+/g).map(Number));
    const gap = (at) => Math.hypot(corners[2] - curve.at(at), corners[3] - curve.at(at + 1));
    if (gap(0) < gap(-2)) {
      /* A level edge that points left is drawn from its head to its tail. */
      curve.splice(0, Infinity, ...ahead[0].match(/[-\d.]+,[-\d.]+/g).reverse().join().split(",").map(Number));
      ahead[0] = "M" + curve.slice(0, 2) + "C" + curve.slice(2);
    }
    const [x, y, towardX, towardY] = curve;
    const length = gap(-2);
    const angle = Math.atan2(towardY - y, towardX - x);
    const [dx, dy] = [length * Math.cos(angle), length * Math.sin(angle)];
    const base = [x + dx, y + dy];
    const wing = (side) => [base[0] + side * dy, base[1] - side * dx];
    const rest = curve.slice(2);
    if (Math.hypot(towardX - x, towardY - y) < length) rest.splice(0, 2, ...base);
    const back = ["M" + base + "C" + rest + "L" + corners.slice(2, 4), [x, y, wing(0.36), wing(-0.36)]];
    return (isBack) => {
      const [path, points] = isBack ? back : ahead;
      line.setAttribute("d", path);
      head.setAttribute("points", points);
    };
  });

  /* A dead or infinite gradient must not show before it has arrived. */
  const marks = svg && Object.entries(calm).map(([index, look]) => {
    const outline = find("b" + index).firstElementChild;
    const marked = Object.keys(look).map((key) => [key, outline.getAttribute(key) || look[key]]);
    return (gradients) => {
      const hasArrived = /dead|NaN|inf/.test(gradients.get(Number(index)));
      for (const pair of hasArrived ? marked : Object.entries(look)) outline.setAttribute(...pair);
    };
  });

  const paint = (step) => {
    const past = steps.slice(0, current + 1);
    const computed = new Set(past.map((seen) => seen.box));
    const carried = new Set(past.flatMap((seen) => (seen.back && seen.edges) || []));
    const lit = step.edges || [];
    const near = new Set(lit.flatMap((edge) => ends[edge]));
    const gradients = new Map(past.filter((seen) => seen.back).map((seen) => [seen.box, seen.grad]));
    ends.forEach(([source, target], index) => {
      if (computed.has(target)) computed.add(source);
      arrows[index](carried.has(index));
      const classes = find("e" + index).classList;
      classes.toggle("ag-waiting", !computed.has(target));
      classes.toggle("ag-plain", !carried.has(index));
      classes.toggle("ag-lit", lit.includes(index));
    });
    picture.querySelectorAll(".node").forEach((node) => {
      const index = Number(node.classList[1].slice(1));
      node.classList.toggle("ag-waiting", !computed.has(index));
      node.classList.toggle("ag-near", near.has(index));
      node.classList.toggle("ag-lit", index === step.box);
      if (tracked.includes(index)) node.lastElementChild.textContent = gradients.get(index) || "";
    });
    marks.forEach((mark) => mark(gradients));
    /* Scroll the picture alone, and never the page around it. */
    const frame = picture.getBoundingClientRect();
    const focus = find("b" + step.box).getBoundingClientRect();
    picture.scrollBy(
      (focus.left + focus.right - frame.left - frame.right) / 2,
      (focus.top + focus.bottom - frame.top - frame.bottom) / 2);
  };

  const show = (index) => {
    current = Math.max(0, Math.min(last, index));
    const step = steps[current];
    slider.value = current;
    counter.textContent = current + 1 + " / " + steps.length;
    root.classList.toggle("ag-backward", !!step.back);
    panel.replaceChildren();
    add(panel, "div", "ag-phase", step.back ? "← Backward pass" : "Forward pass →");
    add(panel, "div", "ag-words").append(...items[current].cloneNode(true).childNodes);
    for (const row of step.rows || []) {
      const line = add(panel, "div", "ag-row");
      let term = null; /* a sign stays with the figure after it when the row wraps */
      for (const entry of row) {
        term ||= add(line, "div", "ag-term");
        if (Array.isArray(entry)) {
          heatMap(term, entry[0], maps[entry[1]]);
          term = null;
        } else add(term, "span", "", entry);
      }
    }
    if (svg) paint(step);
  };

  const play = (on) => {
    clearInterval(timer);
    if (on && current === last) show(0);
    timer = on && setInterval(() => {
      show(current + 1);
      if (current === last || !root.isConnected) play(false);
    }, 1600);
    player.ariaPressed = on;
    player.querySelector("path").setAttribute("d", on ? PAUSE : PLAY);
  };
  const go = (index) => {
    play(false);
    show(index);
  };

  root.tabIndex = 0;
  root.dataset.lmSuppressShortcuts = true; /* or JupyterLab takes the keys */
  root.onkeydown = (event) => {
    const target = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: last }[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (target !== undefined) go(target);
    else if (event.key === " " && event.target.tagName !== "BUTTON") play(!timer);
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  root.classList.add("ag-live");
  show(0);
  if (root.parentNode.className === "ag-page") root.focus({ preventScroll: true });
});
