// Draws a state on a board. marks.py draws the same marks for a still.

class BoardView {
  constructor(run, board, show) {
    Object.assign(this, { run, board, places: board.places, slot: show.slot });
    const backdrop = svg("g"), values = svg("g", "values");
    backdrop.innerHTML = board.backdrop; // drawing.py has escaped it
    this.marks = svg("g", "marks");
    this.cells = this.places.map((place) => Array.from({ length: place.size }, (_, offset) => {
      const [[x, y, width, height], inStrip] = boxes(place, offset);
      const inGrid = [x, y + place.headroom, width, height - place.headroom];
      const shown = [place.grid_values && inGrid, place.strip_values && inStrip].filter(Boolean);
      const attributes = { "data-at": `${place.name}[${offset}]` };
      return shown.map((box) => ({ node: values.appendChild(svg("text", "", attributes)), box }));
    }));
    const view = {
      viewBox: `0 0 ${board.width} ${board.height}`, role: "img", "aria-label": run.summary,
      style: `min-width: ${board.width * show.least_scale}px; max-width: ${board.width}px`,
    };
    this.node = svg("svg", "", view, backdrop, this.marks, values);
  }

  draw(state) {
    this.cells.forEach((cells, buffer) => cells.forEach((texts, offset) => {
      const value = state.values[buffer][offset];
      if (value === this.shown?.[buffer][offset]) return;
      for (const { node, box } of texts) setCellText(node, box, value);
    }));
    this.shown = state.values;
    this.marks.replaceChildren(...this.residents(state));
    if (state.statement) this.marks.append(...this.accesses(state), ...this.tiles(state), ...this.rings(state));
  }

  accesses({ statement, position }) {
    const marks = new Map();
    for (let at = this.run.cache ? statement.turn : statement.trail; at < position; at++) {
      const { buffer, offsets, written } = this.run.ops[at];
      let style = written ? "write" : "read";
      if (at < statement.turn) style = "tint";
      else if (statement.is_remainder) style += " remainder";
      for (const offset of offsets) marks.set(`${buffer} ${offset}`, { place: this.places[buffer], offset, style });
    }
    return [...marks.values()].flatMap(({ place, offset, style }) => {
      const colour = offset < place.count ? place.role : "miss";
      return boxes(place, offset).map((box) => rect(box, `${style} ${colour}`, { "data-at": `${place.name}[${offset}]` }));
    });
  }

  tiles({ statement }) {
    return statement.tiles.map(([buffer, ...extent]) => rect(area(this.places[buffer], ...extent), "tile"));
  }

  around(line) {
    return boxes(this.places[line.buffer], line.start, this.run.cache.floats);
  }

  residents({ slots }) {
    const { width, height } = this.slot;
    return slots.flatMap((line, slot) => {
      const { name, role } = this.places[line.buffer], [x, y] = this.board.slots[slot];
      const pitch = (width - 4) / this.run.cache.floats;
      return [
        ...this.around(line).map((box) => rect(box, `resident ${role}`)),
        rect([x, y, width, height], `tint slot ${role}`),
        setCellText(svg("text"), [x, y + 1, width, 17], `${name.slice(0, 4)}[${line.start}]`),
        ...[...line.used].map((n) => rect([x + 2 + n * pitch, y + 19, pitch * 0.8, 5], `solid ${role}`)),
      ];
    });
  }

  /** Round this turn's hits, and round all that the caption speaks of. */
  rings({ events, slots, statement, told }) {
    const marks = new Map();
    const mark = (all, style) => all.forEach((box) => marks.set(box.join(), { box, style }));
    const hits = events.filter(({ at, isHit }) => isHit && at >= statement.turn);
    for (const { slot, isHit, line } of [...hits, ...events.filter(({ isHit }) => !isHit)]) {
      const style = isHit ? "ring hit" : "ring miss";
      mark(this.around(line), style);
      if (slots[slot] === line) mark([[...this.board.slots[slot], this.slot.width, this.slot.height]], style);
    }
    for (const { at, evicted } of events) if (at === told && evicted) mark(this.around(evicted), "outside miss");
    return [...marks.values()].map(({ box, style }) => rect(box, style));
  }
}
