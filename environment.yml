# For conda, mamba, Binder and JupyterHub images. pyproject.toml lists the same packages for pip.
name: matlab-lib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - anywidget>=0.9.21
  - cloudpickle>=3.0
  - ipywidgets>=7.7.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.8.4
  - numba>=0.61.2,<0.69
  - numpy>=2.0
  - psutil>=5.9
  - threadpoolctl>=3.5
  - tqdm>=4.66
  # For homework, and its tests
  - nbgrader>=0.9.5
  # For the real GPT-2, in notebook 18
  - huggingface_hub>=0.26
  - safetensors>=0.4.5
  - tokenizers>=0.20
  # For make test
  - hypothesis>=6.100
  - nbval>=0.11
  - pytest>=8
  - pytest-xdist>=3.6
  - scipy>=1.13
  # To install the course itself without fetching anything more
  - hatchling>=1.25
  - editables
  - pip
