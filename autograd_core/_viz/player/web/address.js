/* A saved page keeps its step, and what is open, in its address. A reload or a link finds them. */

const readAddress = (model, view) => {
  const given = new URLSearchParams(location.hash.slice(1));
  const numbers = (name) => (given.get(name) || "").split(".").filter(Boolean).map(Number);
  for (const key of numbers("toggled")) if (!view.opened.delete(key)) view.opened.add(key);
  for (const key of numbers("unrolled")) view.unrolled.add(key);
  view.listSteps();
  return (numbers("step")[0] || 1) - 1;
};

const writeAddress = (model, view, place) => {
  const keys = [...new Set([...view.opened, ...model.openAtFirst])];
  const toggled = keys.filter((key) => view.opened.has(key) !== model.openAtFirst.has(key));
  const parts = Object.entries({ step: [place + 1], toggled, unrolled: [...view.unrolled] });
  const hash = parts
    .filter(([, numbers]) => numbers.length)
    .map(([name, numbers]) => name + "=" + numbers.join("."));
  try {
    history.replaceState(null, "", "#" + hash.join("&"));
  } catch {
    /* Browsers refuse this in a sandboxed frame, or when it is done very often. */
  }
};
