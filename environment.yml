# conda env create -f environment.yml && conda activate phisim && phisim lab
name: phisim
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  # The libraries come from pip, because conda-forge has no Numba for Python 3.15.
  - pip:
      - . # For an NVIDIA GPU, write .[cuda13] here.
