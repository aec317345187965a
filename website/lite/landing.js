// Jupyter follows a link's #cell-id only if the notebook is open already, and on a first visit it is not.
{
  const id = new URLSearchParams(location.hash.slice(1)).get("cell-id");
  const land = () => {
    const cells = window.jupyterapp?.shell.currentWidget?.content?.widgets ?? [];
    const at = cells.findIndex((cell) => cell.model.id === id);
    const isDrawn = (cell) => cell.node.querySelector(".jp-RenderedMarkdown > *, .cm-content");
    if (at < 0 || !cells.every(isDrawn)) return setTimeout(land, 200);
    window.jupyterapp.shell.currentWidget.content.activeCellIndex = at;
    cells[at].node.scrollIntoView();
  };
  if (id) land();
}
