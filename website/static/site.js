// Puts a player and its controls in the place of each still, as it nears the screen. `widget` is in player.js.

(() => {
  const MOST_UNASKED = 200_000; // bytes. A larger player waits for the reader to ask for it.

  function element(tag, properties, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  }

  /** One setting of a player, as players.py wrote it: either `show` or `html`. */
  async function load(src) {
    const script = element("script", { src });
    await new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror })))
      .finally(() => script.remove());
    const bytes = Uint8Array.from(atob(script.zipped), (letter) => letter.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  /** A slider or a menu, whose value is a position in `labels`. */
  function control({ name, labels, start, is_slider: isSlider }) {
    const options = labels.map((label, n) => element("option", { value: n }, label));
    const input = isSlider
      ? element("input", { type: "range", min: 0, max: labels.length - 1 })
      : element("select", {}, ...options);
    input.value = start;
    input.setAttribute("aria-label", name);
    if (!isSlider) return { input, node: element("label", {}, name, input) };
    const reading = element("output", {});
    input.oninput = () => input.setAttribute("aria-valuetext", (reading.value = labels[input.value]));
    input.oninput();
    return { input, node: element("label", {}, name, input, reading) };
  }

  /** Plays again and again, until the reader takes over. */
  function autoplay(stage) {
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    const button = stage.querySelector(".ml-play");
    const timer = setInterval(() => button.textContent === "Play" && button.click(), 2000);
    for (const type of ["pointerdown", "keydown"]) stage.addEventListener(type, () => clearInterval(timer), true);
    button.click();
  }

  async function asked(node, bytes) {
    const button = element("button", { className: "site-load" }, `Open this player (${(bytes / 1e6).toFixed(1)} MB)`);
    node.prepend(button);
    await new Promise((resolve) => (button.onclick = resolve));
    return Object.assign(button, { disabled: true, textContent: "Loading…" });
  }

  async function start(node) {
    const player = JSON.parse(node.dataset.player), stage = node.querySelector(".site-stage");
    const button = player.bytes > MOST_UNASKED ? await asked(node, player.bytes) : undefined;
    const controls = player.controls.map(control);
    let close, latest;

    function draw({ show, html }) {
      close?.();
      close = show && widget.render({ model: { get: () => show, on() {}, off() {} }, el: stage });
      if (!show) stage.innerHTML = html;
    }

    async function update() {
      const position = controls.reduce((sum, { input }, n) => sum * player.controls[n].labels.length + +input.value, 0);
      const file = (latest = player.files[position]);
      const shown = await load(`${player.folder}${file}.js`).catch((error) => {
        if (!node.dataset.shown) throw error; // the still stays
        return { html: '<div class="ml-problem" role="alert">This setting could not be loaded.</div>' };
      });
      if (file !== latest) return;
      draw(shown);
      node.dataset.shown = file;
    }

    await update().finally(() => button?.remove());
    if (button) stage.querySelector(".ml-play")?.focus({ preventScroll: true });
    if (controls.length) {
      const row = element("div", { className: "site-controls", onchange: update }, ...controls.map((each) => each.node));
      if (player.is_partial) row.append(element("small", {}, "These are a chosen few of the notebook's settings."));
      node.prepend(row);
    }
    if (player.is_autoplay) autoplay(stage);
  }

  const observer = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      observer.unobserve(target);
      start(target).catch((error) => {
        console.warn(error);
        target.append(element("p", { className: "site-note" }, "The player could not be loaded, so this is a still."));
      });
    }
  }, { rootMargin: "1500px" });
  document.querySelectorAll(".site-live").forEach((node) => observer.observe(node));

  if (location.protocol === "file:") {
    const words = "Python in the browser needs this site to be served, and not opened from a disk.";
    for (const link of document.querySelectorAll(".site-run")) {
      link.replaceWith(element("span", { className: "site-note" }, words));
    }
  }
})();
