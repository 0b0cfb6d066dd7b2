// --outdir never holds results of two runs, and no file that a run did not write is replaced.
//
// Results are copied to .publishing/new, the earlier ones move to .publishing/old, and the new ones
// move into --outdir. run_info.json leaves first and arrives last, so it marks a complete set.
// The strict parser of 25.04 refuses any include in a module that is itself included more than once.

def getPublishedNames() {
    [
        'report.html', 'leaderboard.csv', 'scores.csv', 'panel_scores.csv', 'runs.csv', 'conditions.csv', 'portraits.json', 'recommendations.json', 'summary.txt',
        'figures', 'links', 'markers', 'cell_embeddings', 'integrated', 'pipeline_info/software_versions.yml', 'run_info.json',
    ]
}

def isOwnRunInfo(path) {
    try {
        def info = new groovy.json.JsonSlurperClassic().parseText(path.getText('UTF-8'))
        def has_content = info.containsKey('integrations') || ['sources', 'designs', 'methods', 'metrics'].every { key -> info.containsKey(key) }
        return has_content && info.format instanceof Integer && info.workflow.containsKey('nextflow')
    }
    catch (Exception _error) {
        return false
    }
}

def checkOutdir(outdir, inputs) {
    def run_info = outdir.resolve('run_info.json')
    def existing_paths = getPublishedNames().collect { name -> outdir.resolve(name) }.findAll { path -> path.exists() }
    if (run_info.exists() && !isOwnRunInfo(run_info)) {
        error("--outdir: ${run_info.toUriString()} was not written by multiome-bench, or is damaged, and would be replaced. Choose another directory.")
    }
    if (existing_paths && !run_info.exists()) {
        error("--outdir: ${existing_paths[0].toUriString()} is not from an earlier run, and would be replaced. Choose another directory.")
    }
    inputs.each { input ->
        if (existing_paths.any { path -> "${input.normalize().toUriString()}/".startsWith("${path.normalize().toUriString()}/") }) {
            error("${input.toUriString()} is an input, and this run would replace it. Choose another --outdir.")
        }
    }
}

def deletePath(path) {
    if (path.exists() && !(path.isDirectory() ? path.deleteDir() : path.delete())) {
        throw new IOException("${path.toUriString()} cannot be deleted")
    }
}

// An object store has no directories to rename, so there each object is moved.
def movePath(source, target) {
    if (source.scheme != 'file' && source.isDirectory()) {
        source.eachFile { child -> movePath(child, target.resolve(child.name)) }
        source.deleteDir()
    }
    else {
        target.parent.mkdirs()
        source.moveTo(target)
    }
}

def moveResults(source_directory, target_directory, names) {
    names.findAll { name -> source_directory.resolve(name).exists() }.each { name -> movePath(source_directory.resolve(name), target_directory.resolve(name)) }
}

// Removes .publishing, after it restores the earlier results if their replacement is incomplete.
// It can itself be interrupted and repeated.
def recoverOutdir(outdir) {
    def temporary_directory = outdir.resolve('.publishing')
    if (!outdir.resolve('run_info.json').exists()) {
        if (temporary_directory.resolve('old_moved').exists()) {
            getPublishedNames().each { name -> deletePath(outdir.resolve(name)) }
            deletePath(temporary_directory.resolve('old_moved'))
        }
        moveResults(temporary_directory.resolve('old'), outdir, getPublishedNames())
    }
    deletePath(temporary_directory)
}

def replaceResults(outdir, task_directory) {
    def temporary_directory = outdir.resolve('.publishing')
    getPublishedNames().findAll { name -> task_directory.resolve(name).exists() }.each { name ->
        def target = temporary_directory.resolve("new/${name}")
        java.nio.file.Files.createDirectories(target.parent)
        task_directory.resolve(name).copyTo(target)
    }
    moveResults(outdir, temporary_directory.resolve('old'), getPublishedNames().reverse())
    temporary_directory.resolve('old_moved').text = ''
    moveResults(temporary_directory.resolve('new'), outdir, getPublishedNames())
}

// Replaces the results in `outdir` by those in REPORT's `task_directory`: all of them, or none.
def publishResults(outdir, task_directory) {
    checkOutdir(outdir, [])
    def cause = null
    try {
        replaceResults(outdir, task_directory)
    }
    catch (Exception failure) {
        cause = failure
    }
    def outcome = 'Any earlier results there are unchanged.'
    try {
        recoverOutdir(outdir)
    }
    catch (Exception failure) {
        outcome = "Any earlier results are in ${outdir.toUriString()}/.publishing/old, and the next run restores them."
        log.warn("${outdir.toUriString()}/.publishing could not be removed: ${failure}")
    }
    if (cause != null) {
        error("The results could not be written to ${outdir.toUriString()}: ${cause.message} (${cause.getClass().simpleName}). ${outcome} Remove the cause or choose another --outdir, and run again with -resume.")
    }
}
