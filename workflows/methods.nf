// Run each method on its draw, cluster the result, and summarise selected embeddings for the report.

include { CLUSTER } from '../modules/cluster'
include { EXTERNAL } from '../modules/external'
include { INTEGRATE } from '../modules/integrate'
include { SUMMARIZE_EMBEDDING } from '../modules/summarize_embedding'
include { getStagedPath ; makeStageable } from '../modules/staging'
include { resolveExistingFile ; sortByName ; wrapInList } from '../modules/utils'

def resolveManifestPath(manifest, relative_path) {
    resolveExistingFile("The method ${manifest.name}", manifest.parent.resolve(relative_path).toUriString())
}

// Only a method that declares needs_labels receives the scRNA cells' labels.
def listLabelFiles(run) {
    run.reads_labels ? [run.labels] : []
}

// The files that INTEGRATE stages besides the inputs. Only controls receive the truth.
def listStagedFiles(run) {
    def truth_files = run.reads_truth ? [run.truth, run.dataset_directory] : []
    def method_files = run.custom_method ? [run.stageable_method] : []
    def embedding_files = run.external?.embeddings
        ? [resolveManifestPath(run.custom_method, run.external.embeddings).resolve("${run.inputs_name}.csv")]
        : []
    def stageable_embeddings = embedding_files.findAll { path -> path.exists() }.collect { path -> makeStageable(path) }
    truth_files + listLabelFiles(run) + method_files + stageable_embeddings + (run.external_outputs ?: [])
}

// PREPARE writes this file only with --marker_genes.
def listKnownMarkerFiles(run) {
    [run.dataset_directory.resolve('known_markers.h5ad')].findAll { path -> path.exists() }
}

def attachCustomMethod(run, options) {
    def index = options.custom_methods.findIndexOf { path -> path.name == run.custom_method_file }
    if (index < 0) {
        return run
    }
    def stageable_method = options.stageable_methods[index]
    run + [custom_method: options.custom_methods[index], stageable_method: stageable_method, method: getStagedPath(stageable_method)]
}

// The runs of a batch have the same method and requirements.
def buildIntegrateInput(runs, options, digests) {
    def first_run = runs[0]
    def meta = [method: first_run.method, runs: runs.collect { run -> run.integrate }, gpu: options.platform.gpu && first_run.requirements.gpu]
    // A custom method may import any module of the package.
    def code_digest = first_run.custom_method ? options.code_digest : "${digests.stages.integrate}${digests.methods[first_run.method]}".toString()
    [meta, first_run.requirements, runs.collect { run -> run.inputs }, runs.collectMany { run -> listStagedFiles(run) }.unique(), code_digest]
}

// Returns the id and the files of each run of a task of INTEGRATE that has a result.
def listResultFiles(meta, files) {
    def file_by_name = files.collectEntries { path -> [path.name, path] }
    meta.runs
        .findAll { run -> file_by_name.containsKey(run.id + '.result.h5ad') }
        .collect { run ->
            def imputations = ['rna', 'atac'].findResults { modality -> file_by_name[run.id + '.imputed_' + modality + '.h5ad'] }
            [run.id, [result: file_by_name[run.id + '.result.h5ad'], imputations: imputations]]
        }
}

def keyById(ch_runs) {
    ch_runs.map { run -> [run.id, run] }
}

// Drops the runs whose clustering failed.
def attachClusters(runs, files) {
    def file_by_name = files.collectEntries { path -> [path.name, path] }
    runs
        .collect { run -> run + [clusters: file_by_name[run.id + '.clusters.json']] }
        .findAll { run -> run.clusters != null }
}

workflow METHODS {
    take:
    options
    ch_planned_runs
    ch_exported_inputs
    ch_fingerprints

    main:
    ch_runs = ch_planned_runs.map { run -> attachCustomMethod(run, options) }
    ch_command_runs = ch_runs.filter { run -> run.external?.command != null }
    EXTERNAL(
        ch_command_runs.map { run -> [run.inputs_name, run] }.combine(ch_exported_inputs, by: 0).map { _inputs_name, run, inputs ->
            def meta = run.integrate.subMap(['id', 'seed', 'n_clusters', 'parameters'])
            def files = run.external.files.collect { relative_path -> makeStageable(resolveManifestPath(run.custom_method, relative_path)) }
            [meta, run.requirements + [container: run.external.container], inputs, files + listLabelFiles(run), run.external.command]
        },
        options.timeout_seconds,
    )
    ch_runs_to_integrate = keyById(ch_command_runs)
        .join(EXTERNAL.out.files.map { meta, files -> [meta.id, files] })
        .map { _id, run, files -> run + [external_outputs: sortByName(files)] }
        .mix(ch_runs.filter { run -> run.external?.command == null })

    INTEGRATE(
        ch_runs_to_integrate
            .map { run -> [groupKey(run.batch, run.batch_size), run] }
            .groupTuple()
            .combine(ch_fingerprints.map { digests -> [digests] })
            .map { _batch, runs, digests -> buildIntegrateInput(runs.toSorted { run -> run.id }, options, digests) },
        options.timeout_seconds,
    )
    ch_integrated_runs = keyById(ch_runs)
        .join(INTEGRATE.out.results.flatMap { meta, files -> listResultFiles(meta, wrapInList(files)) })
        .map { _id, run, files -> run + files }

    // A group is emitted once it is complete, or when the channel closes if some of its runs failed.
    ch_groups = ch_integrated_runs
        .map { run -> [groupKey(run.group, run.group_size), run] }
        .groupTuple(remainder: true)
        .map { group, runs -> [group.toString(), runs.toSorted { run -> run.id }] }
    CLUSTER(
        ch_groups.map { group, runs -> [group, runs[0].cluster_requirements, runs.collect { run -> run.cluster }, runs.collect { run -> run.result }] },
        ch_fingerprints.map { digests -> "${digests.stages.cluster}".toString() },
    )
    ch_clustered_groups = ch_groups
        .join(CLUSTER.out.clusters)
        .map { group, runs, files -> [group, attachClusters(runs, wrapInList(files))] }

    SUMMARIZE_EMBEDDING(
        ch_clustered_groups
            .flatMap { _group, runs -> runs.findAll { run -> run.summarize_embedding } }
            .map { run -> [run.subMap(['id', 'inputs_name']), [run.truth, run.result, run.clusters] + listKnownMarkerFiles(run)] },
        ch_fingerprints.map { digests -> "${digests.stages.summarize_embedding}".toString() },
    )
    ch_records = INTEGRATE.out.records.mix(CLUSTER.out.records, SUMMARIZE_EMBEDDING.out.summary).flatMap { files -> wrapInList(files) }

    emit:
    ch_clustered_groups
    ch_records
}
