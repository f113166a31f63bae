/* The bar of buttons, playing, full screen and the keys. */

const MILLISECONDS_A_STEP = 1600;
const PHASE_COLOURS = {
  forward: "#2f81d677",
  seed: "#e07b1877",
  backward: "#e07b1877",
  update: "#0f9d7299",
};

const createControls = (root, view, actions, isPage) => {
  const bar = add(root, "div", "ag-bar");
  const last = () => view.steps.length - 1;
  let timer = null;

  const play = (isOn) => {
    clearInterval(timer);
    if (isOn && actions.position() === last()) actions.show(0);
    timer =
      isOn &&
      setInterval(() => {
        actions.show(actions.position() + 1);
        if (actions.position() === last() || !root.isConnected) play(false);
      }, MILLISECONDS_A_STEP);
    player.ariaPressed = isOn;
    setIcon(player, isOn ? "pause" : "play", "Play or pause (space)");
  };
  const by = (count) => () => actions.go(actions.position() + count);
  const first = () => actions.go(0);
  const end = () => actions.go(last());

  /* A phone may have no full screen for elements. The player then fills the window. */
  const setFull = (isFull) => {
    root.classList.toggle("ag-filling", isFull);
    setIcon(
      full,
      isFull ? "close" : "full",
      isFull ? "Leave full screen (Esc)" : "Full screen (F)",
    );
  };
  const toggleFull = () => {
    const isFull = root.classList.contains("ag-filling");
    setFull(!isFull);
    if (document.fullscreenElement === root) document.exitFullscreen();
    else if (!isFull && document.fullscreenEnabled) root.requestFullscreen();
  };
  root.onfullscreenchange = () => setFull(document.fullscreenElement === root);

  addButton(bar, "ag-first", "first", "First step (Home)", first);
  addButton(bar, "ag-back", "back", "Previous step (←)", by(-1));
  const player = addButton(bar, "ag-play", "play", "Play or pause (space)", () => play(!timer));
  addButton(bar, "ag-next", "next", "Next step (→)", by(1));
  addButton(bar, "ag-last", "last", "Last step (End)", end);
  const progress = add(bar, "div", "ag-progress");
  const slider = Object.assign(add(progress, "input", "ag-slider"), {
    type: "range",
    ariaLabel: "Step",
  });
  slider.oninput = () => actions.go(slider.valueAsNumber);
  const counter = add(progress, "span", "ag-counter");
  addButton(bar, "ag-find", "list", "List the steps, or find a name (/)", actions.toggleFinder);
  const full = addButton(bar, "ag-full", "full", "Full screen (F)", toggleFull);

  const keys = {
    ArrowLeft: by(-1),
    PageUp: by(-1),
    ArrowRight: by(1),
    PageDown: by(1),
    Home: first,
    End: end,
    " ": () => play(!timer),
    f: toggleFull,
    "/": actions.toggleFinder,
    0: actions.fit,
    "+": () => actions.zoom(1.3),
    "=": () => actions.zoom(1.3),
    "-": () => actions.zoom(1 / 1.3),
    Escape: () => actions.closeCover() || (root.classList.contains("ag-filling") && toggleFull()),
  };
  const takes = ({ key, target, altKey, ctrlKey, metaKey }) => {
    if (altKey || ctrlKey || metaKey || !Object.hasOwn(keys, key)) return false;
    if (target.type === "search") return key === "Escape";
    return !(target.className === "ag-round" && key.startsWith("Arrow"));
  };
  root.tabIndex = 0;
  root.dataset.lmSuppressShortcuts = true; /* or JupyterLab takes the keys */
  const listener = isPage ? document : root;
  listener.addEventListener("keydown", (event) => {
    if (!isPage) event.stopPropagation();
    if (!takes(event)) return;
    event.preventDefault();
    keys[event.key]();
  });
  /* A browser presses the button that has the focus when the space bar comes up. */
  listener.addEventListener(
    "keyup",
    (event) => event.key === " " && takes(event) && event.preventDefault(),
  );

  const relist = () => {
    slider.max = last();
    const stops = view.steps.flatMap((step, place) => {
      const before = view.steps[place - 1];
      const at = ` ${(100 * (place - 0.5)) / last()}%`;
      return before && before.phase !== step.phase
        ? [PHASE_COLOURS[before.phase] + at, PHASE_COLOURS[step.phase] + at]
        : [];
    });
    slider.style.background = stops.length
      ? `linear-gradient(90deg,${stops})`
      : PHASE_COLOURS.forward;
  };
  const show = (place) => {
    slider.value = place;
    counter.textContent = `${place + 1} / ${view.steps.length}`;
  };
  return { relist, show, stop: () => play(false) };
};
