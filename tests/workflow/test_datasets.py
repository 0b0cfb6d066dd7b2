"""What -resume sees of an input directory."""

SCRIPT = """
include { listMatrixEntries } from './workflows/datasets'
include { computeTreeDigest } from './modules/staging'

def listMatrixDigests(directory) {
    listMatrixEntries(directory).collect { path -> computeTreeDigest(path) }
}

workflow {
    ['rna.zarr/X/data/c/0', 'atac.RData', 'notes.txt'].each { name ->
        def inputs = [file('data'), file('data/rna.zarr')]
        def digests = inputs.collectEntries { path -> [path, listMatrixDigests(path)] }
        file("data/${name}").append('more')
        def changes = inputs.collect { path -> listMatrixDigests(path) != digests[path] }
        println("${name} ${changes.join(' ')}")
    }
}
"""


def test_a_changed_zarr_chunk_or_r_file_changes_the_listing(checkout):
    (checkout.directory / "main.nf").write_text(SCRIPT)
    (checkout.directory / "data/rna.zarr/X/data/c").mkdir(parents=True)
    for name in ("rna.zarr/zarr.json", "rna.zarr/X/data/c/0", "atac.RData", "notes.txt"):
        (checkout.directory / "data" / name).touch()
    output = checkout.run().output
    assert "c/0 true true\natac.RData true false\nnotes.txt false false" in output
