// What is done once, when the page has drawn its notebook.
{
  const id = new URLSearchParams(location.hash.slice(1)).get("cell-id");

  // A saved player cannot come back to life, and would say "Loading widget..." for ever. Its still remains.
  const dropWidgets = (outputs) => {
    const view = "application/vnd.jupyter.widget-view+json";
    const saved = outputs.toJSON();
    if (!saved.some((output) => output.data?.[view])) return;
    for (const output of saved) delete output.data?.[view];
    outputs.fromJSON(saved);
  };

  // Jupyter follows a link's #cell-id only if the notebook is open already.
  const land = (notebook) => {
    const at = notebook.widgets.findIndex((cell) => cell.model.id === id);
    if (at < 0) return;
    notebook.activeCellIndex = at;
    notebook.widgets[at].node.scrollIntoView();
  };

  const open = () => {
    const panel = window.jupyterapp?.shell.currentWidget;
    const isDrawn = (cell) => cell.node.querySelector(".jp-RenderedMarkdown > *, .cm-content");
    if (!panel?.context?.isReady || !panel.content.widgets.every(isDrawn)) return setTimeout(open, 200);
    for (const cell of panel.content.widgets) if (cell.model.outputs) dropWidgets(cell.model.outputs);
    land(panel.content);
  };
  open();
}
