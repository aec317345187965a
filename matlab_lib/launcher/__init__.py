"""The work of `python -m matlab_lib`: editions, a reader's folder and its updates, and JupyterLab."""
