// Resolve the parameters that name files, and give each task only the parameters that it uses.

include { makeStageable } from '../modules/staging'
include { computeCodeDigest ; resolveExistingFile ; resolveProjectPath } from '../modules/utils'
include { checkPrices ; checkReadsAreKnown } from './prices'
include { listGroupParameters ; readSchema ; suggestNearest ; validateParameters } from './schema'

def findDesign(name) {
    def directory = resolveProjectPath('assets/designs')
    def built_in_names = []
    directory.eachFileRecurse { path ->
        if (path.extension == 'yaml') {
            built_in_names.add(directory.relativize(path).toString() - '.yaml')
        }
    }
    if (name in built_in_names) {
        return directory.resolve("${name}.yaml")
    }
    if (!file(name, glob: false).isFile()) {
        error("--design: '${name}' is neither a file nor a built-in design.${suggestNearest(name, built_in_names)} Built in: ${built_in_names.sort().join(', ')}.")
    }
    file(name, glob: false)
}

def checkProfiles(values, profiles) {
    if (values.input == null && profiles.any { name -> name in ['bc_breast', 'bc_cortex'] }) {
        error('This profile needs --input. docs/public_data.md says which files to download.')
    }
    if (values.registry == null && profiles.any { name -> name.endsWith('batch') }) {
        error('Cloud tasks pull their images. Run `make push REGISTRY=...`, and set --registry to the same value.')
    }
}

// Nextflow itself takes the last value of a repeated option.
def checkRepeatedOptions(names) {
    def options = (workflow.commandLine ?: '').tokenize().collect { word -> word.tokenize("='")[0] }
    names.findAll { name -> options.count('--' + name) > 1 }.each { name ->
        error("--${name} is given twice. Give it once: lists are comma-separated, and several samples go in a samplesheet.")
    }
}

def readOptions(raw_values) {
    def values = validateParameters(raw_values)
    def profiles = workflow.profile.tokenize(',')
    checkProfiles(values, profiles)
    checkRepeatedOptions(values.keySet())
    if (workflow.workDir.toUriString().contains('$')) {
        error("Nextflow cannot run tasks in ${workflow.workDir.toUriString()}, because the path contains a dollar sign. Choose another work directory with -work-dir.")
    }

    def custom_methods = values.custom_methods.collect { name -> resolveExistingFile('--custom_methods', name) }
    def input = resolveExistingFile('--input', values.input)
    def is_samplesheet = input != null && input.extension.toLowerCase() in ['csv', 'tsv', 'txt']
    if (is_samplesheet && values.cellranger_metrics != null) {
        error("--cellranger_metrics cannot be used with a samplesheet. Name each sample's file in the column `cellranger_metrics`.")
    }
    def advice = values.subMap(listGroupParameters('advice'))
    checkPrices(advice)
    // A samplesheet, a directory and the simulator may supply Cell Ranger's metrics themselves.
    if (values.workflow == 'benchmark' && input?.isFile() && !is_samplesheet && values.cellranger_metrics == null) {
        checkReadsAreKnown(advice, [dataset: input.name])
    }
    if (values.set && values.workflow != 'integrate') {
        error("--set requires --workflow integrate. In a benchmark, the design sets the methods' parameters.")
    }
    def schema = readSchema()
    def exclude_labels = values.exclude_labels.toSorted()
    def load_options = [label_keys: values.label_key, batch_key: values.batch_key, exclude_labels: exclude_labels, layer: values.layer, qc: values.qc, label_by_clusters: values.label_by_clusters]
    def plan_options = values.subMap(['methods', 'metrics', 'groups', 'targets']) + [exclude_labels: exclude_labels] + values.subMap(['controls', 'replicates', 'seed'])
    def replaced_images = values.images.collect { pair -> pair.takeWhile { character -> character != '=' } }
    def links = [name: values.link_test, distance: values.link_distance]
    [
        is_integration: values.workflow == 'integrate',
        input: input,
        is_samplesheet: is_samplesheet,
        files: schema['x-file-columns'].collectEntries { name, column -> [column, resolveExistingFile("--${name}", values[name])] }.findAll { _column, path -> path != null },
        designs: values.design.collect { name -> makeStageable(findDesign(name)) },
        custom_methods: custom_methods,
        stageable_methods: custom_methods.collect { path -> makeStageable(path) },
        outdir: file(values.outdir, glob: false),
        export_draws: values.export_draws as boolean,
        save_embeddings: values.save_embeddings,
        timeout_seconds: nextflow.util.Duration.of(values.method_timeout).toMillis() / 1000,
        code_digest: computeCodeDigest(),
        platform: values.subMap(['images', 'registry', 'gpu']),
        simulate: [preset: values.simulate, seed: values.seed],
        load: load_options,
        plan: [options: plan_options, links: links, isolated: workflow.containerEngine != null || 'conda' in profiles, replaced_images: replaced_images],
        assignments: values.set,
        analyze: values.subMap(schema['x-analysis-values']) + [exclude_labels: exclude_labels],
        report: [
            workflow: [nextflow: workflow.nextflow.version.toString(), containers: workflow.containerEngine ?: ''],
            advice: advice,
        ],
    ]
}
