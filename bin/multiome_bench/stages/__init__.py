"""One module for each process of the workflow.

Each has a `main`, whose arguments are the keys of the JSON that the process passes. It reads
the files that the process staged, calls the layers below, and writes into the working directory.
"""
