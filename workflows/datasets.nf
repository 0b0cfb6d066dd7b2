// Emit each dataset once, with its files, whether --input is a file, a samplesheet or absent.

include { SAMPLESHEET } from '../modules/samplesheet'
include { SIMULATE } from '../modules/simulate'
include { computeTreeDigest ; listInputChildren ; makeStageable } from '../modules/staging'
include { checkOutdir } from './outdir'
include { readJson ; resolveExistingFile } from '../modules/utils'

def buildSingleSampleDataset(name, counts, files) {
    [dataset: name, samples: [[name: name, files: [rna: counts, atac: counts] + files, attributes: [:]]]]
}

// A path in a samplesheet is relative to the samplesheet.
def resolveSampleFiles(samplesheet, dataset) {
    def samples = dataset.samples.collect { sample ->
        def files = sample.files.collectEntries { column, text ->
            def location = text.contains('://') ? text : samplesheet.parent.resolve(text).toUriString()
            [column, resolveExistingFile("The ${column} of sample '${sample.name}' in ${samplesheet.name}", location)]
        }
        sample + [files: files]
    }
    dataset + [samples: samples]
}

// Only the entries that can hold counts or metrics are listed, since the directory may also receive other files.
def listMatrixEntries(directory) {
    if (['zarr.json', '.zgroup'].any { name -> directory.resolve(name).exists() }) {
        return [directory]
    }
    listInputChildren(directory)
        .findAll { child -> child.name ==~ /(?i)outs|summary\.csv.*|.*(per_barcode_metrics\.csv.*|\.(h5|mtx|tsv|bed|zarr).*|\.rds|\.rda|\.rdata|_bc_matri(x|ces).*)/ || child.isDirectory() && ['matrix.mtx', 'matrix.mtx.gz'].any { name -> child.resolve(name).exists() } }
}

def computeTreeBytes(path) {
    path.isDirectory() ? listInputChildren(path).sum(0L) { child -> computeTreeBytes(child) } : path.size()
}

// Each file is staged once, and the samples refer to it by its index. The files' size follows the tuple.
def buildStagingTuple(dataset, default_files, outdir) {
    def samples = dataset.samples.collect { sample -> sample + [files: default_files + sample.files] }
    def files = samples.collectMany { sample -> sample.files.values() }.unique()
    def indexed_samples = samples.collect { sample ->
        sample + [files: sample.files.collectEntries { column, path -> [column, files.indexOf(path)] }]
    }
    checkOutdir(outdir, files)
    // -resume checks a directory's modification time, which stays the same when a file in it is rewritten.
    def directory_entries = files.findAll { path -> path.isDirectory() }.collect { path -> listMatrixEntries(path) }
    def directory_listings = directory_entries.collect { entries -> entries.collect { path -> computeTreeDigest(path) } }
    def input_bytes = (files.findAll { path -> !path.isDirectory() } + directory_entries.collectMany { entries -> entries }).sum(0L) { path -> computeTreeBytes(path) }
    [[dataset.dataset, indexed_samples, files.collect { path -> makeStageable(path) }, directory_listings], input_bytes]
}

workflow DATASETS {
    take:
    options
    ch_fingerprints

    main:
    if (options.input == null) {
        SIMULATE(options.simulate, ch_fingerprints.map { digests -> "${digests.stages.simulate}".toString() })
        ch_datasets = SIMULATE.out.sample.map { multiome, genes, metrics -> buildSingleSampleDataset('simulated', multiome, [genes: genes, cellranger_metrics: metrics]) }
    }
    else if (options.is_samplesheet) {
        // A process cannot receive null.
        SAMPLESHEET(makeStageable(options.input), options.files.fragments?.name ?: '', ch_fingerprints.map { digests -> "${digests.stages.samplesheet}".toString() })
        ch_datasets = SAMPLESHEET.out.datasets
            .flatMap { json_file -> readJson(json_file) }
            .map { dataset -> resolveSampleFiles(options.input, dataset) }
    }
    else {
        def name = options.input.normalize().name.replaceAll(/(?i)(\.h5\w*|\.rds|\.rda|\.rdata|\.zarr|\.zarr\.zip|\.tar|\.tgz|\.zip)(\.gz)?$/, '')
        ch_datasets = channel.of(buildSingleSampleDataset(name, options.input, [:]))
    }

    emit:
    ch_datasets.map { dataset -> buildStagingTuple(dataset, options.files, options.outdir) }
}
