/* A loop's slider over its steps, and the plot of the gradient's size along them. */

const PLOT = { left: 60, right: 212, top: 8, bottom: 56 },
  MOST_UNROLLED = 60;

const shortNumber = (x) =>
  x && (x < 1e-3 || x >= 1e4) ? x.toExponential(2).replace(/\.?0*e\+?/, "e") : String(x);

/* The scale is logarithmic, since a gradient vanishes or explodes by a factor in each step. */
const drawPlot = (svg, loop) => {
  const sizes = loop.plot.flatMap((point) => point.slice(1)).filter((size) => size > 0);
  const [least, most] = sizes.length ? [smallest(sizes), largest(sizes)] : [0, 0];
  const span = Math.log(most) - Math.log(least);
  const x = (number) =>
    PLOT.left + ((PLOT.right - PLOT.left) * (number - 1)) / Math.max(loop.count - 1, 1);
  const y = (size) =>
    size < 0
      ? PLOT.top - 5
      : !size
        ? PLOT.bottom + 5
        : PLOT.bottom -
          (PLOT.bottom - PLOT.top) * (span ? (Math.log(size) - Math.log(least)) / span : 0.5);
  addSvg(svg, "path", {
    class: "ag-axes",
    d: `M${PLOT.left},${PLOT.top - 5}V${PLOT.bottom + 5}H${PLOT.right}`,
  });
  for (const size of new Set([least, most])) {
    addSvg(svg, "text", { x: PLOT.left - 3, y: y(size) + 4 }).textContent = shortNumber(size);
  }
  for (let curve = loop.plot[0].length - 2; curve >= 0; curve--) {
    const points = loop.plot
      .map((point) => [point[0], point[curve + 1]])
      .filter(([, size]) => size !== null);
    const path = (isFinite) =>
      points
        .filter(([, size]) => size >= 0 === isFinite)
        .map(([number, size]) => x(number).toFixed(1) + "," + y(size).toFixed(1));
    const [line, faults] = [path(true), path(false)];
    if (line.length)
      addSvg(svg, "path", { class: "ag-curve ag-curve-" + curve, d: "M" + line.join("L") });
    if (faults.length)
      addSvg(svg, "path", { class: "ag-faults", d: faults.map((at) => `M${at}h0`).join("") });
  }
  return x;
};

/* Returns the function that brings them up to date. */
const addLoopControls = (element, loop, view, actions) => {
  const { rounds, count } = loop;
  const isOne = view.showsOneRound(loop);
  if (rounds.length <= MOST_UNROLLED && loop.kind === "loop") {
    const button = add(element.firstChild, "button", "ag-unroll", isOne ? "all steps" : "one step");
    button.type = "button";
    button.onclick = (event) => {
      event.stopPropagation();
      actions.unroll(loop);
    };
  }
  if (!isOne) return () => {};
  const control = add(element, "div", "ag-loop");
  const label = add(control, "b");
  const slider = Object.assign(add(control, "input", "ag-round"), {
    type: "range",
    max: rounds.length - 1,
  });
  slider.ariaLabel = "Step of the loop";
  slider.oninput = () => actions.slide(rounds[slider.valueAsNumber]);
  slider.onchange = actions.follow;
  /* After a drag, the arrow keys go back to the steps of the page. */
  slider.onpointerup = () =>
    setTimeout(() => element.closest(".ag-stepper")?.focus({ preventScroll: true }));
  const svg = addSvg(control, "svg", { class: "ag-plot", viewBox: "0 0 220 64" });
  const x = drawPlot(svg, loop);
  const mark = addSvg(svg, "path", { class: "ag-now" });
  const captions = rounds[0].sizes.map((_, curve) =>
    add(control, "div", "ag-size ag-curve-" + curve),
  );
  if (rounds.length < count)
    add(control, "small", "", `${commas(rounds.length)} of the steps are in this page`);
  svg.onclick = (event) => {
    const frame = svg.getBoundingClientRect();
    const gap = (round) =>
      Math.abs(x(round.number) - ((event.clientX - frame.left) * 220) / frame.width);
    actions.slide(rounds.reduce((a, b) => (gap(b) < gap(a) ? b : a)));
    actions.follow();
  };
  return () => {
    const round = view.roundOf(loop);
    slider.value = rounds.indexOf(round);
    label.textContent = `step ${commas(round.number)} of ${commas(count)}`;
    mark.setAttribute("d", `M${x(round.number)},${PLOT.top - 5}V${PLOT.bottom + 5}`);
    round.sizes.forEach((found, curve) => {
      const size = found && (found[1] < 0 ? "not finite" : shortNumber(found[1]));
      captions[curve].textContent = found ? `‖grad of ${found[0]}‖ = ${size}` : " ";
    });
  };
};
