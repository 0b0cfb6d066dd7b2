"""Genomic intervals, gene annotation, barcodes, gene activity and peak-gene links."""
