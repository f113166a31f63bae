/* The list of the steps, and the search for a name. */

const MOST_FOUND = 200,
  LISTED_AROUND = 300;

/* So that "h40" finds h⁽⁴⁰⁾, and "v12" finds v₁₂. */
const plain = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[()\s]/g, "");

const createFinder = (stage, model, view, actions) => {
  const drawer = add(stage, "div", "ag-finder");
  drawer.hidden = true;
  const top = add(drawer, "div", "ag-search");
  const input = Object.assign(add(top, "input"), {
    type: "search",
    placeholder: "Find a name",
    ariaLabel: "Find a name",
  });
  const list = add(drawer, "div", "ag-list");

  const close = () => {
    const wasOpen = !drawer.hidden;
    if (wasOpen) stage.parentNode.focus({ preventScroll: true });
    drawer.hidden = true;
    return wasOpen;
  };
  addButton(top, "ag-close", "close", "Close (Esc)", close);

  const addEntry = (name, side, text, action) => {
    const entry = Object.assign(add(list, "button", name), { type: "button", onclick: action });
    add(entry, "span", "", text);
    add(entry, "small", "", side);
    return entry;
  };
  const thenClose = (action) => () => {
    close();
    action();
  };

  const listSteps = (middle) => {
    const first = Math.max(0, middle - LISTED_AROUND);
    const end = Math.min(view.steps.length, middle + LISTED_AROUND);
    list.replaceChildren();
    if (first) addEntry("", "", "Earlier steps…", () => listSteps(first));
    let shown;
    view.steps.slice(first, end).forEach((step, count) => {
      const place = first + count;
      const entry = addEntry(
        "ag-in-" + step.phase,
        commas(place + 1),
        lineOf(step),
        thenClose(() => actions.go(place)),
      );
      if (place === actions.position()) entry.ariaCurrent = "step";
      if (place === middle) shown = entry;
    });
    if (end < view.steps.length) addEntry("", "", "Later steps…", () => listSteps(end));
    list.scrollTop = shown.offsetTop - list.clientHeight / 2;
  };

  /* A whole name comes first, then one that starts or ends so, and then any box that mentions it. */
  const search = (query) => {
    const rankOf = (node) => {
      const [name, all] = (node.plain ??= [
        node.name || node.title,
        node.title + (node.name ? "" : node.label || ""),
      ].map(plain));
      return [
        name === query,
        name.startsWith(query) || name.endsWith(query),
        name.includes(query),
        all.includes(query),
      ].indexOf(true);
    };
    const found = model.nodes
      .filter(
        (node) =>
          node.path[0] === view.sheet &&
          node.parent &&
          !node.same &&
          !["constant", "step"].includes(node.kind),
      )
      .map((node) => [rankOf(node), node])
      .filter(([rank]) => rank >= 0)
      .sort((a, b) => a[0] - b[0] || a[1].path.length - b[1].path.length || a[1].born - b[1].born);
    list.replaceChildren();
    for (const [, node] of found.slice(0, MOST_FOUND)) {
      addEntry(
        "",
        placeOf(node),
        node.title,
        thenClose(() => actions.find(node)),
      );
    }
    if (found.length > MOST_FOUND)
      add(list, "p", "", `${commas(found.length - MOST_FOUND)} more. Type more of the name.`);
    if (!found.length)
      add(list, "p", "", "Nothing " + (model.leftOut ? "in this page " : "") + "has that name.");
    list.scrollTop = 0;
  };

  input.oninput = () =>
    plain(input.value)
      ? search(plain(input.value).replace(/^[d∂].*\/[d∂](?=.)/, ""))
      : listSteps(actions.position());
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || !plain(input.value)) return;
    event.preventDefault();
    list.querySelector("button")?.click();
  };

  /* On a phone the keyboard would cover the list, so there the field waits for a tap. */
  const toggle = () => {
    if (close()) return;
    drawer.hidden = false;
    input.value = "";
    input.oninput();
    if (!matchMedia("(pointer: coarse)").matches) input.focus({ preventScroll: true });
  };
  return { toggle, close };
};
