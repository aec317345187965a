"""`python -m matlab_lib [FOLDER]` puts the course in a folder and opens it in JupyterLab."""

from .course.launcher import main

if __name__ == "__main__":
    main()
