// Makes HTML and SVG elements. As in drawing.py, a `style` is a list of words, each of which becomes a class
// with the prefix "ml-". A reader's text only ever enters the page as a text node, so it needs no escaping.

const SVG = "http://www.w3.org/2000/svg";
const SMALLEST_TYPE = 10;
const count = (n) => n.toLocaleString("en-US");
const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
const classes = (names) => names.split(" ").filter(Boolean).map((name) => `ml-${name}`).join(" ");

function fill(node, style, attributes, children) {
  if (style) node.setAttribute("class", classes(style));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, style = "", attributes = {}, ...children) =>
  fill(document.createElement(tag), style, attributes, children);
const svg = (tag, style = "", attributes = {}, ...children) =>
  fill(document.createElementNS(SVG, tag), style, attributes, children);
const rect = ([x, y, width, height], style, attributes = {}) =>
  svg("rect", style, { x, y, width, height, ...attributes });

/** About how wide `content` is, in multiples of the type's size. The same as `ems` in drawing.py. */
const ems = (content) => [...content].reduce((sum, letter) => sum + (" .,:-[]()fijlrt".includes(letter) ? 0.37 : 0.64), 0);

/** Centres `content` in a box, and condenses it if small type is still too wide. */
function setCellText(node, [x, y, width, height], content) {
  const room = width * 0.9, length = ems(content);
  const size = Math.max(SMALLEST_TYPE, Math.min(13, height * 0.62, room / length));
  node.textContent = content;
  if (size > room / length) fill(node, "", { textLength: room, lengthAdjust: "spacingAndGlyphs" }, []);
  else node.removeAttribute("textLength");
  return fill(node, "mid", { x: x + width / 2, y: y + height / 2 + size * 0.36, "font-size": size }, []);
}

/** The [x, y, width, height] of a block of cells in a buffer's grid, which is a `Placement` in placement.py. */
const area = ({ x, y, cell, cell_width: wide }, row, col, rows, cols) =>
  [x + col * wide, y + row * cell, cols * wide, rows * cell];

/** The rectangles that cover consecutive offsets: one for each run in the grid, then the strip's. */
function boxes(place, start, length = 1) {
  const { pitch, is_by_columns: isByColumns } = place, run = isByColumns ? place.rows : place.cols;
  const end = Math.min(start + length, place.size), result = [];
  for (let which = Math.floor(start / pitch); which * pitch < end; which++) {
    const first = Math.max(start - which * pitch, 0), last = Math.min(end - which * pitch, run);
    if (first >= last) continue; // these offsets are all padding
    result.push(isByColumns ? area(place, first, which, last - first, 1) : area(place, which, first, 1, last - first));
  }
  const left = place.strip_x + start * place.strip_cell;
  return [...result, [left, place.strip_y, (end - start) * place.strip_cell, place.strip_height]];
}
