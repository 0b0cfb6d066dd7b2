"""A seeded simulator of paired RNA and ATAC counts, with known types, batches and links."""
