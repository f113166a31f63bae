/* Reads the arrays that pictures.py wrote. */

const SPECIAL = ["0", "NaN", "inf", "-inf", "≈0"],
  FIRST_NUMBER = 8;

/* Two bytes for each element: a special value, or its decade below `top`, three figures and a sign. */
const decode = ([top, encoded]) => {
  const bytes = atob(encoded);
  return Array.from({ length: bytes.length / 2 }, (_, place) => {
    const code = bytes.charCodeAt(2 * place) + 256 * bytes.charCodeAt(2 * place + 1);
    if (code < FIRST_NUMBER) return SPECIAL[code];
    const rest = (code - FIRST_NUMBER) >> 1;
    const size = Number(100 + (rest % 900) + "e" + (top - Math.floor(rest / 900) - 2));
    return (code % 2 ? "-" : "") + shortNumber(size);
  });
};

const joinParts = (real, imag) =>
  imag === "0" ? real : real + (imag[0] === "-" ? "" : "+") + imag + "j";

/* An element's size with its sign, or NaN for one that is not finite. A complex one has no sign. */
const signedSize = (text) => {
  const plain = text.replaceAll("≈", "");
  return text.endsWith("j")
    ? Math.hypot(...plain.slice(0, -1).split(/(?<!e)(?=[-+])/))
    : Number(plain);
};

const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const shapeText = (shape) => (shape.length > 1 ? shape.join("×") : `(${shape},)`);

const readArray = (picture) => {
  const { shape } = picture;
  const cuts = picture.cuts || shape.map((n) => [n, 1]);
  const counts = cuts.map(([count]) => count);
  const [real, imag] = (picture.parts || []).map(decode);
  const cells = !real
    ? picture.text.split(" ").filter(Boolean)
    : imag
      ? real.map((x, i) => joinParts(x, imag[i]))
      : real;
  const sizes = cells.map(signedSize);
  const slice = ([count, step], axis) =>
    step > 1 ? "::" + step : count < shape[axis] ? ":" + count : ":";
  return {
    ...picture,
    counts,
    cells,
    sizes,
    isComplex: cells.some((text) => text.endsWith("j")),
    peak: largest(sizes.filter(isFinite).map(Math.abs), 1e-300),
    thinning:
      picture.cuts &&
      `Thinned out to [${cuts.map(slice).join(", ")}], ${commas(cells.length)} of ${commas(product(shape))} elements`,
    /* The index in the whole array of the element that is shown at this place. */
    indexOf: (place) =>
      cuts.map(
        ([count, step], axis) =>
          (Math.floor(place / product(counts.slice(axis + 1))) % count) * step,
      ),
  };
};
