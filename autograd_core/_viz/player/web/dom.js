/* Making elements. All text goes in as text, so a user's name can never become markup. */

const add = (parent, tag, name, text) => {
  const element = document.createElement(tag);
  if (name) element.className = name;
  if (text !== undefined) element.textContent = text;
  return parent ? parent.appendChild(element) : element;
};

const setAttributes = (element, attributes) => {
  for (const key in attributes) element.setAttribute(key, attributes[key]);
  return element;
};

const addSvg = (parent, tag, attributes = {}) =>
  parent.appendChild(
    setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes),
  );

const ICONS = {
  first: "M2 3h2v10H2zM14 3v10L5 8z",
  back: "M10 2l1.5 1.5L7 8l4.5 4.5L10 14 4 8z",
  play: "M4 2l10 6-10 6z",
  pause: "M3 2h4v12H3zM9 2h4v12H9z",
  next: "M6 2L4.5 3.5 9 8l-4.5 4.5L6 14l6-6z",
  last: "M12 3h2v10h-2zM2 3v10l9-5z",
  list: "M1 2h2v2H1zM5 2h10v2H5zM1 7h2v2H1zM5 7h10v2H5zM1 12h2v2H1zM5 12h10v2H5z",
  full: "M2 2h5v2H4v3H2zM14 14H9v-2h3V9h2z",
  plus: "M7 2h2v5h5v2H9v5H7V9H2V7h5z",
  minus: "M2 7h12v2H2z",
  fit: "M1 1h5v2H3v3H1zM15 1v5h-2V3h-3V1zM1 15v-5h2v3h3v2zM15 15h-5v-2h3v-3h2zM6 6h4v4H6z",
  close: "M3.4 2L8 6.6 12.6 2 14 3.4 9.4 8l4.6 4.6-1.4 1.4L8 9.4 3.4 14 2 12.6 6.6 8 2 3.4z",
};

const setIcon = (button, icon, label) => {
  button.title = button.ariaLabel = label;
  button.replaceChildren();
  addSvg(addSvg(button, "svg", { viewBox: "0 0 16 16" }), "path", { d: ICONS[icon] });
};

const addButton = (parent, name, icon, label, action) => {
  const button = add(parent, "button", name);
  button.type = "button";
  setIcon(button, icon, label);
  button.onclick = (event) => {
    event.stopPropagation();
    action();
  };
  return button;
};

const clamp = (x, least, most) => Math.max(least, Math.min(most, x));
const commas = (n) => n.toLocaleString("en");
const largest = (numbers, least = -Infinity) => numbers.reduce((a, b) => Math.max(a, b), least);
const smallest = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);

/* The list that a map holds under a key, which is made if there is none. */
const listIn = (map, key) => map.get(key) || map.set(key, []).get(key);
