// Plays the scripts that script.py writes. Every frame is replayed from a checkpoint, so
// stepping back and scrubbing need no undo. A reader's text only ever enters the page as a text node.

const SVG = "http://www.w3.org/2000/svg";
const ROW_HEIGHT = 23;
const CHECKPOINT = 512; // operations between saved states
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

function setCellText(node, [x, y, width, height], content) {
  const size = Math.min(13, height * 0.62, (width * 0.88) / (0.64 * content.length));
  node.textContent = content;
  return fill(node, "mid", { x: x + width / 2, y: y + height / 2 + size * 0.36, "font-size": size }, []);
}

/** How many of the sorted numbers are below `value`. */
function countBelow(sorted, value) {
  let low = 0, high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The rectangles that cover a run of elements: one for each row of the grid, then the strip's. */
function boxes(place, start, length = 1) {
  const { x, y, cell, cols } = place;
  const end = Math.min(start + length, place.size), result = [];
  for (let row = Math.floor(start / cols); row * cols < end; row++) {
    const first = Math.max(start - row * cols, 0), last = Math.min(end - row * cols, cols);
    result.push([x + first * cell, y + row * cell, (last - first) * cell, cell]);
  }
  const left = place.strip_x + start * place.strip_cell;
  return [...result, [left, place.strip_y, (end - start) * place.strip_cell, place.strip_height]];
}

/** Memory, the cache and the counts after `position` operations, with the hits and misses from `since` on. */
function stateAt(run, position, since) {
  const saved = (run.checkpoints ??= [{
    position: 0, values: run.values,
    multiplies: 0, hits: 0, evictions: 0, misses: run.values.map(() => 0), slots: [], events: [],
  }]);
  const wanted = Math.floor(Math.max(0, since) / CHECKPOINT);
  while (saved.length <= wanted) saved.push(replay(run, saved.at(-1), saved.length * CHECKPOINT, Infinity));
  return replay(run, saved[wanted], position, since);
}

function replay(run, from, position, since) {
  const state = { ...structuredClone(from), position };
  for (let at = from.position; at < position; at++) {
    const [, buffer, offsets, written, multiplies] = run.ops[at];
    state.multiplies += multiplies;
    if (written) offsets.forEach((offset, lane) => (state.values[buffer][offset] = written[lane]));
    if (!run.cache) continue;
    const { floats, first_line: firstLine, touches } = run.cache;
    for (const [line, slot, isHit] of touches[at]) {
      const evicted = isHit ? undefined : state.slots[slot];
      if (isHit) state.hits++;
      else {
        state.misses[buffer]++;
        if (evicted) state.evictions++;
        state.slots[slot] = { buffer, start: (line - firstLine[buffer]) * floats, used: [] };
      }
      const held = state.slots[slot];
      for (const offset of offsets) {
        const within = offset - held.start;
        if (within >= 0 && within < floats && !held.used.includes(within)) held.used.push(within);
      }
      if (at >= since) state.events.push({ slot, isHit, held, evicted });
    }
  }
  return state;
}

function laneRow([label, role, values]) {
  const lane = (value) => html("div", `lane ${role}`, {}, html("i", value.length > 4 ? "long" : "", {}, value));
  return html("div", "row", {}, html("span", "", {}, label), ...values.map(lane));
}

/** One kernel's board, source and lanes. */
class Pane {
  constructor(run, isPaired) {
    this.run = run;
    this.places = run.board.places;
    const backdrop = svg("g"), values = svg("g", "values");
    backdrop.innerHTML = run.board.backdrop; // drawing.py has escaped it
    this.marks = svg("g", "marks");
    this.cells = this.places.map((place) => Array.from({ length: place.size }, (_, offset) => {
      const [inGrid, inStrip] = boxes(place, offset);
      const shown = [place.grid_values && inGrid, place.strip_values && inStrip].filter(Boolean);
      const attributes = { "data-at": `${place.name}[${offset}]` };
      return shown.map((box) => [values.appendChild(svg("text", "", attributes)), box]);
    }));
    const view = { viewBox: `0 0 ${run.board.width} ${run.board.height}`, role: "img", "aria-label": run.summary };
    this.lines = run.source.map(([line, text]) => html("div", "", { "data-line": line }, text));
    this.source = html("div", "source", {}, ...this.lines);
    for (const name of ["event", "counts", "counters", "title"]) this[name] = html("div", name);
    this.progress = html("progress", "progress", { max: Math.max(1, run.ops.length), "aria-label": "work done" });
    this.tape = html("div", "tape", { style: `height: ${run.tape_rows * ROW_HEIGHT}px` });
    this.held = html("div", "held", { style: `height: ${run.held_rows * ROW_HEIGHT}px` });
    const work = html("div", "work", { style: `min-width: min(100%, ${146 + 30 * run.lanes}px)` },
      ...(run.held_rows ? [html("div", "heading", {}, "Accumulators"), this.held] : []),
      html("div", "heading", {}, "This turn of the loop"), this.tape);
    this.node = html("div", "pane", {},
      ...(isPaired ? [this.title, this.progress] : []),
      svg("svg", "", view, backdrop, this.marks, values),
      ...(run.cache ? [this.event] : []), this.counts, this.counters,
      html("div", "below", {}, this.source, ...(isPaired ? [] : [work])),
      ...run.notes.map((note) => html("div", "help", {}, note)));
  }

  draw(tick, byTurns) {
    const { run } = this;
    const position = Math.min(countBelow(run.clock, tick), run.ops.length);
    const end = run.clock.at(-1);
    this.title.textContent = run.label + (tick >= end ? `: finished at tick ${count(end)}` : "");
    if (position === this.position) return;
    this.position = this.progress.value = position;
    const index = position ? run.ops[position - 1][0] : -1, moment = run.moments[index];
    // Stepping by a loop skips over operations, so it reports on the whole turn.
    const state = stateAt(run, position, byTurns && moment ? moment.turn : position - 1);
    this.cells.forEach((cells, buffer) => cells.forEach((texts, offset) => {
      const value = state.values[buffer][offset];
      if (value !== this.shown?.[buffer][offset]) for (const [node, box] of texts) setCellText(node, box, value);
    }));
    this.shown = state.values;
    this.marks.replaceChildren(
      ...(run.cache ? this.residents(state) : []),
      ...(moment ? this.accesses(moment) : []),
      ...state.events.toSorted((x, y) => y.isHit - x.isHit).flatMap((event) => this.rings(event)));
    this.counts.textContent = run.cache ? this.cacheCounts(state) : `Multiplications so far: ${count(state.multiplies)}`;
    this.event.replaceChildren(...this.describe(state.events));
    this.counters.replaceChildren(moment?.counters ?? (run.ops.length ? "Press Play, or step forward." : "This run touched no data."),
      ...(moment?.remainder ? [html("span", "badge", {}, "remainder")] : []));
    this.showLine(this.lines[moment?.line]);
    const rows = moment ? run.ops.slice(moment.turn, position).flatMap((op) => op[5]) : [];
    this.tape.replaceChildren(...rows.slice(-run.tape_rows).map(laneRow));
    const settled = moment?.end === position ? moment : run.moments[index - 1];
    this.held.replaceChildren(...(settled?.held ?? []).map(laneRow));
  }

  showLine(line) {
    this.current?.classList.remove("ml-current");
    this.current = line;
    if (!line) return;
    line.classList.add("ml-current");
    if (this.lines.length <= 16) return;
    const top = line.offsetTop - this.source.scrollTop;
    if (top < 0 || top > this.source.clientHeight - line.offsetHeight) this.source.scrollTop = line.offsetTop - 120;
  }

  accesses(moment) {
    const marks = new Map();
    for (let at = this.run.cache ? moment.turn : moment.trail; at < this.position; at++) {
      const [, buffer, offsets, written] = this.run.ops[at];
      const style = at < moment.turn ? "tint" : (written ? "write" : "read") + (moment.remainder ? " remainder" : "");
      for (const offset of offsets) marks.set(`${buffer} ${offset}`, [this.places[buffer], offset, style]);
    }
    const drawn = [...marks.values()].flatMap(([place, offset, style]) => boxes(place, offset).map((box) =>
      rect(box, `${style} ${offset < place.count ? place.role : "miss"}`, { "data-at": `${place.name}[${offset}]` })));
    return [...drawn, ...moment.tiles.map((tile) => rect(tile, "tile"))];
  }

  residents(state) {
    const { floats } = this.run.cache, [width, height] = this.run.board.slot, step = (width - 4) / floats;
    return state.slots.flatMap(({ buffer, start, used }, slot) => {
      const place = this.places[buffer], [x, y] = this.run.board.slots[slot];
      return [
        ...boxes(place, start, floats).map((box) => rect(box, `resident ${place.role}`)),
        rect([x, y, width, height], `tint slot ${place.role}`),
        setCellText(svg("text"), [x + 2, y + 1, width - 4, 17], `${place.name.slice(0, 4)}[${start}]`),
        ...used.map((n) => rect([x + 2 + n * step, y + 19, step * 0.8, 5], `solid ${place.role}`)),
      ];
    });
  }

  rings({ slot, isHit, held, evicted }) {
    const { board, cache } = this.run, style = isHit ? "ring hit" : "ring miss";
    const around = ({ buffer, start }) => boxes(this.places[buffer], start, cache.floats);
    return [
      ...[[...board.slots[slot], ...board.slot], ...around(held)].map((box) => rect(box, style)),
      ...(evicted ? around(evicted).map((box) => rect(box, "outside miss")) : []),
    ];
  }

  describe(events) {
    if (!events.length) return [];
    const { isHit, held, evicted } = events.find((event) => !event.isHit) ?? events[0];
    const size = ({ buffer, start }) => Math.min(this.run.cache.floats, this.places[buffer].size - start);
    const name = (line) => `${this.places[line.buffer].name}[${line.start}..${line.start + size(line) - 1}]`;
    let words = isHit ? `${name(held)} is in the cache.` : `${name(held)} is fetched.`;
    if (evicted) words += ` It evicts ${name(evicted)}, with ${evicted.used.length} of ${size(evicted)} floats used.`;
    if (events.length > 1) words += ` ${events.filter((event) => !event.isHit).length} of ${events.length} accesses missed.`;
    return [html("b", isHit ? "hit" : "miss", {}, isHit ? "✓ hit" : "✕ miss"), words];
  }

  cacheCounts({ misses, hits, evictions }) {
    const byName = new Map();
    this.places.forEach(({ name }, buffer) => byName.set(name, (byName.get(name) ?? 0) + misses[buffer]));
    const shares = [...byName].map(([name, n]) => `${name} ${count(n)}`).join(", ");
    const total = misses.reduce((sum, n) => sum + n, 0);
    return `${counted(total, "miss", "misses")} (${shares}), ${counted(hits, "hit")}, ${counted(evictions, "eviction")}`;
  }
}

function legend({ runs, stall }) {
  const key = (style, words) =>
    html("span", "", {}, svg("svg", "", { viewBox: "0 0 11 11" }, rect([0, 0, 11, 11], style)), words);
  const has = (test) => runs.some((run) => run.moments.some(test)), isCached = runs[0].cache;
  const keys = [
    key("read hit", "read"), key("write hit", "written"),
    isCached ? key("resident hit", "in the cache") : key("tint hit", "used just before"),
    has((moment) => moment.remainder) && key("read remainder hit", "remainder"),
    has((moment) => moment.tiles.length) && key("tile", "live tile"),
    isCached && key("ring miss", "missed"), isCached && key("outside miss", "evicted"),
    isCached && html("span", "", {}, "Bars in a slot: floats used"),
  ];
  const clock = runs.length > 1 ? `An operation takes one tick${isCached ? `, and a miss ${stall} more` : ""}. ` : "";
  return html("div", "help", {}, ...keys.filter(Boolean), html("div", "", {},
    `${clock}Keys: space plays, ← → step, ↑ ↓ choose the step, + − speed, Home, End${isCached ? ", M next miss" : ""}.`));
}

/** The controls, and the clock that the panes share. */
class Player {
  constructor(show) {
    const { runs } = show;
    this.isPaired = runs.length > 1;
    this.panes = runs.map((run) => new Pane(run, this.isPaired));
    this.end = Math.max(...runs.map((run) => run.clock.at(-1)));
    // An operation shows from the tick after the one before it ended, so a miss is seen while it stalls.
    const ticks = (positions) => [...new Set([0, this.end, ...runs.flatMap((run) =>
      positions(run).map((position) => run.clock[position - 1] + 1))])].sort((x, y) => x - y);
    const every = (run) => run.ops.map((_, at) => at + 1);
    this.units = [["operation", ticks(every)], ...show.units.map((unit) =>
      [unit, ticks((run) => run.stops.find(([name]) => name === unit)?.[1] ?? [])])];
    this.missTicks = runs[0].cache &&
      ticks((run) => every(run).filter((position) => run.cache.touches[position - 1].some((touch) => !touch[2])));
    this.build(show);
    this.setUnit(this.units.findIndex(([name]) => name === show.step));
    const steps = this.isPaired ? this.end : this.stops.length;
    this.setSpeed(Math.round(Math.log2(this.isPaired ? steps / 30 : Math.min(16, Math.max(2, steps / 60)))));
    this.seek(show.tick);
  }

  build(show) {
    const button = (style, label, title, action) => {
      const node = html("button", style, { title, "aria-label": title }, label);
      node.onclick = action;
      return node;
    };
    const range = (style, label, max, action) => {
      const node = html("input", style, { type: "range", min: 0, max, "aria-label": label });
      node.oninput = () => action(node.valueAsNumber);
      return node;
    };
    const actions = {
      Home: () => this.jump(0), End: () => this.jump(this.end), " ": () => this.toggle(),
      ArrowLeft: () => this.jump(this.after(this.stops, -1)), ArrowRight: () => this.jump(this.after(this.stops, 1)),
      ArrowUp: () => this.setUnit(this.unit + 1), ArrowDown: () => this.setUnit(this.unit - 1),
      "+": () => this.setSpeed(this.speed.valueAsNumber + 1), "-": () => this.setSpeed(this.speed.valueAsNumber - 1),
      m: () => this.missTicks && this.jump(this.after(this.missTicks, 1)),
    };
    Object.assign(actions, { "=": actions["+"], M: actions.m });
    this.play = button("play", "Play", "Play or pause", actions[" "]);
    this.unitButtons = this.units.map(([name], n) => button("unit", name,
      n ? `Step by one turn of the ${name} loop` : "Step by one operation", () => this.setUnit(n)));
    this.scrubber = range("scrubber", "Position", this.end, (tick) => this.jump(tick));
    this.speed = range("speed", "Speed", 15, (power) => this.setSpeed(power));
    this.where = html("span", "position");
    this.rate = html("span", "rate");
    const options = { tabindex: 0, role: "group", "aria-label": "Kernel player", "data-lm-suppress-shortcuts": true };
    this.node = html("div", `drawing player ${this.isPaired ? "paired" : ""}`, options,
      html("div", "bar", {},
        button("start", "|◂", "Go to the start", actions.Home), button("back", "◂ Back", "Step back", actions.ArrowLeft),
        this.play, button("forward", "Step ▸", "Step forward", actions.ArrowRight),
        button("finish", "▸|", "Go to the end", actions.End),
        ...(this.missTicks ? [button("next-miss", "Next miss", "Jump to the next miss", actions.m)] : []),
        html("span", "label", {}, "step by"), ...this.unitButtons),
      html("div", "bar", {}, this.scrubber, this.where, html("span", "label", {}, "speed"), this.speed, this.rate),
      html("div", "panes", {}, ...this.panes.map((pane) => pane.node)), legend(show));
    this.node.onkeydown = (event) => {
      const isSliders = event.target === this.speed && event.key !== " ";
      if (!Object.hasOwn(actions, event.key) || isSliders || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      event.stopPropagation();
      actions[event.key]();
    };
  }

  setUnit(n) {
    this.unit = Math.max(0, Math.min(n, this.units.length - 1));
    this.stops = this.units[this.unit][1];
    this.unitButtons.forEach((button, each) => button.setAttribute("aria-pressed", each === this.unit));
  }

  setSpeed(power) {
    this.speed.value = power;
    this.rate.textContent = `${count(2 ** this.speed.valueAsNumber)} ${this.isPaired ? "ticks" : "steps"}/s`;
  }

  /** The tick that lies `steps` of these stops from now. */
  after(stops, steps) {
    const index = steps > 0 ? countBelow(stops, this.tick + 1) + steps - 1 : countBelow(stops, this.tick) + steps;
    return stops[Math.max(0, Math.min(index, stops.length - 1))];
  }

  seek(tick) {
    this.tick = this.scrubber.value = Math.min(tick, this.end);
    this.where.textContent = `${this.isPaired ? "tick" : "operation"} ${count(this.tick)} of ${count(this.end)}`;
    for (const pane of this.panes) pane.draw(this.tick, this.unit > 0);
  }

  jump(tick) {
    this.pause();
    this.seek(tick);
  }

  pause() {
    cancelAnimationFrame(this.frame);
    this.frame = undefined;
    this.play.textContent = "Play";
  }

  toggle() {
    if (this.frame) return this.pause();
    if (this.tick === this.end) this.seek(0);
    let before, owed = 1;
    const advance = (now) => {
      owed += (Math.min(now - (before ?? now), 100) / 1000) * 2 ** this.speed.valueAsNumber;
      before = now;
      const steps = Math.floor(owed);
      owed -= steps;
      if (steps) this.seek(this.isPaired ? this.tick + steps : this.after(this.stops, steps));
      if (this.tick === this.end) this.pause();
      else this.frame = requestAnimationFrame(advance);
    };
    this.play.textContent = "Pause";
    this.frame = requestAnimationFrame(advance);
  }
}

function render({ model, el }) {
  let player;
  const load = () => {
    player?.pause();
    const json = model.get("show");
    player = json ? new Player(JSON.parse(json)) : undefined;
    el.replaceChildren(...(player ? [player.node] : []));
  };
  load();
  model.on("change:show", load);
  return () => {
    player?.pause();
    model.off("change:show", load);
  };
}

export default { render };
