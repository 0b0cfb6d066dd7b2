def readJson(path) {
    new groovy.json.JsonSlurperClassic().parseText(path.getText('UTF-8'))
}

// `description` names the parameter or column in the error message. A null location gives null.
def resolveExistingFile(description, location) {
    def path = location == null ? null : file(location.toString(), glob: false)
    if (path != null && !path.exists()) {
        error("${description}: there is no file or directory ${path.toUriString()}")
    }
    path
}

// A glob output is a list only when it matches several files.
def wrapInList(files) {
    files instanceof List ? files : [files]
}

// Channels emit in any order, and the task hash of -resume depends on the order of inputs.
// A set removes the duplicates, because `unique` takes quadratic time.
def sortByName(files) {
    files.toSet().toList().toSorted { path -> path.name }
}

// One shell word, so that the shell does not interpret users' text.
def quoteForShell(text) {
    "'" + text.replace("'", "'\\''") + "'"
}

def toQuotedJson(value) {
    quoteForShell(groovy.json.JsonOutput.toJson(value))
}

// Linux limits one argument of a program to 128 KB, which does not apply to the built-in `printf`.
def buildArgumentsFileCommand(arguments) {
    "printf %s ${toQuotedJson(arguments)} > .arguments.json"
}

// `exec` replaces the shell: Nextflow's trace starts 20 programs a second for each process of a task.
def buildStageCommand(name, arguments, cpus) {
    "${buildArgumentsFileCommand(arguments)}\nexec multiome-bench-stage ${name} --threads ${cpus} @.arguments.json"
}

// Nextflow 24.10 leaves a "." at the end of moduleDir.
def resolveProjectPath(path) {
    file(moduleDir.normalize().parent.resolve(path).toString(), glob: false)
}

// Changes with any file of the package. FINGERPRINT then determines which tasks are affected.
def computeCodeDigest() {
    def contents = []
    resolveProjectPath('bin/multiome_bench').eachFileRecurse { path ->
        if (path.extension in ['py', 'html', 'json']) {
            contents.add(path.name + path.text)
        }
    }
    contents.sort().join().digest('SHA-256')
}
