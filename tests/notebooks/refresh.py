"""Runs notebooks from the top and saves them, with their pictures cut to 256 colours.

python -m tests.notebooks.refresh notebooks/08_descent.ipynb
"""

import argparse
import base64
import io
import os
import tempfile

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from PIL import Image


def run(notebook, folder):
    """Replace the notebook's outputs by those of a fresh kernel that works in `folder`."""
    options = {"force_raise_errors": True, "record_timing": False, "coalesce_streams": True}
    with tempfile.TemporaryDirectory() as sockets:
        # Jupyter picks a TCP port well before the kernel binds it, so a test that runs beside
        # this one can take the port. Unix sockets in a private folder cannot collide.
        address = {"transport": "ipc", "ip": f"{sockets}/kernel"} if os.name == "posix" else {}
        # With no folder of kernels to search, "python3" is this interpreter.
        specs = KernelSpecManager(kernel_dirs=[])
        kernel = AsyncKernelManager(kernel_spec_manager=specs, **address)
        client = NotebookClient(notebook, kernel, timeout=600, **options)
        client.execute(cwd=folder, cleanup_kc=True)


def shrink(encoded):
    """A PNG in base 64, at about a third of its size."""
    picture, smaller = Image.open(io.BytesIO(base64.b64decode(encoded))), io.BytesIO()
    # Of Pillow's methods, this one is best at keeping thin lines their colour and the page white.
    picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
        smaller, "png", optimize=True
    )
    return base64.b64encode(smaller.getvalue()).decode()


def is_font_warning(output):
    """Whether this is only pygraphviz's Fontconfig warning about the machine's font settings."""
    return output.get("name") == "stderr" and all(
        line.startswith("Fontconfig warning:") for line in output.text.splitlines()
    )


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    metadata = notebook.metadata.copy()  # the kernel would add its Python's version
    with tempfile.TemporaryDirectory() as folder:
        run(notebook, folder)
    notebook.metadata = nbformat.from_dict(metadata)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not is_font_warning(output)]
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if "image/png" in output.get("data", ()):
            output.data["image/png"] = shrink(output.data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    for path in parser.parse_args().paths:
        refresh(path)
