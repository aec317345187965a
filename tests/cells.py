"""The notebooks' cells, found by their tags, and run as Jupyter would run them."""

import ast
import linecache
import symtable
from collections import defaultdict

import nbformat
from helpers import NOTEBOOKS, cell_name

BOOKS = {path.stem: nbformat.read(path, 4).cells for path in NOTEBOOKS}


def tags(cell):
    return cell.metadata.get("tags", [])


def code(cells, tag=None):
    return [cell for cell in cells if cell.cell_type == "code" and (tag is None or tag in tags(cell))]


def _exercises():
    found = defaultdict(list)
    for book, cells in BOOKS.items():
        for cell in cells:
            if "exercise" in cell.metadata:
                found[book, cell.metadata.exercise].append(cell)
    return dict(found)


EXERCISES = _exercises()  # the cells of each, by its notebook and its id


def run(source, names):
    """The value of the cell's last line."""
    file = cell_name(source)
    linecache.cache[file] = (len(source), None, (source + "\n").splitlines(keepends=True), file)
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(tree, file, "exec"), names)
    return eval(compile(ast.fix_missing_locations(ast.Expression(last)), file, "eval"), names)


def after_imports(book):
    """The names that the imports of a notebook's first cell make, and no others."""
    body = ast.parse(code(BOOKS[book])[0].source).body
    imports = [ast.unparse(node) for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    run("\n".join(imports), names := {"__name__": "__main__"})
    return names


def bound(*cells):
    tables = [symtable.symtable(cell.source, "", "exec") for cell in cells]
    return {
        name.get_name()
        for table in tables
        for name in table.get_symbols()
        if name.is_assigned() or name.is_imported()
    }


def used(cell):
    """The notebook's names that a cell reads."""

    def inside(table):
        own = {name.get_name() for name in table.get_symbols() if name.is_global() and name.is_referenced()}
        return own.union(*map(inside, table.get_children()))

    return inside(symtable.symtable(cell.source, "", "exec"))


def printed(cell):
    return "\n".join(each.get("text") or each.get("data", {}).get("text/plain", "") for each in cell.outputs)
