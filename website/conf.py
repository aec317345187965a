"""Sphinx's settings. `build.py` lays out the folder that they apply to."""

from sphinxcontrib.katex import KaTeXServer

project = html_title = "Matrix multiplication from the machine's side"
extensions = ["myst_nb", "sphinxcontrib.katex"]

nb_execution_mode = "off"
nb_merge_streams = True
nb_render_text_lexer = "none"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes = False

html_theme = "furo"
html_theme_options = {
    "top_of_page_buttons": [],
    "dark_css_variables": {"color-background-primary": "#111111"},  # the paper of the stills
}
html_copy_source = False
html_show_copyright = False
html_use_index = False
html_favicon = "static/icon.svg"
html_css_files = ["player.css", "site.css"]
html_js_files = [("player.js", {"defer": "defer"}), ("site.js", {"defer": "defer"})]
katex_prerender = True  # with Node.js, which spares each page 280 kB of script
katex_css_path = "katex/katex.min.css"
html_static_path = ["static"]
html_extra_path = ["extra"]

# By a Unix socket, the extension may connect before Node.js listens, and fail. By a local port, it waits.
KaTeXServer.start_server_process = KaTeXServer.start_network_socket
