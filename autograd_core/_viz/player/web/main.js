/* Brings every stepper on the page to life, once, and says what each action does. */

const start = (root) => {
  const model = readModel(JSON.parse(root.dataset.script));
  const view = createView(model);
  const isPage = root.parentNode.className === "ag-page";
  /* Arrays, loops and phones need the height that a graph which runs across would waste. */
  const needsHeight =
    model.pictures.length || model.nodes.some((node) => node.plot) || innerWidth <= 620;
  if (needsHeight && root.classList.contains("ag-auto")) root.classList.replace("ag-LR", "ag-TB");
  const isDown = root.classList.contains("ag-TB");
  let position = 0;
  const current = () => view.steps[position];

  /* With an `anchor`, that node stays where it is on the screen. */
  const redraw = (anchor) => {
    const before = anchor && picture.scene.frameFor(anchor).box;
    const hadFocus = root.contains(document.activeElement);
    picture.draw();
    viewport.setScene(picture.scene, anchor && [before, picture.scene.frameFor(anchor).box]);
    if (hadFocus && !root.contains(document.activeElement)) root.focus({ preventScroll: true });
  };

  const show = (place, anchor) => {
    position = clamp(Math.round(place), 0, view.steps.length - 1);
    const step = current();
    const hadFocus = root.contains(document.activeElement);
    /* A step that reads one step of a loop from outside it turns the loop to that one. */
    const hasTurned = view.turnTo(
      ...step.edges.slice(-1).map((edge) => edge.from),
      step.box,
      step.at,
    );
    if (hasTurned || anchor || !picture.scene) redraw(anchor);
    root.dataset.phase = step.phase;
    controls.show(position);
    panel.show(step);
    viewport.aim(picture.light(step));
    if (!anchor) viewport.follow(!hasTurned);
    if (hadFocus && !root.contains(document.activeElement)) root.focus({ preventScroll: true });
    if (isPage) writeAddress(model, view, position);
  };
  const go = (place, anchor) => {
    controls.stop();
    show(place, anchor);
  };
  const placeOfIndex = (index) => {
    const place = view.steps.findIndex((step) => step.index >= index);
    return place < 0 ? view.steps.length - 1 : place;
  };
  const placesIn = (node, phase) =>
    view.steps.flatMap((step, place) =>
      isInside(step.at, node) && (step.phase === "forward") === (phase === "forward")
        ? [place]
        : [],
    );

  /* After something was opened or closed: the same step, or else the one that now tells it. */
  const relist = () => {
    const { index, phase, at } = current();
    view.listSteps();
    controls.relist();
    const same = view.steps.findIndex((step) => step.index === index);
    const [own] = placesIn(view.drawnFor(at), phase);
    return same >= 0 ? same : (own ?? placeOfIndex(index));
  };

  /* A box's step in the pass that is showing. A second click goes to its step in the other pass. */
  const visit = (node, mayTurn = true) => {
    const box = node.same || node;
    const about = view.steps.flatMap((step, place) => {
      const isOwn =
        step.box === node || step.box === box || (node.children.length && isInside(step.at, node));
      return isOwn && step.phase !== "update" ? [place] : [];
    });
    const [forward, backward] = [true, false].map((wanted) =>
      about.filter((x) => (view.steps[x].phase === "forward") === wanted),
    );
    const isGroup = view.isOpen(node) && !node.out;
    const opening = forward.find((x) => view.steps[x].edges.length) ?? forward[0];
    const choices = [isGroup ? opening : forward.at(-1), backward.at(isGroup ? 0 : -1)].filter(
      (x) => x !== undefined,
    );
    if (current().phase !== "forward") choices.reverse();
    const user = model.edges.find((edge) => edge.from === node);
    if (choices.length) go(mayTurn && choices[0] === position ? choices.at(-1) : choices[0]);
    else go(placeOfIndex(user ? user.to.born : node.born));
  };

  const actions = {
    go,
    show,
    visit,
    position: () => position,
    isOpen: view.isOpen,
    follow: () => viewport.follow(true),
    fit: () => viewport.fit(),
    zoom: (factor) => viewport.zoom(factor),
    toggleFinder: () => finder.toggle(),
    closeCover: () => panel.closeEnlarged() || finder.close(),
    toggle(node) {
      if (!view.opened.delete(node.key)) view.opened.add(node.key);
      go(relist(), node);
      if (isInside(current().at, node)) viewport.follow(true);
    },
    stepInto(step) {
      view.opened.add(step.at.key);
      relist();
      redraw();
      go(placesIn(step.at, step.phase)[0]);
    },
    unroll(loop) {
      if (!view.unrolled.delete(loop.key)) view.unrolled.add(loop.key);
      go(position, loop);
    },
    /* The same step in another round of a loop, or from outside it, the step that sums one up. */
    slide(round) {
      const { phase } = current();
      const order = placesIn(view.roundOf(round.parent), phase).indexOf(position);
      const places = placesIn(round, phase).length
        ? placesIn(round, phase)
        : placesIn(round, "forward");
      view.turnTo(round);
      go(
        places[order] ?? places.at(phase === "forward" || order >= 0 ? -1 : 0) ?? position,
        round.parent,
      );
    },
    find(node) {
      view.reveal(node);
      position = relist();
      view.turnTo(node);
      redraw();
      visit(node, false);
    },
  };

  root.querySelector(".ag-still").remove();
  root.classList.add("ag-live");
  const controls = createControls(root, view, actions, isPage);
  const stage = add(root, "div", "ag-stage");
  const viewport = createViewport(stage, () => isPage || root.classList.contains("ag-filling"));
  const picture = createPicture(viewport.canvas, model, view, isDown, actions);
  const panel = createPanel(stage, model, actions);
  const finder = createFinder(stage, model, view, actions);

  const first = isPage ? readAddress(model, view) : 0;
  controls.relist();
  redraw();
  /* In a notebook, a small graph takes only the height that it needs. */
  root.style.setProperty("--picture", picture.scene.root.box[3] + "px");
  root.classList.toggle("ag-has-arrays", model.pictures.length > 0);
  show(first);
  let width = panel.element.clientWidth;
  new ResizeObserver(() => {
    if (Math.abs(panel.element.clientWidth - width) > 20) panel.show(current());
    width = panel.element.clientWidth;
  }).observe(stage);
  if (isPage) root.focus({ preventScroll: true });
};

document.querySelectorAll(".ag-stepper[data-script]:not(.ag-live)").forEach(start);
