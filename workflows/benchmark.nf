include { AGGREGATE } from '../modules/aggregate'
include { DRAW } from '../modules/draw'
include { EXPORT_DRAW } from '../modules/export_draw'
include { EXPORT_EMBEDDINGS } from '../modules/export_embeddings'
include { LINKS } from '../modules/links'
include { PLAN } from '../modules/plan'
include { PREPARE } from '../modules/prepare'
include { SCORE } from '../modules/score'
include { requireImage } from '../modules/images'
include { readJson ; sortByName ; wrapInList } from '../modules/utils'
include { METHODS } from './methods'
include { checkReadsAreKnown } from './prices'

// Builds the input tuples of DRAW and LINKS.
def attachDatasetDirectory(ch_planned_tasks, ch_dataset_directories) {
    ch_planned_tasks
        .map { planned_task -> [planned_task.dataset, planned_task] }
        .combine(ch_dataset_directories, by: 0)
        .map { _dataset, planned_task, directory -> [planned_task.arguments, planned_task.requirements, directory] }
}

// Counts are staged only for metrics that read them, so that other remote tasks need not fetch them.
def buildScoreInput(score_task, successful_runs, link_files, digests) {
    def runs = successful_runs.findAll { run -> !(run.id in score_task.excluded_run_ids) }
    def files = runs.collectMany { run -> [run.truth, run.result, run.clusters] }
    if (score_task.reads_counts) {
        def link_tables = link_files.findAll { path -> path.name.endsWith('.tsv.gz') }
        files = files + runs.collectMany { run -> [run.inputs] + run.imputations } + [successful_runs[0].dataset_directory] + link_tables
    }
    def meta = score_task.arguments + [runs: runs.collectEntries { run -> [run.id, run.subMap(['inputs_name', 'publish'])] }]
    def code_digest = ([digests.stages.score] + meta.metrics.keySet().sort().collect { script -> digests.metrics[script] }).join()
    [meta, score_task.requirements, sortByName(files), code_digest]
}

def buildExportInput(group, runs) {
    def files = runs.collectMany { run -> [run.truth, run.result, run.clusters] }
    [group, runs.collectEntries { run -> [run.id, run.inputs_name] }, sortByName(files)]
}

def listCommandInputs(tasks) {
    tasks.runs.findAll { run -> run.external?.command != null }.collect { run -> run.inputs_name }.toSet()
}

// The resources of the task that makes each draw, by the id of the draw.
def getDrawRequirements(tasks) {
    tasks.draws.collectEntries { draw -> ([draw.arguments.id] + draw.arguments.other_specs.keySet().toList()).collectEntries { id -> [id, draw.requirements] } }
}

def requireTaskImages(tasks, platform) {
    def images = (tasks.runs + tasks.scores).collect { planned_task -> [planned_task.requirements.name, planned_task.requirements.environment] }
    images.unique().each { image -> requireImage(image[0], image[1], platform) }
}

// benchmark/objectives.py makes the same check for `validate`.
def checkObjective(objective, objectives) {
    if (objective != null && !(objective in objectives)) {
        def metric = objective.startsWith('recall:') ? 'transfer_recall' : objective
        def remedy = metric in objectives ? '' : " If ${metric} is a metric, add it with --metrics default,${metric}."
        error("--objective ${objective} is not scored in this run. Choose one of: ${objectives.join(', ')}.${remedy}")
    }
}

workflow BENCHMARK {
    take:
    options
    ch_datasets
    ch_fingerprints

    main:
    PREPARE(ch_datasets.map { dataset, _input_bytes -> dataset }, options.load, ch_fingerprints.map { digests -> "${digests.stages.prepare}".toString() })
    ch_summaries = PREPARE.out.summary
        .toSortedList { left, right -> left[0] <=> right[0] }
        .map { pairs ->
            pairs.each { pair -> checkReadsAreKnown(options.report.advice, readJson(pair[1])) }
            pairs.collect { pair -> pair[1] }
        }
    PLAN(options.designs, ch_summaries, options.stageable_methods, options.plan, options.code_digest)

    // Tasks receive values from the plan, never its files, so a new plan reruns only what it changes.
    ch_tasks = PLAN.out.tasks.map { path ->
        def tasks = readJson(path)
        requireTaskImages(tasks, options.platform)
        checkObjective(options.report.advice.objective, tasks.objectives)
        tasks
    }
    DRAW(
        attachDatasetDirectory(ch_tasks.flatMap { tasks -> tasks.draws }, PREPARE.out.directory),
        ch_fingerprints.map { digests -> "${digests.stages.draw}".toString() },
    )
    LINKS(
        attachDatasetDirectory(ch_tasks.flatMap { tasks -> tasks.links }, PREPARE.out.directory),
        ch_fingerprints.map { digests -> "${digests.stages.links}".toString() },
    )

    ch_inputs_and_truth = DRAW.out.inputs
        .flatten()
        .map { directory -> [directory.name, directory] }
        .join(DRAW.out.truth.flatten().map { truth -> [truth.baseName, truth] })
        .join(DRAW.out.labels.flatten().map { labels -> [labels.parent.name, labels] })
    ch_runs = ch_tasks
        .flatMap { tasks -> tasks.runs.collect { run -> [run.inputs_name, run] } }
        .combine(ch_inputs_and_truth, by: 0)
        .map { _inputs_name, run, inputs, truth, labels -> [run.dataset, run + [inputs: inputs, truth: truth, labels: labels]] }
        .combine(PREPARE.out.directory, by: 0)
        .map { _dataset, run, directory -> run + [dataset_directory: directory] }
    // Only a command needs the draws as .h5ad files, unless the user asks for them.
    EXPORT_DRAW(
        ch_inputs_and_truth
            .combine(ch_tasks.map { tasks -> [names: listCommandInputs(tasks), requirements: getDrawRequirements(tasks)] })
            .filter { name, _inputs, _truth, _labels, planned -> options.export_draws || name in planned.names }
            .map { name, inputs, _truth, _labels, planned -> [name, planned.requirements[inputs.baseName], inputs] },
        ch_fingerprints.map { digests -> "${digests.stages.export_draw}".toString() },
    )
    METHODS(options, ch_runs, EXPORT_DRAW.out.inputs, ch_fingerprints)

    // The empty id matches the score tasks that need no true links.
    ch_links = LINKS.out.links.map { meta, files -> [meta.id, files] }.mix(channel.of(['', []]))
    ch_score_tasks = ch_tasks.flatMap { tasks -> tasks.scores.collect { score_task -> [score_task.group, score_task] } }
    SCORE(
        METHODS.out.ch_clustered_groups
            .combine(ch_score_tasks, by: 0)
            .map { _group, runs, score_task -> [score_task.links_id, score_task, runs] }
            .combine(ch_links, by: 0)
            .combine(ch_fingerprints.map { digests -> [digests] })
            .map { _links_id, score_task, runs, link_files, digests -> buildScoreInput(score_task, runs, link_files, digests) }
    )

    EXPORT_EMBEDDINGS(
        METHODS.out.ch_clustered_groups
            .map { group, runs -> buildExportInput(group, runs.findAll { run -> options.save_embeddings && run.publish }) }
            .filter { _group, runs, _files -> !runs.isEmpty() },
        ch_fingerprints.map { digests -> "${digests.stages.export_embeddings}".toString() },
    )

    ch_records = METHODS.out.ch_records.mix(SCORE.out.records.flatMap { files -> wrapInList(files) })
    AGGREGATE(PLAN.out.plan, ch_records.toList().map { records -> sortByName(records) }, options.report.workflow, options.code_digest)

    emit:
    AGGREGATE.out.tables.mix(PLAN.out.plan, SCORE.out.tables, EXPORT_EMBEDDINGS.out.tables, LINKS.out.links.map { _meta, files -> files })
}
