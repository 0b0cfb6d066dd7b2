"""The algorithms that the Seurat methods share."""
