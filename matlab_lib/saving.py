"""Takes live widgets out of a notebook as it is saved.

A saved widget cannot come back to life, and would hide the still picture that is stored beside it. Jupyter's
configuration names `pre_save_hook`. A notebook is plain JSON here.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ipywidgets import Widget

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def live_view(widget: "Widget") -> dict[str, object]:
    """The part of an output that shows `widget`, and that saving takes out again."""
    return {WIDGET_VIEW: {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}}


def strip_widgets(notebook: dict[str, Any]) -> None:
    notebook.get("metadata", {}).pop("widgets", None)
    for cell in notebook.get("cells", []):
        for output in list(cell.get("outputs", [])):
            data = output.get("data", {})
            had_widget = data.pop(WIDGET_VIEW, None)
            if had_widget and not data:  # a progress bar, which has no other form
                cell["outputs"].remove(output)


def pre_save_hook(model: dict[str, Any], **_: object) -> None:
    if model.get("type") == "notebook" and model.get("content"):
        strip_widgets(model["content"])
