"""The course as a static JupyterLite site. Read build.py first."""
