"""HTML pages, LaTeX tables and figures."""
