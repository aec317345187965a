// Shares the keyboard with JupyterLab, which acts on every key that bubbles up to the document.

const SLIDER_KEYS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End", "PageUp", "PageDown"];
const MENU_KEYS = [...SLIDER_KEYS, "Enter"];

/** Shift is part of typing "+" or "M". With any other key, it makes one of JupyterLab's shortcuts. */
function isShortcut(event) {
  const isTyped = event.key.length === 1 && event.key !== " ";
  return event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && !isTyped);
}

/** Whether the browser has a use for this key on the control that has the focus. */
function isForControl({ target, key }) {
  if (target.matches("button")) return key === " " || key === "Enter";
  if (target.matches("select")) return key.length === 1 || MENU_KEYS.includes(key);
  return target.matches(".ml-speed") && SLIDER_KEYS.includes(key);
}

/** Gives the player the keys in `actions`, and leaves the others alone. */
function takeKeys(player, actions) {
  player.addEventListener("keydown", (event) => {
    if (isShortcut(event)) return;
    if (isForControl(event)) event.stopPropagation();
    else if (event.key === "Escape") leave(player);
    else if (Object.hasOwn(actions, event.key)) {
      event.preventDefault();
      event.stopPropagation();
      actions[event.key]();
    }
  });
}

/** Hands the focus back to the notebook's cell. */
function leave(player) {
  document.activeElement.blur();
  player.closest(".jp-Cell")?.focus({ preventScroll: true });
}

/** Keeps JupyterLab from acting on keys meant for a menu of `ml.explore`. Returns the function that undoes it. */
function guardMenus() {
  const guard = (event) => {
    if (event.target.matches?.(".ml-explorer select") && !isShortcut(event) && isForControl(event)) event.stopPropagation();
  };
  document.addEventListener("keydown", guard, { capture: true });
  return () => document.removeEventListener("keydown", guard, { capture: true });
}
