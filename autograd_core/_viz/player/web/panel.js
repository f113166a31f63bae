/* The explanation of a step: its equation, its words and its arrays. */

const PHASES = {
  forward: "Forward pass →",
  seed: "← Backward pass",
  backward: "← Backward pass",
  update: "Update",
};

const LONG_FORMULA = 70;

const lineOf = (step) => step.summary || step.formula + (step.numbers ? " = " + step.numbers : "");

/* A line that is too long breaks before a span, and so not within a factor. */
const addEquation = (parent, { formula, numbers, arriving, phase }) => {
  const line = add(parent, "div", formula.length > LONG_FORMULA ? "ag-long" : "");
  const at = phase === "backward" && arriving ? formula.indexOf(" += ") + 4 : formula.length;
  line.append(formula.slice(0, at));
  if (at < formula.length) {
    const span = add(line, "span");
    formula
      .slice(at)
      .split(arriving)
      .forEach((text, place) => {
        if (place) add(span, "i", "", arriving);
        span.append(text);
      });
  }
  if (!numbers) return;
  line.append(" ");
  const span = add(line, "span", "", "= ");
  const end = arriving ? Math.max(numbers.indexOf(" × "), 0) : 0;
  if (end) add(span, "i", "", numbers.slice(0, end));
  span.append(numbers.slice(end));
};

const createPanel = (stage, model, actions) => {
  const panel = add(stage, "div", "ag-panel");
  const words = add(panel, "div", "ag-words");
  words.setAttribute("aria-live", "polite");
  const arrays = add(panel, "div", "ag-arrays");
  const foot = add(panel, "div", "ag-foot");
  let enlarged = null;

  const closeEnlarged = () => {
    const wasOpen = Boolean(enlarged);
    if (enlarged?.contains(document.activeElement)) stage.parentNode.focus({ preventScroll: true });
    enlarged?.remove();
    enlarged = null;
    return wasOpen;
  };
  const enlarge = (caption, picture) => {
    enlarged = add(stage, "div", "ag-enlarged");
    const em = parseFloat(getComputedStyle(stage).fontSize);
    addFigure(enlarged, caption, picture, [
      stage.clientWidth - 3 * em,
      stage.clientHeight - 13 * em,
    ]);
    addButton(enlarged, "ag-close", "close", "Close (Esc)", closeEnlarged).focus({
      preventScroll: true,
    });
  };

  const addRow = (row, room) => {
    const line = add(arrays, "div", "ag-row");
    let term = null; /* a sign stays with the figure after it when the row wraps */
    for (const entry of row) {
      term ||= add(line, "div", "ag-term");
      if (typeof entry === "string") add(term, "span", "", entry);
      else {
        const picture = typeof entry[1] === "string" ? entry[1] : model.pictures[entry[1]];
        addFigure(term, entry[0], picture, room, () => enlarge(entry[0], picture));
        term = null;
      }
    }
  };

  const show = (step) => {
    closeEnlarged();
    const [sheet] = step.at.path;
    const update =
      model.sheets.length > 1 ? `${model.sheets.indexOf(sheet) + 1} of ${model.sheets.length}` : "";
    words.replaceChildren();
    const top = add(words, "p", "ag-top");
    const phase =
      step.phase === "update"
        ? `Update ${update}`
        : PHASES[step.phase] + (update && `, update ${update}`);
    add(top, "b", "ag-phase", phase);
    add(top, "small", "", placeOf(step.at.kind === "step" ? step.box : step.at));
    if (step.summary) {
      add(words, "div", "", step.summary);
      add(words, "small", "", step.lead);
    }
    const lines = (step.lines || []).map((text) => add(null, "div", "ag-further", text));
    words.classList.toggle("ag-many", lines.length > 2);
    if (step.phase === "update") words.append(...lines);
    if (step.formula) addEquation(step.summary ? add(words, "section") : words, step);
    if (step.phase !== "update") words.append(...lines);
    const remark = "remark" in step.at ? " " + model.notes[step.at.remark] : "";
    add(words, "small", "", step.note + remark);
    if (
      step.at.canOpen &&
      !actions.isOpen(step.at) &&
      step.phase !== "update" &&
      step.phase !== "seed"
    ) {
      const button = add(
        words,
        "button",
        "ag-into",
        "Step into " + (step.at.frame || step.at.label || step.at.title),
      );
      Object.assign(button, { type: "button", onclick: () => actions.stepInto(step) });
    }

    arrays.replaceChildren();
    const em = parseFloat(getComputedStyle(panel).fontSize) || 15;
    const width = (panel.clientWidth || 30 * em) - 2.4 * em;
    /* The arrays share the room below the words, but do not become too small to read. */
    const below = (panel.clientHeight - words.offsetHeight - 4 * em) / (step.rows?.length || 1);
    for (const row of step.rows || []) {
      const count = row.filter(Array.isArray).length;
      const lineCount = Math.ceil(
        count / Math.max(Math.floor((width + 2.2 * em) / (10.6 * em)), 1),
      );
      const across = Math.ceil(count / lineCount);
      const wide = Math.min(
        (width - 2.2 * em * (across - (lineCount > 1 ? 0 : 1))) / across,
        26 * em,
      );
      addRow(row, [wide, clamp(below / lineCount - 7 * em, 5.5 * em, 18 * em)]);
    }
    const cuts = [
      model.thinned &&
        `${commas(model.thinned)} large ${model.thinned > 1 ? "arrays are" : "array is"} thinned out`,
      model.leftOut && "some steps are left out",
    ]
      .filter(Boolean)
      .join(" and ");
    foot.textContent = [
      ...(sheet.notes || []),
      cuts && `To keep this page small, ${cuts}. Each place says so.`,
    ]
      .join(" ")
      .trim();
    panel.scrollTop = 0;
  };

  return { show, closeEnlarged, element: panel };
};
