// What the page adds to Jupyter: saving within a second, links to the rest of the site, and a tidy start.
{
  const site = new URL("../..", location.href);
  const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
  const until = async (isDone) => {
    while (!isDone()) await sleep(50);
  };

  // A saved player cannot come back to life, and would say "Loading widget..." for ever. Its still remains.
  const dropWidgets = (outputs) => {
    const view = "application/vnd.jupyter.widget-view+json";
    const saved = outputs.toJSON();
    if (!saved.some((output) => output.data?.[view])) return;
    for (const output of saved) delete output.data?.[view];
    outputs.fromJSON(saved);
  };

  // Jupyter's own autosave will not do at so short an interval. It starts a save before the last has ended, and
  // takes that one for another tab's. And it rests for ten times as long as a save took, dialog and all.
  const keepSaved = async (context) => {
    const { model } = context;
    const cells = () => JSON.stringify(model.toJSON().cells);
    let savedCells;
    const afterLoading = () => {
      for (const cell of model.cells) if (cell.outputs) dropWidgets(cell.outputs);
      savedCells = cells();
    };

    let lastTask = Promise.resolve();
    const enqueue = (task) => (lastTask = lastTask.then(task, task));
    const saveNow = context.save.bind(context);
    const save = async () => {
      const saving = cells();
      await saveNow();
      savedCells = saving;
    };
    context.save = () => enqueue(save); // so that Ctrl+S waits its turn too

    const synchronise = async () => {
      const stored = await window.jupyterapp.serviceManager.contents.get(context.path, { content: false });
      if (model.dirty && cells() !== savedCells) return save();
      if (stored.last_modified !== context.contentsModel.last_modified) {
        await context.revert(); // another tab has this notebook too, and has saved it
        afterLoading();
      }
      // Starting Python changes the metadata. Saving that would hide every later version of the notebook.
      model.dirty = false;
    };

    afterLoading();
    for (;;) {
      // After a failure, or Cancel in a dialog, the reader gets time to copy their work.
      await enqueue(synchronise).catch(() => sleep(10_000));
      await sleep(500);
    }
  };

  // Jupyter takes a relative link for one of its files, and the site may be under any path. So the notebooks
  // give addresses from the top of the site, which are completed here whenever Markdown is drawn.
  const completeLinks = (notebook) => {
    for (const link of notebook.node.querySelectorAll('.jp-RenderedMarkdown a[href^="/"]:not([href^="//"])')) {
      link.href = site + link.getAttribute("href").slice(1);
    }
  };

  // Links from version 0.2.0 have a #cell-id, which Jupyter follows only if the notebook is open already.
  const land = async (notebook) => {
    const id = new URLSearchParams(location.hash.slice(1)).get("cell-id");
    const at = notebook.widgets.findIndex((cell) => cell.model.id === id);
    if (at < 0) return;
    const isDrawn = (cell) => cell.node.querySelector(".jp-RenderedMarkdown > *, .cm-content");
    await until(() => notebook.widgets.every(isDrawn));
    notebook.activeCellIndex = at;
    notebook.widgets[at].node.scrollIntoView();
  };

  until(() => window.jupyterapp?.shell.currentWidget?.context?.isReady).then(() => {
    const { context, content: notebook } = window.jupyterapp.shell.currentWidget;
    keepSaved(context);
    completeLinks(notebook);
    new MutationObserver(() => completeLinks(notebook)).observe(notebook.node, { childList: true, subtree: true });
    land(notebook);
  });
}
