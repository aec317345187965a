// One launch of a GPU kernel. warps.py has drawn each request already, so this only swaps the drawings.
// `run` is the `LaunchScript` of launch_player.py. Its markup is ours, with any text of the reader's escaped.

class WarpPane {
  constructor(run) {
    this.run = run;
    const board = svg("g");
    board.innerHTML = run.board;
    this.marks = svg("g", "marks");
    this.picture = svg("svg", "", { viewBox: `-2 0 ${run.width + 4} ${run.height}`, role: "img" }, board, this.marks);
    this.counters = html("div", "counters");
    this.event = html("div", "event");
    this.counts = html("div", "counts");
    this.lines = run.source.map(([number, text]) => html("div", "", { "data-line": number }, text));
    this.source = html("div", "source", {}, ...this.lines);
    this.node = html("div", "pane request", {},
      this.counters, this.picture, this.event, html("div", "status", {}, this.counts), this.source,
      ...run.notes.map((note) => html("div", "help", {}, note)));
  }

  fit() {} // the picture scales with its pane

  draw(tick) {
    const request = this.run.requests[tick];
    this.marks.innerHTML = request.parts.map((n) => this.run.parts[n]).join("");
    this.picture.setAttribute("aria-label", request.caption);
    this.counters.textContent = request.title;
    const badge = request.badge ? [html("b", request.is_wasteful ? "miss" : "hit", {}, request.badge), " "] : [];
    this.event.replaceChildren(...badge, request.caption);
    this.counts.textContent = request.counts;
    Pane.prototype.showLine.call(this, this.lines[request.line]);
  }
}
